#include "state/loop_device.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/io.h"

#define ATTEMPTS 100

static int open_device(unsigned number, int access)
{
    char path[32];

    snprintf(path, sizeof path, "/dev/loop%u", number);
    return open(path, access | O_CLOEXEC);
}

int loop_attach(int file, uint32_t flags, struct loop *loop, struct err *e)
{
    const struct loop_config config = {
        .fd = (uint32_t)file, .block_size = 4096, .info.lo_flags = flags | LO_FLAGS_AUTOCLEAR};
    auto_fd control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);

    /* The lock keeps our own workers from racing for one device; other programs may still. */
    for (int i = 0; control >= 0 && i < ATTEMPTS && flock(control, LOCK_EX) == 0; i++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            break;

        auto_fd device = open_device((unsigned)number, O_RDWR);
        if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) == 0) {
            *loop = (struct loop){fd_take(&device), (unsigned)number};
            return 0;
        }
        if (errno != EBUSY && errno != ENXIO && errno != EAGAIN)
            break;
        usleep(1000);
    }
    err_sys(e, "get a loop device");
    return err_remedy(e, "the kernel needs loop devices (`modprobe loop`), with /dev on devtmpfs");
}

bool loop_find(int file, unsigned number, struct loop *loop)
{
    auto_fd device = open_device(number, O_RDONLY);
    struct loop_info64 info;
    struct stat status;

    if (device < 0 || ioctl(device, LOOP_GET_STATUS64, &info) < 0 || fstat(file, &status) < 0 ||
        info.lo_device != status.st_dev || info.lo_inode != status.st_ino || info.lo_offset != 0)
        return false;
    *loop = (struct loop){fd_take(&device), number};
    return true;
}

int loop_share(int file, uint32_t flags, int dir, const char *hint, struct loop *loop,
               struct err *e)
{
    auto_fd note = openat(dir, hint, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    unsigned number;

    if (note < 0 || flock(note, LOCK_EX) < 0)
        return err_sys(e, "lock the note of its device");
    if (pread(note, &number, sizeof number, 0) == sizeof number && loop_find(file, number, loop))
        return 0;
    /* The last device may still be writing it out. */
    if (!(flags & LO_FLAGS_READ_ONLY) && flock(file, LOCK_EX) < 0)
        return err_sys(e, "wait for its last device");
    if (loop_attach(file, flags, loop, e) < 0)
        return -1;
    if (pwrite(note, &loop->number, sizeof loop->number, 0) < 0) {
        fd_drop(&loop->device);
        return err_sys(e, "note its device");
    }
    return 0;
}
