/*
 * The sandbox's root: an overlay of its disk on the image's layers. All of them are id-mapped, so
 * files keep their ids as seen from inside, whichever range the sandbox has this time.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "spawn.h"
#include "state/mounting.h"

/*
 * An overlay takes its layers by path, from the mounter's own namespace. They are staged on a
 * tmpfs that covers the working directory, under short names: the disk as "d", layers by number.
 */
#define DISK "d"
#define EMPTY "empty"
#define VOLATILE_MARK DISK_WORK "/work/incompat/volatile"
#define FEATURES ",redirect_dir=on,xino=on,metacopy=off,index=off,nfs_export=off"

static int make_stage(struct err *e)
{
    auto_fd tmpfs = mount_new("tmpfs", MOUNT_INERT, e, "mode=0755");

    if (tmpfs < 0)
        return -1;
    if (mkdirat(tmpfs, EMPTY, 0755) < 0 || mount_attach(tmpfs, AT_FDCWD, "") < 0 ||
        fchdir(tmpfs) < 0)
        return err_sys(e, "attach the stage");
    return 0;
}

static int mount_layer(int layers, const char *layer, struct err *e)
{
    struct loop loop;

    if (disk_attach_layer(layers, layer, &loop, e) < 0)
        return -1;
    auto_fd device = loop.device;
    /* A clone of a mounted disk says that its journal is in use, though that is empty. */
    return disk_mount(&loop, "ro,noload", e);
}

void rootfs_premount(int layers, const struct launcher_request *request, struct io_fds *mounts)
{
    struct io_fds earlier = *mounts;

    mounts->count = 0;
    for (size_t i = 0; i < request->layer_count && mounts->count < IO_MAX_FDS; i++) {
        int mount = mount_layer(layers, request->layers[i], &(struct err){0});

        if (mount >= 0)
            mounts->items[mounts->count++] = mount;
    }
    io_fds_close(&earlier);
}

/* Takes the mount over, or passes on the failure to make it. */
static int stage(int mount, const char *name, const struct identity *identity, struct err *e)
{
    auto_fd disk = mount;

    if (disk < 0)
        return -1;
    if (mount_restrict(disk, 0, identity->user_namespace) < 0) {
        err_sys(e, "map the ids of a disk");
        return err_remedy(e, "sandboxd needs Linux 5.19 or newer");
    }
    if (mkdir(name, 0755) < 0 || mount_attach(disk, AT_FDCWD, name) < 0)
        return err_sys(e, "stage a disk");
    return 0;
}

/* Fills in the overlay's lowerdir, which lists the top layer first. */
static int stage_layers(const struct task *task, const struct sandbox_dir *sandbox, size_t most,
                        const char *prefix, const struct identity *identity, struct buf *lower,
                        struct err *e)
{
    auto_strings struct strings layers = {0};

    if (sandbox_dir_get_layers(sandbox, &layers, e) < 0)
        return -1;
    /* An image's first layer still needs something beneath it. */
    if (layers.count == 0)
        buf_add_text(lower, EMPTY);
    for (size_t i = MIN(layers.count, most); i-- > 0;) {
        char name[24];

        snprintf(name, sizeof name, "%s%zu", prefix, i);
        if (stage(mount_layer(task->launcher->layers, layers.items[i], e), name, identity, e) < 0)
            return err_wrap(e, "layer %s", layers.items[i]);
        buf_printf(lower, "%s/" DISK_UPPER "%s", name, i ? ":" : "");
    }
    return 0;
}

