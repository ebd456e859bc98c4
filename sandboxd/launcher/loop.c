/* Attaching and mounting disks. */
#include <fcntl.h>
#include <linux/loop.h>
#include <sys/file.h>

#include "base/io.h"
#include "disk.h"
#include "state/layers.h"
#include "state/mounting.h"

#define LABEL_OFFSET (1024 + 120) /* in ext4's superblock */

/* A disk with no label has format 1. */
static int check_format(int file, struct err *e)
{
    char label[17] = "";

    if (pread(file, label, sizeof label - 1, LABEL_OFFSET) < 0)
        return err_sys(e, "read the disk's label");
    if (*label && strcmp(label, DISK_LABEL DISK_FORMAT) != 0)
        return err_set(e, EPROTO,
                       "the disk has format %s, and this sandboxd reads format " DISK_FORMAT
                       "; install the release that wrote it",
                       label + strlen(DISK_LABEL));
    return 0;
}

int disk_attach(struct disk_file disk, struct loop *loop, struct err *e)
{
    auto_fd file = disk_file_open(disk, O_RDWR);

    /* The device inherits the lock, so no second one can mount a disk that is still in use. */
    if (file < 0 || flock(file, LOCK_EX | LOCK_NB) < 0)
        return err_sys(e, "lock the sandbox's disk");
    posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM);
    /*
     * Direct I/O. Without it, writing a page out takes another page of the sandbox's memory, and on
     * cgroup v2 a sandbox at its limit stalls.
     */
    if (check_format(file, e) < 0 || loop_attach(file, LO_FLAGS_DIRECT_IO, loop, e) < 0)
        return -1;
    /* So nothing will read what making the file left in the page cache. */
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    return 0;
}

bool disk_find(struct disk_file disk, unsigned number, struct loop *loop)
{
    auto_fd file = disk_file_open(disk, O_PATH);

    return file >= 0 && loop_find(file, number, loop);
}

/* One device means one superblock, and so one page cache for all of the layer's users. */
int disk_attach_layer(int layers, const char *layer, struct loop *loop, struct err *e)
{
    auto_fd dir = openat(layers, layer, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_fd file = layer_open_disk(layers, layer);

    if (dir < 0 || file < 0)
        return err_sys(e, "open layer %s", layer);
    return check_format(file, e) ?: loop_share(file, LO_FLAGS_READ_ONLY, dir, LAYER_LOOP, loop, e);
}

int disk_mount(const struct loop *loop, const char *options, struct err *e)
{
    return mount_new("ext4", MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME, e,
                     "source=/dev/loop%u,errors=remount-ro,noinit_itable,nombcache,"
                     "no_prefetch_block_bitmaps,inode_readahead_blks=0,%s",
                     loop->number, options);
}
