#include "state/disk_pool.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "base/units.h"
#include "state/disk_tools.h"
#include "state/loop_device.h"
#include "state/mounting.h"
#include "state/state.h"

#define HINT_FILE "disks.loop"
#define HEADROOM_FILE "disks.spare"
/* Enough to write out all that the pool's log can hold. */
#define HEADROOM (64 * MiB)
/* On less, the log and the headroom would cost more than reflinks save. */
#define LEAST_ROOM (512 * MiB)
/* Nearly the largest file on ext4, so that the pool never has to grow. */
#define LARGEST_SIZE (15ULL << 40)
#define SMALLEST_SIZE (LARGEST_SIZE / 16)

static int root = -1;

int disk_pool_root(void)
{
    return root;
}

static int open_unnamed(int dir)
{
    return openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
}

bool dir_has_reflinks(int dir)
{
    auto_fd from = open_unnamed(dir);
    auto_fd to = open_unnamed(dir);

    return ioctl(to, FICLONE, from) == 0;
}

static uint64_t room_in(int dir)
{
    struct statvfs space;

    return fstatvfs(dir, &space) < 0 ? 0 : (uint64_t)space.f_bavail * space.f_frsize;
}

void disk_pool_tend_headroom(int state)
{
    uint64_t room = room_in(state);

    if (faccessat(state, DISK_POOL_FILE, F_OK, 0) < 0)
        return;
    if (room < HEADROOM / 4) {
        unlinkat(state, HEADROOM_FILE, 0);
    } else if (room > 2 * HEADROOM && io_space_taken(state, HEADROOM_FILE) < HEADROOM) {
        auto_fd file = openat(state, HEADROOM_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

        fallocate(file, 0, 0, (off_t)HEADROOM);
    }
}

int disk_pool_check_host(int dir, struct err *e)
{
    auto_fd context = fsopen("xfs", FSOPEN_CLOEXEC);

    if (context < 0)
        return mount_fail("xfs", e);
    if (access(MKFS_XFS, X_OK) < 0)
        return err_set(e, ENOENT, MKFS_XFS " is missing; install xfsprogs");
    if (room_in(dir) < LEAST_ROOM)
        return err_set(e, ENOSPC, "the disk pool needs %s of free space to begin with; free some",
                       size_format(LEAST_ROOM).text);
    return 0;
}

/* Whoever has mounted something there wants the disks on that. */
static bool holds_sandboxes(int state)
{
    struct stat own, sandboxes;

    return fstat(state, &own) == 0 && fstatat(state, STATE_SANDBOXES, &sandboxes, 0) == 0 &&
           own.st_dev == sandboxes.st_dev;
}

/*
 * A clone takes time by its extents, so files are laid out in pieces of 1 MiB, whose unwritten
 * parts take nothing of the host's. mkfs allocates the whole log, so a full host cannot fail that.
 */
int disk_pool_make(int state, struct err *e)
{
    char *argv[] = {MKFS_XFS,       "-qK",        "-mreflink=1,rmapbt=0",
                    "-ssize=4096",  "-lsize=64m", "-dagcount=16,extszinherit=256",
                    DISK_TOOL_FILE, NULL};

    if (faccessat(state, DISK_POOL_FILE, F_OK, 0) == 0 || dir_has_reflinks(state))
        return 0;
    if (!holds_sandboxes(state))
        return err_set(e, EXDEV, STATE_SANDBOXES " is a filesystem of its own");
    if (disk_pool_check_host(state, e) < 0)
        return -1;

    auto_fd file = open_unnamed(state);
    for (uint64_t size = LARGEST_SIZE; ftruncate(file, (off_t)size) < 0; size /= 2)
        if (errno != EFBIG || size == SMALLEST_SIZE)
            return err_sys(e, "make the disk pool's file");
    if (disk_tool_run(argv, state, file, 0, e) < 0)
        return -1;
    if (fsync(file) < 0 || state_raise_format(state) < 0 ||
        linkat(file, "", state, DISK_POOL_FILE, AT_EMPTY_PATH) < 0 || fsync(state) < 0)
        return err_sys(e, "save the disk pool");
    return 0;
}

static int mount_pool(int state, int file, struct err *e)
{
    struct loop loop;

    if (loop_share(file, LO_FLAGS_DIRECT_IO, state, HINT_FILE, &loop, e) < 0)
        return -1;

    auto_fd device = loop.device;
    /* `discard` gives freed space back to the host. A copied state directory has the same UUID. */
    auto_fd mount = mount_new("xfs", MOUNT_INERT | MOUNT_ATTR_NOATIME, e,
                              "source=/dev/loop%u,discard,nouuid", loop.number);
    if (mount < 0)
        return -1;
    root = openat(mount, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return root < 0 ? err_sys(e, "open its root") : 0;
}

int disk_pool_open(int state, struct err *e)
{
    if (root >= 0)
        return 0;

    auto_fd file = openat(state, DISK_POOL_FILE, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT ? 0 : err_sys(e, "open the disk pool");
    disk_pool_tend_headroom(state);
    if (mount_pool(state, file, e) == 0)
        return 0;
    err_wrap(e, "open the disk pool");
    return room_in(state) < HEADROOM ? err_remedy(e, "free some space in the state directory") : -1;
}