/* mount(2), because fsconfig() takes no more than 256 bytes of layers. */
static int mount_overlay(const struct task *task, const char *lower, bool is_empty, struct err *e)
{
    auto_fd disk = open(DISK, O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* `volatile` ignores sync calls, which is right where the disk is thrown away. */
    auto_free char *options = mem_printf("lowerdir=%s,upperdir=" DISK "/" DISK_UPPER
                                         ",workdir=" DISK "/" DISK_WORK FEATURES "%s",
                                         lower, task->launcher->private ? ",volatile" : "");
    unsigned long flags = MS_NODEV | (task->request->sudo ? 0 : MS_NOSUID) |
                          (task->request->no_atime ? MS_NOATIME : 0);

    if (!is_empty)
        disk_release_spares(disk);
    /* A build's seed was synced as it became a layer, though its overlay's mark denies that. */
    if (!is_empty && task->launcher->private) {
        unlinkat(disk, VOLATILE_MARK "/dirty", 0);
        unlinkat(disk, VOLATILE_MARK, AT_REMOVEDIR);
        unlinkat(disk, DISK_WORK "/work/incompat", AT_REMOVEDIR);
    }
    if (mount("sandboxd", "root", "overlay", flags, options) < 0) {
        err_sys(e, "mount the overlay");
        return err_remedy(e, "it needs Linux 5.19 or newer, with overlayfs (`modprobe overlay`)");
    }
    if (!is_empty)
        disk_reserve_spares(disk);
    return 0;
}

static int detach(const char *name, struct io_fds *mounts, struct err *e)
{
    int mount = open_tree(AT_FDCWD, name, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    if (mount < 0)
        return err_sys(e, "detach the overlay");
    mounts->items[mounts->count++] = mount;
    return 0;
}

/*
 * Pid files, locks and sockets must not outlast their processes, so what is written to /run lies in
 * memory, over the image's. Nothing of the sandbox's runs yet, so the path cannot change under us.
 */
static int add_run(int tmpfs, const struct identity *identity, struct io_fds *mounts, struct err *e)
{
    struct stat status;
    bool exists = lstat("root/run", &status) == 0;

    if (exists && !S_ISDIR(status.st_mode))
        return 0;

    auto_free char *options =
        mem_printf("lowerdir=%s,upperdir=r/u,workdir=r/w" FEATURES, exists ? "root/run" : EMPTY);
    if (mkdir("r", 0755) < 0 || mount_attach(tmpfs, AT_FDCWD, "r") < 0 || mkdir("run", 0755) < 0 ||
        act_as(identity->root) < 0)
        return err_sys(e, "prepare /run");

    int mounted = mkdir("r/u", exists ? status.st_mode & 07777 : 0755) < 0 ||
                          mkdir("r/w", 0700) < 0 ||
                          mount("sandboxd", "run", "overlay", MS_NODEV | MS_NOSUID, options) < 0
                      ? err_sys(e, "mount /run")
                      : 0;
    if (act_as(0) < 0)
        return err_sys(e, "act as root again");
    return mounted < 0 ? -1 : detach("run", mounts, e);
}

/* Shows a layer pin's lowest layers, read-only. */
static int add_view(const struct task *task, const char *id, size_t most, const char *name,
                    const struct identity *identity, struct io_fds *mounts, struct err *e)
{
    auto_sandbox_dir struct sandbox_dir pin = SANDBOX_DIR_CLOSED;
    auto_buf struct buf lower = {0};

    if (sandbox_dir_open(&pin, task->launcher->home, id, SANDBOX_DIR_EXISTING, e) < 0 ||
        stage_layers(task, &pin, most, name, identity, &lower, e) < 0)
        return -1;

    /* An overlay with no upper layer needs two beneath. */
    auto_free char *options = mem_printf("lowerdir=%s:" EMPTY FEATURES, lower.data);
    if (mkdir(name, 0755) < 0 ||
        mount("sandboxd", name, "overlay", MS_RDONLY | MS_NODEV | MS_NOSUID, options) < 0)
        return err_sys(e, "mount the snapshot");
    return detach(name, mounts, e);
}

static int add_views(const struct task *task, const struct identity *identity,
                     struct io_fds *mounts, struct err *e)
{
    const struct launcher_request *request = task->request;

    if (add_view(task, request->source, SIZE_MAX, "s", identity, mounts, e) < 0)
        return -1;
    return *request->base
               ? add_view(task, request->base, request->base_layers, "b", identity, mounts, e)
               : 0;
}

static int assemble(const struct task *task, const struct sandbox_dir *sandbox,
                    const struct loop *disk, bool is_empty, const struct identity *identity,
                    struct err *e)
{
    auto_buf struct buf lower = {0};

    /* `discard` gives the space of deleted files back to the host. A fork's inodes are all cold. */
    if (stage(disk_mount(disk, "discard,inode_readahead_blks=256", e), DISK, identity, e) < 0 ||
        stage_layers(task, sandbox, SIZE_MAX, "", identity, &lower, e) < 0)
        return -1;
    /* An overlay acts as its mounter, and only the sandbox's ids can write an id-mapped layer. */
    if (mkdir("root", 0755) < 0 || act_as(identity->root) < 0)
        return err_sys(e, "act as the sandbox's root");

    int mounted = mount_overlay(task, lower.data, is_empty, e);
    return act_as(0) < 0 ? err_sys(e, "act as root again") : mounted;
}

/*
 * The staged mounts pin the loop devices, and whoever cleans up will wait for those. Only the
 * worker's end can release them otherwise, and the next request for this sandbox cleans up.
 */
void stage_detach(const struct task *task)
{
    struct err e = {0};

    if (umount2(".", MNT_DETACH) < 0) {
        (void)err_sys(&e, "detach the staged disks");
        task_reply(task->fds.items[0], &e);
        _exit(EXIT_FAILURE);
    }
}

int rootfs_make(const struct task *task, const struct sandbox_dir *sandbox, const struct loop *disk,
                bool is_empty, const struct identity *identity, int run, struct io_fds *mounts,
                struct err *e)
{
    if (make_stage(e) < 0)
        return -1;

    bool made = assemble(task, sandbox, disk, is_empty, identity, e) == 0 &&
                detach("root", mounts, e) == 0 &&
                (run < 0 || add_run(run, identity, mounts, e) == 0) &&
                (!*task->request->source || add_views(task, identity, mounts, e) == 0);
    stage_detach(task);
    return made ? 0 : -1;
}
