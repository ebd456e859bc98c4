/* Copying a disk as it is at one moment. */
#include <fcntl.h>
#include <linux/fs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "disk.h"
#include "sandbox_dir.h"
#include "state/disk_pool.h"
#include "state/extents.h"
#include "state/layers.h"

/* A thaw or a mount writes the superblock, which lies in the first block. */
#define SUPERBLOCK_END 4096
#define BLOCK_GROUP (128L << 20)
/* Writes the journal's transactions to their places, and empties it. Older headers lack these. */
#define EMPTY_JOURNAL _IOW('f', 43, uint32_t)
#define AND_DISCARD_IT 1U

/*
 * The overlay cannot be frozen or trimmed, but the filesystem under it can. Closes the device. The
 * mount goes by a path in /dev, and a frozen filesystem of the host's would hang it, so this
 * checks.
 */
static int open_filesystem(const struct loop *loop, struct err *e)
{
    auto_fd device = loop->device;
    auto_fd mount = disk_mount(loop, "discard", e);
    auto_fd root = mount < 0 ? -1 : openat(mount, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat mounted, wanted;

    if (root < 0 || fstat(root, &mounted) < 0 || fstat(device, &wanted) < 0)
        return mount < 0 ? -1 : err_sys(e, "open the disk's filesystem");
    if (mounted.st_dev != wanted.st_rdev)
        return err_set(e, EXDEV, "/dev/loop%u is not the sandbox's disk", loop->number);
    return fd_take(&root);
}

bool sandbox_dir_find_device(const struct sandbox_dir *sandbox, struct run_note *note,
                             struct loop *loop)
{
    return sandbox_dir_read_note(sandbox, note, &(struct err){0}) > 0 &&
           disk_find(sandbox_dir_disk(sandbox), note->loop, loop);
}

int sandbox_dir_thaw(const struct sandbox_dir *sandbox, struct err *e)
{
    struct run_note note;
    struct loop loop;
    int found = sandbox_dir_read_note(sandbox, &note, e);

    if (found <= 0 || !note.frozen)
        return found < 0 ? -1 : 0;
    if (disk_find(sandbox_dir_disk(sandbox), note.loop, &loop)) {
        auto_fd root = open_filesystem(&loop, e);

        if (root < 0)
            return -1;
        if (ioctl(root, FITHAW, 0) < 0 && errno != EINVAL)
            return err_sys(e, "thaw the disk");
    }
    note.frozen = false;
    return sandbox_dir_note_run(sandbox, &note, e);
}

/* If the disk is in use, this sets `note`, and `root` to its filesystem. */
static int write_out(const struct sandbox_dir *sandbox, struct run_note *note, int *root,
                     struct err *e)
{
    struct loop loop;

    if (!sandbox_dir_find_device(sandbox, note, &loop))
        return sandbox_dir_await_disk(sandbox, e);
    *root = open_filesystem(&loop, e);
    if (*root < 0)
        return -1;
    return syncfs(*root) < 0 ? err_sys(e, "write out the disk") : 0;
}

int sandbox_dir_flush(const struct sandbox_dir *sandbox, struct err *e)
{
    auto_fd root = -1;

    return write_out(sandbox, &(struct run_note){0}, &root, e) ?: sandbox_dir_sync(sandbox, e);
}

/*
 * Only the block groups that hold data, so that a disk's size costs nothing. A host that cannot
 * punch holes merely gets a larger copy.
 */
static int trim_mounted(const struct sandbox_dir *sandbox, int root, struct err *e)
{
    auto_fd file = disk_file_open(sandbox_dir_disk(sandbox), O_RDONLY);

    for (off_t at = 0; (at = lseek(file, at, SEEK_DATA)) >= 0; at += BLOCK_GROUP) {
        at -= at % BLOCK_GROUP;
        if (ioctl(root, FITRIM, &(struct fstrim_range){(uint64_t)at, .len = BLOCK_GROUP}) < 0)
            break;
    }
    return errno == ENXIO || errno == EOPNOTSUPP ? 0 : err_sys(e, "trim the disk");
}

/* The mount also finishes what a power cut left in its journal. */
static int trim_stopped(const struct sandbox_dir *sandbox, struct err *e)
{
    struct loop loop;

    if (disk_attach(sandbox_dir_disk(sandbox), &loop, e) < 0)
        return -1;

    auto_fd root = open_filesystem(&loop, e);
    if (root < 0)
        return -1;
    if (syncfs(root) < 0)
        return err_sys(e, "write out the disk");
    if (trim_mounted(sandbox, root, e) < 0)
        return -1;
    fd_drop(&root);
    return sandbox_dir_await_disk(sandbox, e);
}

int sandbox_dir_trim(const struct sandbox_dir *sandbox, struct err *e)
{
    auto_fd root = -1;

    if (write_out(sandbox, &(struct run_note){0}, &root, e) < 0)
        return -1;
    return root < 0 ? trim_stopped(sandbox, e) : trim_mounted(sandbox, root, e);
}

/* Whatever has been written since the two were cloned lies in blocks of its own. */
static bool differs(struct disk_file disk, int base, uint64_t from)
{
    auto_fd file = disk_file_open(disk, O_RDONLY);
    auto_buf struct buf changes = {0};

    return extents_changed(file, base, &changes) < 0 ||
           (changes.size && extents_end(&changes)[-1].end > from);
}

static uint64_t bytes_added(struct disk_file disk, int base)
{
    auto_fd file = disk_file_open(disk, O_RDONLY);
    auto_buf struct buf changes = {0};
    uint64_t bytes = 0;

    if (extents_changed(file, base, &changes) < 0)
        return disk_file_bytes(disk);
    for (const struct extent *it = extents_begin(&changes); it < extents_end(&changes); it++)
        bytes += it->place ? it->end - it->start : 0;
    return bytes;
}

static int copy_as_it_is(const struct sandbox_dir *source, struct disk_file to, struct err *e)
{
    auto_fd file = disk_file_open(sandbox_dir_disk(source), O_RDONLY);

    return file < 0 ? err_sys(e, "open the disk") : disk_copy(file, 0, to, e);
}

static int copy_frozen(const struct sandbox_dir *source, struct run_note *note, int root,
                       struct disk_file to, struct err *e)
{
    /* Sandboxes outlive a service that is being stopped, and must not be left frozen by it. */
    signal(SIGTERM, SIG_IGN);
    note->frozen = true;
    if (sandbox_dir_note_run(source, note, e) < 0)
        return -1;

    int result =
        ioctl(root, FIFREEZE, 0) < 0 ? err_sys(e, "freeze the disk") : copy_as_it_is(source, to, e);
    return sandbox_dir_thaw(source, e) < 0 ? -1 : result;
}

/*
 * A freeze waits for three RCU grace periods, which is ten times what the rest takes. So this
 * clones without one. If writing everything out again changes no block, the clone is just as exact.
 */
static bool clone_if_quiet(const struct sandbox_dir *source, int root, struct disk_file to)
{
    if (ioctl(root, EMPTY_JOURNAL, &(uint32_t){AND_DISCARD_IT}) < 0 ||
        copy_as_it_is(source, to, &(struct err){0}) < 0)
        return false;

    auto_fd clone = disk_file_open(to, O_RDONLY);
    if (syncfs(root) == 0 && ioctl(root, EMPTY_JOURNAL, &(uint32_t){0}) == 0 &&
        !differs(sandbox_dir_disk(source), clone, 0))
        return true;
    disk_file_remove(to);
    return false;
}

static int copy_running(const struct task *task, const struct sandbox_dir *source,
                        struct run_note *note, int root, struct disk_file to, struct err *e)
{
    auto_fd file = disk_file_open(sandbox_dir_disk(source), O_PATH);
    bool can_clone =
        disk_pool_root() < 0 ? task->launcher->has_reflinks : disk_file_is_pooled(file);

    if (trim_mounted(source, root, e) < 0)
        return -1;
    return can_clone && clone_if_quiet(source, root, to) ? 0
                                                         : copy_frozen(source, note, root, to, e);
}

static int copy_stopped(const struct task *task, const struct sandbox_dir *source,
                        struct disk_file to, struct err *e)
{
    if (trim_stopped(source, e) < 0)
        return -1;
    if (task->request->takes_disk && task->launcher->private)
        return disk_file_rename(sandbox_dir_disk(source), to) < 0 ? err_sys(e, "move the disk") : 0;
    disk_move_to_pool(sandbox_dir_disk(source));
    return copy_as_it_is(source, to, e);
}

int sandbox_dir_copy(const struct task *task, const struct sandbox_dir *sandbox,
                     struct launcher_reply *reply, struct err *e)
{
    const struct launcher_request *request = task->request;
    const struct disk_file copy = sandbox_dir_disk(sandbox);
    auto_sandbox_dir struct sandbox_dir source = SANDBOX_DIR_CLOSED;
    auto_strings struct strings ids = {0};
    auto_fd base = *request->base ? layer_open_disk(task->launcher->layers, request->base) : -1;
    auto_fd root = -1;
    struct run_note note;

    if (sandbox_dir_open(&source, sandbox->home, request->source, SANDBOX_DIR_EXISTING, e) < 0)
        return e->code == ENOENT ? err_set(e, ENOENT, "the sandbox has been deleted") : -1;
    if (sandbox_dir_thaw(&source, e) < 0 || write_out(&source, &note, &root, e) < 0)
        return -1;
    reply->is_unchanged = !differs(sandbox_dir_disk(&source), base, SUPERBLOCK_END);
    if (reply->is_unchanged)
        return 0;
    if (sandbox_dir_get_layers(&source, &ids, e) < 0 ||
        sandbox_dir_set_layers(sandbox, task->launcher->layers, &ids, e) < 0 ||
        (root < 0 ? copy_stopped(task, &source, copy, e)
                  : copy_running(task, &source, &note, root, copy, e)) < 0)
        return -1;
    reply->added_bytes = bytes_added(copy, base);
    return 0;
}
