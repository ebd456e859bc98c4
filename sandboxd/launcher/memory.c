/*
 * Shared memory and the files in /run outlive their processes, so no kill frees them. Each kind of
 * the first gets a quarter at most, and /run an eighth.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#include "spawn.h"
#include "state/mounting.h"

int memory_views_make(const struct identity *identity, bool with_run, struct memory_views *views,
                      struct err *e)
{
    uid_t root = identity->root;

    views->dev = host_dev_make(identity, e);
    if (views->dev < 0)
        return -1;
    views->meminfo =
        openat(views->dev, MEMINFO_SOURCE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    if (views->meminfo < 0 || fchown(views->meminfo, root, root) < 0)
        return err_sys(e, "make /proc/meminfo");
    /* A /proc of its own: in the host's, each look-up would pass every live sandbox's entry. */
    views->proc = mount_new("proc", MOUNT_INERT, e, "source=proc");
    if (views->proc < 0 || !with_run)
        return views->proc < 0 ? -1 : 0;
    /* A tmpfs with no limits could not be given any. */
    views->run = mount_new("tmpfs", MOUNT_INERT, e, "mode=0755,size=64k,nr_inodes=64,uid=%u,gid=%u",
                           root, root);
    return views->run < 0 ? -1 : 0;
}

static int limit_system_v(int proc, uint64_t memory)
{
    uint64_t shared = memory / 16 * 3;
    uint64_t queues = MIN(memory / 32 / MiB + 1, 32000),
             semaphores = MIN(memory / 32 / 256, 1 << 30);
    auto_fd kernel = openat(proc, "sys/kernel", O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (kernel < 0 || io_set(kernel, "shmmax", "%" PRIu64, shared) < 0 ||
        io_set(kernel, "shmall", "%" PRIu64, shared / (uint64_t)getpagesize()) < 0 ||
        io_set(kernel, "shmmni", "%" PRIu64, MIN(memory >> 18, 4096)) < 0 ||
        io_set(kernel, "msgmnb", "8192") < 0 || io_set(kernel, "msgmni", "%" PRIu64, queues) < 0)
        return -1;
    return io_set(kernel, "sem", "32000 %" PRIu64 " 500 %" PRIu64, semaphores,
                  MIN(semaphores / 16, 32000));
}

/* Programs size themselves by MemTotal. The file is fixed, so all of it always looks free. */
static int write_meminfo(int file, uint64_t memory)
{
    static const char *const whole[] = {"MemTotal:", "MemFree:", "MemAvailable:"};
    static const char *const none[] = {
        "Buffers:",  "Cached:", "SwapCached:", "Active:", "Inactive:",    "SwapTotal:",
        "SwapFree:", "Dirty:",  "Shmem:",      "Slab:",   "SReclaimable:"};
    auto_buf struct buf text = {0};

    for (size_t i = 0; i < COUNT(whole); i++)
        buf_printf(&text, "%-16s%8" PRIu64 " kB\n", whole[i], memory / 1024);
    for (size_t i = 0; i < COUNT(none); i++)
        buf_printf(&text, "%-16s%8d kB\n", none[i], 0);
    return pwrite(file, text.data, text.size, 0) < 0 ? -1 : ftruncate(file, (off_t)text.size);
}

static int resize_tmpfs(int mount, uint64_t size, struct err *e)
{
    /* An inode costs about 1 KiB. */
    auto_free char *options =
        mem_printf("size=%" PRIu64 ",nr_inodes=%" PRIu64, size - size / 32, size / 32 / 1024);

    return mount_reconfigure(mount, options, e);
}

int memory_fit(const struct memory_views *views, uint64_t memory, struct err *e)
{
    if (limit_system_v(views->proc, memory) < 0)
        return err_sys(e, "limit System V memory");
    if (write_meminfo(views->meminfo, memory) < 0)
        return err_sys(e, "write /proc/meminfo");
    if (views->run >= 0 && resize_tmpfs(views->run, memory / 8, e) < 0)
        return -1;
    return resize_tmpfs(views->dev, memory / 4, e);
}
