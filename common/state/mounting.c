#include "state/mounting.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/io.h"

int mount_fail(const char *type, struct err *e)
{
    err_sys(e, "mount %s", type);
    if (e->code == ENODEV)
        return err_remedy(e, "the kernel lacks it: try `modprobe %s`", type);
    if (e->code == ENOSYS)
        return err_remedy(e, "sandboxd needs Linux 5.19 or newer");
    return -1;
}

static int configure(int context, const char *type, char *options, struct err *e)
{
    for (char *value; (value = strsep(&options, ","));) {
        const char *key = strsep(&value, "=");

        if (fsconfig(context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value, 0) < 0)
            return err_sys(e, "mount %s with %s", type, key);
    }
    return 0;
}

int mount_new(const char *type, unsigned attributes, struct err *e, const char *options, ...)
{
    auto_fd context = fsopen(type, FSOPEN_CLOEXEC);
    char list[4096];
    va_list args;

    if (context < 0)
        return mount_fail(type, e);
    va_start(args, options);
    vsnprintf(list, sizeof list, options, args);
    va_end(args);
    if (configure(context, type, list, e) < 0)
        return -1;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return mount_fail(type, e);

    int mount = fsmount(context, FSMOUNT_CLOEXEC, attributes);
    return mount < 0 ? mount_fail(type, e) : mount;
}

int mount_reconfigure(int mount, char *options, struct err *e)
{
    auto_fd context = fspick(mount, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);

    if (context < 0 || configure(context, "again", options, e) < 0 ||
        fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) < 0)
        return err_sys(e, "change a mount's options");
    return 0;
}

int open_beneath(int dir, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};

    return (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
}

int mount_attach(int mount, int dir, const char *path)
{
    return move_mount(mount, "", dir, path, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

int mount_restrict(int mount, uint64_t attributes, int user_namespace)
{
    struct mount_attr change = {.attr_set = attributes};

    if (user_namespace >= 0) {
        change.attr_set |= MOUNT_ATTR_IDMAP;
        change.userns_fd = (unsigned)user_namespace;
    }
    return mount_setattr(mount, "", AT_EMPTY_PATH, &change, sizeof change);
}
