/*
 * /proc/meminfo is a plain file, on which the runner holds a lease. Whoever opens it waits in the
 * kernel until the runner has rewritten it and let go. So a reader finds it current, and with no
 * reader there is no timer. The lease cannot be taken again while someone keeps the file open, as
 * `top` does, and for that long it is rewritten at intervals.
 */
#include "meminfo.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>

#include "base/io.h"
#include "protocol/launcher.h"
#include "state/cgroup_home.h"

/* The figures are never older than these two together. */
#define INTERVAL_MS 500
#define FRESH_MS 250

static const struct files {
    const char *limit, *usage, *details;
    const char *anonymous, *cached, *dirty, *mapped; /* keys of the details */
} v1 = {CGROUP_ROOT "/memory/memory.limit_in_bytes",
        CGROUP_ROOT "/memory/memory.usage_in_bytes",
        CGROUP_ROOT "/memory/memory.stat",
        "rss",
        "cache",
        "dirty",
        "mapped_file"},
  v2 = {CGROUP_ROOT "/memory.max",
        CGROUP_ROOT "/memory.current",
        CGROUP_ROOT "/memory.stat",
        "anon",
        "file",
        "file_dirty",
        "file_mapped"};

/* There is one for the process, as there is one SIGIO. */
static struct {
    const struct files *files; /* NULL outside a sandbox */
    int file;
    uint64_t written_ms;
    struct watch opens;
    struct timer next_lease;
} meminfo;

static int read_number(const char *path, uint64_t *value)
{
    auto_fd file = open(path, O_RDONLY | O_CLOEXEC);

    return file < 0 ? -1 : io_read_counter(file, "", value);
}

/* 0 for what this kernel does not count. */
static uint64_t detail(const struct buf *details, const char *key)
{
    auto_free char *start = mem_printf("\n%s ", key);
    const char *found = strstr(details->data, start);

    return found ? strtoull(found + strlen(start), NULL, 10) : 0;
}

static int rewrite(void)
{
    const struct files *files = meminfo.files;
    auto_buf struct buf details = {0};
    auto_buf struct buf text = {0};
    uint64_t total, usage;

    buf_add_text(&details, "\n");
    if (read_number(files->limit, &total) < 0 || read_number(files->usage, &usage) < 0 ||
        io_read_file(AT_FDCWD, files->details, 64 * KiB, &details) < 0)
        return -1;

    uint64_t unused = total - MIN(usage, total), slab = detail(&details, "slab_reclaimable");
    uint64_t active = detail(&details, "active_file"), inactive = detail(&details, "inactive_file");
    const struct {
        const char *name;
        uint64_t bytes;
    } lines[] = {
        {"MemTotal:", total},
        {"MemFree:", unused},
        {"MemAvailable:", MIN(unused + active + inactive + slab, total)},
        {"Buffers:", 0},
        {"Cached:", detail(&details, files->cached)},
        {"SwapCached:", 0},
        {"Active:", active + detail(&details, "active_anon")},
        {"Inactive:", inactive + detail(&details, "inactive_anon")},
        {"Active(file):", active},
        {"Inactive(file):", inactive},
        {"SwapTotal:", 0},
        {"SwapFree:", 0},
        {"Dirty:", detail(&details, files->dirty)},
        {"AnonPages:", detail(&details, files->anonymous)},
        {"Mapped:", detail(&details, files->mapped)},
        {"Shmem:", detail(&details, "shmem")},
        {"Slab:", slab + detail(&details, "slab_unreclaimable")},
        {"SReclaimable:", slab},
    };

    /* Wide enough for any limit, so the length never changes under a reader. */
    for (size_t i = 0; i < COUNT(lines); i++)
        buf_printf(&text, "%-16s%11" PRIu64 " kB\n", lines[i].name,
                   (uint64_t)(lines[i].bytes / KiB));
    return pwrite(meminfo.file, text.data, text.size, 0) < 0 ? -1 : 0;
}

void meminfo_release(void)
{
    uint64_t now = clock_monotonic_ms();

    if (!meminfo.files)
        return;
    if (!meminfo.next_lease.armed || now - meminfo.written_ms >= FRESH_MS) {
        /* If that fails, old figures serve a reader better than a wait. */
        rewrite();
        meminfo.written_ms = now;
        fcntl(meminfo.file, F_SETLEASE, F_UNLCK);
    }
    timer_start(&meminfo.next_lease, INTERVAL_MS);
}

static void take_lease(void *owner)
{
    if (fcntl(meminfo.file, F_SETLEASE, F_WRLCK) < 0)
        meminfo_release();
}

static void on_open(void *owner)
{
    struct signalfd_siginfo ignored;

    watch_set(&meminfo.opens, EPOLLIN);
    if (read(meminfo.opens.fd, &ignored, sizeof ignored) > 0)
        meminfo_release();
}

int meminfo_start(struct loop *loop)
{
    sigset_t set;

    meminfo.file = open(MEMINFO_SOURCE, O_WRONLY | O_CLOEXEC);
    if (meminfo.file < 0)
        return errno == ENOENT ? 0 : -1;
    sigemptyset(&set);
    sigaddset(&set, SIGIO);

    int opens = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (opens < 0 || sigprocmask(SIG_BLOCK, &set, NULL) < 0 || unlink(MEMINFO_SOURCE) < 0)
        return -1;
    meminfo.files = access(v2.limit, F_OK) == 0 ? &v2 : &v1;
    meminfo.opens = watch_make(loop, opens, on_open, NULL);
    meminfo.next_lease = timer_make(loop, take_lease, NULL);
    watch_set(&meminfo.opens, EPOLLIN);
    take_lease(NULL);
    return 0;
}
