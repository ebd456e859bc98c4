#include "sweep.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

#include "io.h"
#include "mem.h"
#include "pages.h"

#define PID_LIMIT (4 * 1024 * 1024) /* the highest pid_max that Linux allows */
#define MAX_PASSES 8
#define STAT_FIELD_PARENT 4
#define STAT_FIELD_START 22

struct process {
    pid_t pid;
    pid_t parent;
    uint64_t start_tick;
};

/* The processes that were found and stopped: a bit for each pid. */
struct caught {
    struct pages bits;
    pid_t highest;
};

static int read_text(int dir, const char *path, char *text, size_t size)
{
    auto_fd fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);

    text[got < 0 ? 0 : got] = '\0';
    return got < 0 ? -1 : 0;
}

struct moment moment_now(void)
{
    uint64_t ticks_per_second = (uint64_t)sysconf(_SC_CLK_TCK);
    struct moment moment = {0};
    struct timespec now;
    char text[128];

    clock_gettime(CLOCK_BOOTTIME, &now);
    moment.tick = (uint64_t)now.tv_sec * ticks_per_second +
                  (uint64_t)now.tv_nsec * ticks_per_second / 1000000000;
    /* The last field is the pid that this namespace gave out last. */
    read_text(AT_FDCWD, "/proc/loadavg", text, sizeof text);
    const char *field = strrchr(text, ' ');
    if (field)
        moment.last_pid = (pid_t)strtol(field, NULL, 10);
    return moment;
}

static int read_process(int proc, struct process *process)
{
    char path[32], text[1024];

    snprintf(path, sizeof path, "%d/stat", process->pid);
    if (read_text(proc, path, text, sizeof text) < 0)
        return -1;
    /* The second field is the process's name, which may hold spaces and brackets. */
    const char *field = strrchr(text, ')');
    for (int number = 3; field && (field = strchr(field + 1, ' ')); number++) {
        if (number == STAT_FIELD_PARENT)
            process->parent = (pid_t)strtol(field, NULL, 10);
        if (number == STAT_FIELD_START) {
            process->start_tick = strtoull(field, NULL, 10);
            return 0;
        }
    }
    return -1;
}

static bool is_caught(const struct caught *caught, pid_t pid)
{
    return pid > 0 && pid <= caught->highest && isset(caught->bits.data, pid);
}

static bool is_wanted(const struct sweep *sweep, const struct caught *caught,
                      const struct process *process)
{
    if (process->parent == sweep->keeper || (sweep->main && process->parent == sweep->main))
        return process->pid == sweep->main || process->start_tick > sweep->since.tick ||
               (process->start_tick == sweep->since.tick && process->pid > sweep->since.last_pid);
    return is_caught(caught, process->parent);
}

/* One pass over /proc. Returns whether it found anyone new. */
static bool catch_more(const struct sweep *sweep, DIR *proc, struct caught *caught)
{
    bool found = false;

    rewinddir(proc);
    for (const struct dirent *entry; (entry = readdir(proc));) {
        struct process process = {.pid = (pid_t)strtol(entry->d_name, NULL, 10)};

        if (process.pid <= 1 || process.pid >= PID_LIMIT || is_caught(caught, process.pid) ||
            read_process(dirfd(proc), &process) < 0 || !is_wanted(sweep, caught, &process))
            continue;
        kill(process.pid, SIGSTOP);
        ((uint8_t *)caught->bits.data)[process.pid / NBBY] |= (uint8_t)(1 << process.pid % NBBY);
        caught->highest = MAX(caught->highest, process.pid);
        found = true;
    }
    return found;
}

bool sweep_signal(const struct sweep *sweep, int signal)
{
    struct caught caught = {0};
    DIR *proc = opendir("/proc");

    if (!proc)
        return true;
    /* Everyone is stopped before anyone dies, or a fork bomb would refill each freed slot. */
    pages_map(&caught.bits, PID_LIMIT / NBBY);
    for (int pass = 0; pass < MAX_PASSES; pass++)
        if (!catch_more(sweep, proc, &caught))
            break;
    closedir(proc);

    for (pid_t pid = 2; pid <= caught.highest; pid++)
        if (is_caught(&caught, pid))
            kill(pid, signal);
    for (pid_t pid = 2; signal != SIGKILL && pid <= caught.highest; pid++)
        if (is_caught(&caught, pid))
            kill(pid, SIGCONT);
    pages_free(&caught.bits);
    return caught.highest > 0;
}
