#include "state/disk_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "state/disk_pool.h"
#include "state/extents.h"

struct disk_file disk_file_at(int dir, const char *prefix, const char *id)
{
    struct disk_file disk = {.dir = dir};

    snprintf(disk.pooled, sizeof disk.pooled, "%s%s", prefix, id);
    return disk;
}

/* One that is being moved to the pool is in both places, and the first still counts. */
int disk_file_open(struct disk_file disk, int access)
{
    int file = openat(disk.dir, DISK_FILE, access | O_CLOEXEC);

    return file >= 0 || errno != ENOENT || disk_pool_root() < 0
               ? file
               : openat(disk_pool_root(), disk.pooled, access | O_CLOEXEC);
}

bool disk_file_exists(struct disk_file disk)
{
    auto_fd file = disk_file_open(disk, O_PATH);

    return file >= 0;
}

bool disk_file_is_pooled(int file)
{
    struct stat own, pool;

    return disk_pool_root() >= 0 && fstat(file, &own) == 0 && fstat(disk_pool_root(), &pool) == 0 &&
           own.st_dev == pool.st_dev;
}

uint64_t disk_file_size_on_host(int file)
{
    auto_buf struct buf extents = {0};

    return disk_file_is_pooled(file) && extents_read(file, &extents) == 0
               ? extents_bytes(&extents)
               : io_space_taken(file, "");
}

uint64_t disk_file_bytes(struct disk_file disk)
{
    auto_fd file = disk_file_open(disk, O_RDONLY);

    return disk_file_size_on_host(file);
}

int disk_file_draft(struct disk_file disk, bool may_pool)
{
    return openat(may_pool && disk_pool_root() >= 0 ? disk_pool_root() : disk.dir, ".",
                  O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
}

int disk_file_link(int draft, struct disk_file disk)
{
    if (!disk_file_is_pooled(draft))
        return linkat(draft, "", disk.dir, DISK_FILE, AT_EMPTY_PATH);
    unlinkat(disk_pool_root(), disk.pooled, 0);
    return linkat(draft, "", disk_pool_root(), disk.pooled, AT_EMPTY_PATH);
}

int disk_file_rename(struct disk_file from, struct disk_file to)
{
    if (renameat(from.dir, DISK_FILE, to.dir, DISK_FILE) == 0)
        return 0;
    return errno != ENOENT || disk_pool_root() < 0
               ? -1
               : renameat(disk_pool_root(), from.pooled, disk_pool_root(), to.pooled);
}

int disk_file_sync(struct disk_file disk)
{
    auto_fd file = disk_file_open(disk, O_RDONLY);

    /* XFS logs a name with its file, so this covers both. */
    return file < 0 ? -1 : fsync(file);
}

/* The pool frees a deleted file at its leisure, and tells the host only once that is logged. */
int disk_file_remove(struct disk_file disk)
{
    if (unlinkat(disk.dir, DISK_FILE, 0) < 0 && errno != ENOENT)
        return -1;
    if (disk_pool_root() < 0)
        return 0;

    auto_fd file = openat(disk_pool_root(), disk.pooled, O_WRONLY | O_CLOEXEC);
    if (file < 0 || unlinkat(disk_pool_root(), disk.pooled, 0) < 0)
        return errno == ENOENT ? 0 : -1;
    return ftruncate(file, 0) < 0 ? -1 : fsync(file);
}
