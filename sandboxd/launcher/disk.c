/* Making disks: each is a clone of a template of its size, or of another disk. */
#include "disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "protocol/launcher.h"
#include "state/disk_pool.h"
#include "state/disk_tools.h"
#include "state/extents.h"

#define SKELETON "skeleton"
#define MAX_TEMPLATES 32
#define COPY_STEP (4 * MiB)
#define SLACK (64 * MiB)

static const char *const spares[] = {"spare0", "spare1", "spare2", "spare3", "spare4", "spare5"};

void disk_release_spares(int root)
{
    for (size_t i = 0; i < COUNT(spares); i++)
        unlinkat(root, spares[i], AT_REMOVEDIR);
}

/* A directory takes both an inode and a block. */
void disk_reserve_spares(int root)
{
    for (size_t i = 0; i < COUNT(spares); i++)
        mkdirat(root, spares[i], 0700);
}

static int make_skeleton(int templates)
{
    auto_fd root = io_ensure_dir(templates, SKELETON, 0755);
    auto_fd upper = root < 0 ? -1 : io_ensure_dir(root, DISK_UPPER, 0755);
    auto_fd work = upper < 0 ? -1 : io_ensure_dir(root, DISK_WORK, 0755);

    if (work < 0)
        return -1;
    disk_reserve_spares(root);
    return 0;
}

/* Inode tables and the journal stay unwritten: a hole already reads as zeroes. */
static int run_mkfs(int templates, int file, bool journal, struct err *e)
{
    char *features =
        journal ? "sparse_super2,^resize_inode" : "sparse_super2,^resize_inode,^has_journal";
    char *label = DISK_LABEL DISK_FORMAT;
    char *extended = "num_backup_sb=0,lazy_itable_init=1,lazy_journal_init=1,nodiscard";
    char *argv[] = {MKFS_EXT4, "-qF", "-b4096", "-I256", "-m0",    "-L",           label, "-O",
                    features,  "-E",  extended, "-d",    SKELETON, DISK_TOOL_FILE, NULL};

    return disk_tool_run(argv, templates, file, 0, e);
}

/* Callers choose the sizes, so there is no end to them. Those in use are soon made again. */
static void limit_templates(int templates)
{
    auto_strings struct strings names = {0};

    io_list_dir(templates, ".", &names);
    for (size_t i = 0; names.count > MAX_TEMPLATES && i < names.count; i++)
        unlinkat(templates, names.items[i], 0);
}

static int open_template(int templates, uint64_t size, bool journal, struct err *e)
{
    char name[64];

    snprintf(name, sizeof name, "%" PRIu64 "%s.ext4", size, journal ? "" : "-plain");
    auto_fd file = openat(templates, name, O_RDONLY | O_CLOEXEC);
    if (file >= 0)
        return fd_take(&file);

    /* Of many that start at once, one makes it. */
    auto_fd lock = openat(templates, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return err_sys(e, "lock the disk templates");
    file = openat(templates, name, O_RDONLY | O_CLOEXEC);
    if (file >= 0)
        return fd_take(&file);
    limit_templates(templates);
    file = openat(templates, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, (off_t)size) < 0 || make_skeleton(templates) < 0)
        return err_sys(e, "make a disk template");
    if (run_mkfs(templates, file, journal, e) < 0)
        return -1;
    if (fsync(file) < 0 || linkat(file, "", templates, name, AT_EMPTY_PATH) < 0)
        return err_sys(e, "save a disk template");
    return fd_take(&file);
}

/* A large copy is written out as it goes, so that the sync that follows has little left to do. */
static int copy_sparse(int from, int to)
{
    posix_fadvise(from, 0, 0, POSIX_FADV_SEQUENTIAL);
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);
        size_t size = MIN((size_t)(end - at), COPY_STEP);

        /* Even a frozen disk may still be giving deleted blocks back, so `size` can be 0. */
        if (end < 0 || lseek(to, at, SEEK_SET) < 0 || (size && sendfile(to, from, &at, size) <= 0))
            return -1;
        if (size == COPY_STEP)
            sync_file_range(to, 0, at, SYNC_FILE_RANGE_WRITE);
    }
    return errno == ENXIO ? 0 : -1;
}

