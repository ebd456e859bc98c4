/*
 * Shared memory and the files in /run outlive their processes, so no kill frees them. /dev/shm gets
 * half by default, System V objects a quarter, and /run an eighth.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#include "spawn.h"
#include "state/mounting.h"

#define DEV_INODES 64

int memory_views_make(const struct identity *identity, bool with_run, struct memory_views *views,
                      struct err *e)
{
    uid_t root = identity->root;

    views->dev = host_dev_make(identity, e);
    if (views->dev < 0)
        return -1;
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

static int resize_tmpfs(int mount, uint64_t size, uint64_t inodes, struct err *e)
{
    auto_free char *options = mem_printf("size=%" PRIu64 ",nr_inodes=%" PRIu64, size, inodes);

    return mount_reconfigure(mount, options, e);
}

int memory_fit(const struct memory_views *views, const struct launcher_request *limits,
               struct err *e)
{
    uint64_t run = limits->memory / 8, shm = MIN(limits->shm ?: limits->memory / 2, limits->memory);

    if (limit_system_v(views->proc, limits->memory) < 0)
        return err_sys(e, "limit System V memory");
    /* An inode costs about 1 KiB, so they take a thirty-second part. */
    if (views->run >= 0 && resize_tmpfs(views->run, run - run / 32, run / 32 / KiB, e) < 0)
        return -1;
    /* What /dev itself holds comes on top, so that a file of the whole size fits. */
    return resize_tmpfs(views->dev, shm + JAIL_FILES * (uint64_t)getpagesize(),
                        DEV_INODES + shm / 32 / KiB, e);
}
