/*
 * What a sandbox sees of cgroup v1: its own groups, read-only, where runtimes look for their
 * limits. Each mount starts at such a group, so neither release_agent nor another group lies within
 * it.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "spawn.h"
#include "state/mounting.h"

/* The mount points need a filesystem, and each new one makes every memory cgroup larger. */
#define POINTS "/dev/pts"
#define CPUSET POINTS "/cpuset"
#define READ_ONLY (MOUNT_INERT | MOUNT_ATTR_RDONLY)

static const char *find_hierarchy(const struct cgroup_view *view, size_t count, dev_t hierarchy)
{
    for (size_t i = 0; i < count; i++)
        if (view->groups[i].hierarchy == hierarchy)
            return view->groups[i].name;
    return NULL;
}

/* A JVM ignores every limit unless its mount table has this controller too. */
static int open_cpuset(struct cgroup_view *view, struct err *e)
{
    struct err failure = {0};

    view->cpuset = mount_new("cgroup", READ_ONLY, &failure, "source=cgroup,cpuset");
    /* A cgroup namespace can make no hierarchy, so these mean that the host has none like it. */
    if (view->cpuset >= 0 || failure.code == EPERM || failure.code == EBUSY ||
        failure.code == EINVAL)
        return 0;
    *e = failure;
    return -1;
}

int cgroup_view_open(const struct cgroup *cgroup, struct cgroup_view *view, struct err *e)
{
    static const struct {
        const char *name;
        enum controller controller;
    } shown[COUNT(view->groups)] = {{"cpu", CONTROLLER_CPU},
                                    {"cpuacct", CONTROLLER_CPUACCT},
                                    {"memory", CONTROLLER_MEMORY},
                                    {"pids", CONTROLLER_PIDS}};

    for (size_t i = 0; i < COUNT(shown); i++) {
        const char *path = cgroup->dirs[shown[i].controller];
        auto_fd mount = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        struct stat status;

        if (mount < 0 || fstat(mount, &status) < 0 || mount_restrict(mount, READ_ONLY, -1) < 0) {
            mount_fail("cgroup", e);
            return err_wrap(e, "show %s", path);
        }

        const char *same_as = find_hierarchy(view, i, status.st_dev);
        view->groups[i] = (struct cgroup_mount){shown[i].name, status.st_dev,
                                                same_as ? -1 : fd_take(&mount), same_as};
    }
    return open_cpuset(view, e);
}

int cgroup_view_attach(const struct cgroup_view *view, struct err *e)
{
    auto_fd points = io_ensure_dir(AT_FDCWD, POINTS, 0755);

    if (points < 0 || (view->cpuset >= 0 && mkdirat(points, "cpuset", 0755) < 0))
        return err_sys(e, "make the cgroups' mount points");
    if (jail_cover(POINTS, CGROUP_ROOT, MOUNT_INERT, e) < 0)
        return -1;

    auto_fd root = open(CGROUP_ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return err_sys(e, "open " CGROUP_ROOT);
    for (size_t i = 0; i < COUNT(view->groups); i++) {
        const struct cgroup_mount *group = &view->groups[i];

        if (group->same_as ? symlinkat(group->same_as, points, group->name) < 0
                           : mkdirat(points, group->name, 0755) < 0 ||
                                 mount_attach(group->mount, root, group->name) < 0)
            return err_sys(e, "mount " CGROUP_ROOT "/%s", group->name);
    }
    if (view->cpuset < 0)
        return 0;
    /* The sandbox has no group of its own there, so an empty directory hides all of it. */
    if (mount_attach(view->cpuset, root, "cpuset") < 0)
        return err_sys(e, "mount " CGROUP_ROOT "/cpuset");
    return jail_cover(CPUSET, CGROUP_ROOT "/cpuset", MOUNT_INERT, e);
}