static int advise(struct err *e)
{
    if (e->code == EFBIG)
        return err_remedy(e, "ask for a smaller disk, or lift `ulimit -f`");
    return e->code == ENOSPC ? err_remedy(e, "free some space in the state directory") : -1;
}

static bool host_has_room(int file, uint64_t copies)
{
    struct statvfs host;

    return fstatvfs(file, &host) == 0 &&
           host.f_bavail * host.f_frsize >= copies * io_space_taken(file, "") + SLACK;
}

/* A reflink where the two lie on one filesystem that has those. */
static int fill(int draft, int original)
{
    off_t size = lseek(original, 0, SEEK_END);

    if (ioctl(draft, FICLONE, original) == 0)
        return 0;
    /* The pool would learn too late that the host has no room. */
    if (disk_file_is_pooled(draft) && !disk_file_is_pooled(original) &&
        !host_has_room(original, 1)) {
        errno = ENOSPC;
        return -1;
    }
    return size < 0 || ftruncate(draft, size) < 0 ? -1 : copy_sparse(original, draft);
}

/* It reads a tenant's filesystem, so it gets no privilege, and no file but the draft. */
static int grow(int draft, uint64_t size, struct err *e)
{
    auto_fd root = open("/", O_PATH | O_CLOEXEC);
    off_t old_size = lseek(draft, 0, SEEK_END);

    if (old_size <= 0 || (uint64_t)old_size > size)
        return err_set(e, EINVAL, "the disk to start from is gone, or larger than the new one");
    if ((uint64_t)old_size == size)
        return 0;
    if (ftruncate(draft, (off_t)size) < 0)
        return err_sys(e, "grow the disk");
    return disk_tool_run((char *[]){RESIZE2FS, "-f", DISK_TOOL_FILE, NULL}, root, draft,
                         ID_OF_DISK_TOOLS, e);
}

int disk_copy(int original, uint64_t size, struct disk_file disk, struct err *e)
{
    auto_fd draft = disk_file_draft(disk, true);

    if (draft < 0 || fill(draft, original) < 0) {
        err_sys(e, "make the sandbox's disk");
        return advise(e);
    }
    if (size && grow(draft, size, e) < 0)
        return advise(e);
    if (disk_file_link(draft, disk) < 0) {
        err_sys(e, "make the sandbox's disk");
        return advise(e);
    }
    return 0;
}

int disk_create(int templates, uint64_t size, bool journal, struct disk_file disk, struct err *e)
{
    auto_fd pooled = disk_pool_root() < 0 ? -1 : io_ensure_dir(disk_pool_root(), "templates", 0700);
    auto_fd empty = open_template(pooled < 0 ? templates : pooled, size, journal, e);

    return empty < 0 ? advise(e) : disk_copy(empty, 0, disk, e);
}

void disk_move_to_pool(struct disk_file disk)
{
    auto_fd file = disk_pool_root() < 0 ? -1 : openat(disk.dir, DISK_FILE, O_RDONLY | O_CLOEXEC);

    if (file < 0 || !host_has_room(file, 2))
        return;

    auto_fd draft = disk_file_draft(disk, true);
    if (draft >= 0 && fill(draft, file) == 0 && fsync(draft) == 0 &&
        disk_file_link(draft, disk) == 0 && fsync(draft) == 0 &&
        unlinkat(disk.dir, DISK_FILE, 0) == 0)
        fsync(disk.dir);
}

/* Scattered writes would otherwise hold the pool's room at no cost to their tenant. */
void disk_compact(struct disk_file disk)
{
    auto_fd file = disk_file_open(disk, O_RDWR);
    auto_buf struct buf written = {0};
    uint64_t at = 0;

    if (!disk_file_is_pooled(file) || extents_read(file, &written) < 0 ||
        io_space_taken(file, "") < 2 * extents_bytes(&written) + SLACK)
        return;
    for (const struct extent *it = extents_begin(&written); it < extents_end(&written); it++) {
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)at,
                  (off_t)(it->start - at));
        at = it->end;
    }
}
