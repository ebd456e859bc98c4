/*
 * Programs size themselves by their affinity, so a sandbox has just enough cores. It gets those
 * that are least in use, and among equals those that were given out longest ago: a sandbox that is
 * idle now may be busy later.
 */
#include <fcntl.h>
#include <sched.h>
#include <stddef.h>
#include <sys/param.h>

#include "spawn.h"

/* Only a hint, so workers share it without a lock, and go on if it is lost. */
#define HISTORY "cores"
#define SHORTEST_SAMPLE_MS 100 /* the kernel counts in ticks of 10 ms */
#define BUSY_PERCENT 75

struct history {
    uint64_t sampled_ms, turns;
    struct core {
        uint64_t idle_ms; /* its total, at the sample */
        uint64_t load;    /* 1 if it was busy up to the sample, and 1 for each sandbox since */
        uint64_t turn;    /* when it was last given out */
    } cores[CPU_SETSIZE];
};

static void sample(struct history *history)
{
    uint64_t now = clock_monotonic_ms(), elapsed = now - history->sampled_ms;
    uint64_t tick_ms = 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    auto_buf struct buf text = {0};

    if (elapsed < SHORTEST_SAMPLE_MS || io_read_file(AT_FDCWD, "/proc/stat", MiB, &text) < 0)
        return;
    history->sampled_ms = now;
    for (char *line = text.data; (line = strstr(line, "\ncpu"));) {
        unsigned long number = strtoul(line + strlen("\ncpu"), &line, 10);
        uint64_t ticks[5]; /* user, nice, system, idle, waiting for I/O */

        for (size_t i = 0; i < COUNT(ticks); i++)
            ticks[i] = strtoull(line, &line, 10);
        if (number >= CPU_SETSIZE)
            return;

        struct core *core = &history->cores[number];
        uint64_t idle_ms = (ticks[3] + ticks[4]) * tick_ms;
        core->load = idle_ms - core->idle_ms < elapsed / 100 * (100 - BUSY_PERCENT);
        core->idle_ms = idle_ms;
    }
}

static bool is_better(const struct core *a, const struct core *b)
{
    return a->load != b->load ? a->load < b->load : a->turn < b->turn;
}

/* Moves the `wanted` best cores from `available` to `chosen`. */
static void choose(int templates, size_t wanted, cpu_set_t *available, cpu_set_t *chosen)
{
    auto_fd file = openat(templates, HISTORY, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    auto_free struct history *history = mem_new(struct history);
    size_t end = CPU_SETSIZE;

    while (!CPU_ISSET(end - 1, available))
        end--;

    size_t size = offsetof(struct history, cores) + end * sizeof(struct core);
    if (pread(file, history, size, 0) < 0)
        fd_drop(&file);
    sample(history);
    CPU_ZERO(chosen);
    while (wanted--) {
        size_t best = end;

        for (size_t i = 0; i < end; i++)
            if (CPU_ISSET(i, available) &&
                (best == end || is_better(&history->cores[i], &history->cores[best])))
                best = i;
        CPU_CLR(best, available);
        CPU_SET(best, chosen);
        history->cores[best].load++;
        history->cores[best].turn = ++history->turns;
    }
    io_write_all(file, history, size);
}

int cores_assign(const struct task *task, pid_t pid, bool is_new, struct err *e)
{
    cpu_set_t available, chosen;

    if (sched_getaffinity(0, sizeof available, &available) < 0 ||
        sched_getaffinity(pid, sizeof chosen, &chosen) < 0)
        return err_sys(e, "read the CPU affinity");

    size_t count = (size_t)CPU_COUNT(&available);
    size_t wanted = MIN((task->request->millicores + 999) / 1000, count);
    if (!is_new && (size_t)CPU_COUNT(&chosen) == wanted)
        return 0;
    if (wanted == count)
        chosen = available;
    else
        choose(task->launcher->templates, wanted, &available, &chosen);
    return sched_setaffinity(pid, sizeof chosen, &chosen) < 0 ? err_sys(e, "set cores") : 0;
}
