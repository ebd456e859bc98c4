/*
 * A volume is a directory like a sandbox's, with a disk and no layers. All its users share one loop
 * device, and so one filesystem. Its note gives that device, and no process.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "spawn.h"
#include "state/mounting.h"

static int open_volume(int home, const char *id, struct sandbox_dir *volume, struct err *e)
{
    auto_strings struct strings layers = {0};

    if (sandbox_dir_open(volume, home, id, SANDBOX_DIR_EXISTING, e) < 0 ||
        sandbox_dir_get_layers(volume, &layers, e) < 0)
        return -1;
    return layers.count ? err_set(e, EINVAL, "%s is no volume", id) : sandbox_dir_thaw(volume, e);
}

static int attach(const struct sandbox_dir *volume, struct loop *loop, struct err *e)
{
    struct run_note note;

    if (sandbox_dir_find_device(volume, &note, loop))
        return 0;
    if (sandbox_dir_await_disk(volume, e) < 0 || disk_attach(sandbox_dir_disk(volume), loop, e) < 0)
        return -1;
    if (sandbox_dir_note_run(volume, &(struct run_note){.loop = loop->number}, e) == 0)
        return 0;
    fd_drop(&loop->device);
    return -1;
}

int volume_mount_make(const struct task *task, const struct launcher_mount *wanted,
                      const struct identity *identity, struct err *e)
{
    auto_sandbox_dir struct sandbox_dir volume = SANDBOX_DIR_CLOSED;
    struct loop loop;

    if (open_volume(task->launcher->home, wanted->source, &volume, e) < 0 ||
        attach(&volume, &loop, e) < 0)
        return err_wrap(e, "the volume for %s", wanted->target);

    auto_fd device = loop.device;
    auto_fd disk = disk_mount(&loop, "discard", e);
    if (disk < 0)
        return -1;

    /* A part of a mount can be copied only while that is attached, here over the sandbox's folder.
     */
    if (mount_attach(disk, AT_FDCWD, "") < 0)
        return err_sys(e, "stage the volume for %s", wanted->target);

    auto_fd tree = open_tree(disk, wanted->is_part ? DISK_UPPER "/" VOLUME_PART : DISK_UPPER,
                             AT_SYMLINK_NOFOLLOW | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    uint64_t attributes = MOUNT_ATTR_NOSUID | (wanted->writable ? 0 : MOUNT_ATTR_RDONLY);
    int result = tree < 0 || mount_restrict(tree, attributes, identity->user_namespace) < 0
                     ? err_sys(e, "mount the volume for %s", wanted->target)
                     : 0;
    stage_detach(task);
    return result < 0 ? -1 : fd_take(&tree);
}

/* Open to all, since the sandboxes that share it may run as different users. */
int volume_furnish(const struct sandbox_dir *volume, struct err *e)
{
    struct loop loop;

    if (disk_attach(sandbox_dir_disk(volume), &loop, e) < 0)
        return -1;

    auto_fd device = loop.device;
    auto_fd disk = disk_mount(&loop, "discard", e);
    if (disk < 0)
        return -1;
    if (fchownat(disk, DISK_UPPER, ID_OF_USER, ID_OF_USER, 0) < 0 ||
        fchmodat(disk, DISK_UPPER, 0777, 0) < 0)
        return err_sys(e, "open the volume to its users");
    return 0;
}

int volumes_visit(const struct task *task, bool flushes, struct launcher_reply *reply,
                  struct err *e)
{
    const struct launcher_request *request = task->request;

    for (size_t i = 0; i < request->mount_count; i++) {
        auto_sandbox_dir struct sandbox_dir volume = SANDBOX_DIR_CLOSED;
        struct run_note note;
        struct loop loop;

        if (!request->mounts[i].is_volume)
            continue;
        if (open_volume(task->launcher->home, request->mounts[i].source, &volume, e) < 0) {
            if (e->code == ENOENT)
                continue;
            return -1;
        }
        if (flushes && sandbox_dir_flush(&volume, e) < 0)
            return -1;
        if (!reply || !sandbox_dir_find_device(&volume, &note, &loop))
            continue;
        close(loop.device);
        if (request->mounts[i].writable && reply->device_count < COUNT(reply->devices))
            reply->devices[reply->device_count++] = loop.number;
    }
    return 0;
}
