/* The child puts the sandbox's view of the filesystem together. */
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "protocol/layer_tool.h"
#include "spawn.h"
#include "state/mounting.h"

#define MAX_FIRST_PID 1000000 /* six digits fit any program's columns */

static const struct {
    const char *path, *target;
} dev_links[] = {
    {"/dev/fd", "/proc/self/fd"},       {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
    {"/dev/ptmx", "pts/ptmx"},
};

/* These tell of the host or of other sandboxes. Not every kernel has all of them. */
static const char *const hidden_files[] = {
    "/proc/diskstats",  "/proc/interrupts", "/proc/kcore",         "/proc/keys",
    "/proc/partitions", "/proc/key-users",  "/proc/sysrq-trigger", "/proc/timer_list",
};
static const char *const hidden_dirs[] = {
    "/proc/acpi",
    "/proc/bus",
    "/proc/fs",
    "/proc/irq",
    "/proc/scsi",
    "/sys/firmware",
    "/sys/fs/ext4",
    "/sys/devices/virtual/block",
    "/sys/devices/virtual/powercap",
};

/*
 * A pid file or a lock from an earlier run, or from a fork's parent, then names no process of this
 * one. A kernel without CONFIG_CHECKPOINT_RESTORE has no such setting.
 */
static int choose_first_pid(int proc, struct err *e)
{
    auto_fd limit = openat(proc, "sys/kernel/pid_max", O_RDONLY | O_CLOEXEC);
    uint64_t pid_max = 0;

    if (io_read_counter(limit, "", &pid_max) < 0)
        return err_sys(e, "read pid_max");

    uint32_t half = (uint32_t)MIN(pid_max, MAX_FIRST_PID) / 2;
    if (io_set(proc, "sys/kernel/ns_last_pid", "%u", half / 2 + arc4random_uniform(half)) < 0 &&
        errno != ENOENT)
        return err_sys(e, "choose the first pid");
    return 0;
}

int jail_make_kernel_mounts(struct jail *jail, struct err *e)
{
    struct kernel_mounts *kernel = &jail->kernel;

    kernel->proc = mount_new("proc", MOUNT_INERT, e, "source=proc");
    if (kernel->proc < 0)
        return err_remedy(e, "nothing may be mounted over a part of the host's /proc");
    /* The first backs up the filter. With the second, the user can serve on port 80. */
    if (io_set(kernel->proc, "sys/user/max_user_namespaces", "0") < 0 ||
        io_set(kernel->proc, "sys/net/ipv4/ip_unprivileged_port_start", "0") < 0)
        return err_sys(e, "set the sandbox's sysctls");
    if (choose_first_pid(kernel->proc, e) < 0)
        return -1;

    kernel->sys = mount_new("sysfs", MOUNT_INERT | MOUNT_ATTR_RDONLY, e, "source=sysfs");
    if (kernel->sys < 0)
        return err_remedy(e, "nothing may be mounted over a part of the host's /sys");
    kernel->cgroup = -1;
    if (jail->cgroup->unified) {
        kernel->cgroup = mount_new("cgroup2", MOUNT_INERT | MOUNT_ATTR_RDONLY, e, "source=cgroup2");
        if (kernel->cgroup < 0)
            return -1;
    } else if (!makes_layer(jail->task) && cgroup_view_open(jail->cgroup, &kernel->v1, e) < 0) {
        return -1;
    }
    /* Terminals come from a pool that the whole host shares. */
    kernel->pts = mount_new("devpts", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC, e,
                            "source=devpts,ptmxmode=0666,mode=0620,gid=5,max=128");
    return kernel->pts < 0 ? -1 : 0;
}

/* This leaves the old root stacked on the new one, from where it is detached. */
static int pivot(int root, struct err *e)
{
    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return err_sys(e, "pivot_root");
    return 0;
}

/* The layer tool stays here, so that nothing it unpacks can be loaded into it. */
int jail_enter_empty_root(struct jail *jail, struct err *e)
{
    static const char *const points[] = {LAYER_TARGET, LAYER_SOURCE, LAYER_BASE,
                                         "/proc",      "/sys",       "/dev"};
    auto_fd root = mount_new("tmpfs", MOUNT_INERT, e, "mode=0755");

    if (root < 0)
        return -1;
    for (size_t i = 0; i < COUNT(points); i++)
        if (mkdirat(root, points[i] + 1, 0755) < 0)
            return err_sys(e, "make %s", points[i]);
    if (mount_restrict(root, MOUNT_ATTR_RDONLY, -1) < 0 || mount_attach(root, AT_FDCWD, "/") < 0)
        return mount_fail("an empty root", e);
    return pivot(root, e);
}

/* Beneath the working directory. Makes what is missing, and follows no link of the tenant's. */
static int open_mount_point(const char *path, bool is_dir)
{
    auto_free char *copy = mem_strdup(path);
    auto_fd at = open(".", O_PATH | O_CLOEXEC);

    for (char *rest = copy + 1, *name; at >= 0 && (name = strsep(&rest, "/"));) {
        int next = open_beneath(at, name);

        if (next < 0 && errno == ENOENT &&
            (rest || is_dir ? mkdirat(at, name, 0755) : mknodat(at, name, S_IFREG | 0644, 0)) == 0)
            next = open_beneath(at, name);
        fd_drop(&at);
        at = next;
    }
    return fd_take(&at);
}

static int attach(int mount, const char *path, struct err *e)
{
    struct stat source;

    if (fstat(mount, &source) < 0)
        return err_sys(e, "inspect the mount for %s", path);
    auto_fd point = open_mount_point(path, S_ISDIR(source.st_mode));
    if (point >= 0 && mount_attach(mount, point, "") == 0)
        return 0;
    if (errno == ELOOP)
        return err_set(e, ELOOP,
                       "%s is or passes through a symbolic link in the sandbox's files; nothing is "
                       "mounted through a link, so make it a plain directory",
                       path);
    if (errno == ENOTDIR || errno == EINVAL)
        return err_set(e, ENOTDIR, "%s must be a %s in the sandbox's files, or be absent", path,
                       S_ISDIR(source.st_mode) ? "directory" : "file");
    return err_sys(e, "mount %s", path);
}

int jail_cover(const char *source, const char *path, uint64_t attributes, struct err *e)
{
    if (access(path, F_OK) < 0 && errno == ENOENT)
        return 0;

    auto_fd copy = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (copy < 0 || mount_restrict(copy, attributes | MOUNT_ATTR_RDONLY, -1) < 0 ||
        mount_attach(copy, AT_FDCWD, path) < 0)
        return err_sys(e, "cover %s", path);
    return 0;
}

static int hide_host_details(struct err *e)
{
    /* In sysfs itself, this is an empty directory that nobody can fill. */
    const char *empty = "/sys/fs/cgroup";

    for (size_t i = 0; i < COUNT(hidden_files); i++)
        if (jail_cover("/dev/null", hidden_files[i], 0, e) < 0)
            return -1;
    for (size_t i = 0; i < COUNT(hidden_dirs); i++)
        if (jail_cover(empty, hidden_dirs[i], MOUNT_INERT, e) < 0)
            return -1;
    return jail_cover("/proc/sys", "/proc/sys", MOUNT_INERT, e);
}

/* Programs may run from /dev/shm alone, and devices work everywhere but there. */
static int attach_dev(int dev, struct err *e)
{
    if (attach(dev, "/dev", e) < 0)
        return -1;

    auto_fd shm = open_tree(dev, "shm", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (shm < 0 || mount_restrict(shm, MOUNT_ATTR_NODEV, -1) < 0 ||
        mount_restrict(dev, MOUNT_ATTR_NOEXEC, -1) < 0 || mount_attach(shm, dev, "shm") < 0)
        return err_sys(e, "mount /dev/shm");
    return 0;
}

int jail_furnish(struct jail *jail, struct err *e)
{
    const struct kernel_mounts *kernel = &jail->kernel;

    if (makes_layer(jail->task))
        return 0;
    if (attach(kernel->proc, "/proc", e) < 0 || attach(kernel->sys, "/sys", e) < 0 ||
        attach_dev(jail->dev.items[0], e) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(dev_links); i++)
        if (symlink(dev_links[i].target, dev_links[i].path) < 0)
            return err_sys(e, "make %s", dev_links[i].path);
    if (hide_host_details(e) < 0 || jail_write_files(e) < 0 ||
        jail_cover(MEMINFO_SOURCE, "/proc/meminfo", MOUNT_INERT, e) < 0 ||
        jail_cover(BOOT_ID_SOURCE, "/proc/sys/kernel/random/boot_id", MOUNT_INERT, e) < 0)
        return -1;
    if (unlink(BOOT_ID_SOURCE) < 0)
        return err_sys(e, "remove " BOOT_ID_SOURCE);
    if (jail->cgroup->unified ? attach(kernel->cgroup, CGROUP_ROOT, e) < 0
                              : cgroup_view_attach(&kernel->v1, e) < 0)
        return -1;
    return attach(kernel->pts, "/dev/pts", e);
}

int jail_enter_root(struct jail *jail, struct err *e)
{
    const struct launcher_request *request = jail->task->request;
    const int *mounts = jail->mounts.items;

    if (attach(mounts[MOUNT_ROOT], LAYER_TARGET, e) < 0)
        return -1;
    if (makes_layer(jail->task) && jail->mounts.count > MOUNT_BASE &&
        attach(mounts[MOUNT_BASE], LAYER_BASE, e) < 0)
        return -1;
    if (makes_layer(jail->task))
        return *request->source ? attach(mounts[MOUNT_SOURCE], LAYER_SOURCE, e) : 0;
    if (fchdir(mounts[MOUNT_ROOT]) < 0)
        return err_sys(e, "enter the overlay");
    /* Each moves with all that is mounted on it. */
    if (attach(jail->kernel.proc, "/proc", e) < 0 || attach(jail->kernel.sys, "/sys", e) < 0 ||
        attach(jail->dev.items[0], "/dev", e) < 0 || pivot(mounts[MOUNT_ROOT], e) < 0)
        return -1;

    size_t first_of_policy = jail->mounts.count - request->mount_count;
    if (first_of_policy > MOUNT_RUN && attach(mounts[MOUNT_RUN], "/run", e) < 0)
        return -1;
    for (size_t i = 0; i < request->mount_count; i++)
        if (attach(mounts[first_of_policy + i], request->mounts[i].target, e) < 0)
            return -1;
    return 0;
}
