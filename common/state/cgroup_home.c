#include "state/cgroup_home.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/io.h"

#define LEAF "sandboxd.host"
#define HOLD_REMEDY CGROUP_SIBLING " must name a unit in the same slice that runs `sandboxd hold`"
#define IN_SCOPE "SANDBOXD_IN_SCOPE"

bool cgroup_is_unified(void)
{
    struct statfs filesystem;

    return statfs(CGROUP_ROOT, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

static bool lists(const char *list, const char *separators, const char *word)
{
    auto_free char *copy = mem_strdup(list);

    for (char *rest = copy, *item; (item = strsep(&rest, separators));)
        if (strcmp(item, word) == 0)
            return true;
    return false;
}

static const char *sibling(void)
{
    return variable_get(CGROUP_SIBLING);
}

char *const *cgroup_home_variables(void)
{
    static char *variables[2];

    if (sibling() && !*variables)
        *variables = mem_printf(CGROUP_SIBLING "=%s", sibling());
    return variables;
}

void cgroup_home_hand_down(struct strings *variables)
{
    if (*cgroup_home_variables())
        strings_add(variables, *cgroup_home_variables());
    strings_add(variables, IN_SCOPE "=0");
}

/* The caller's group in the hierarchy of a v1 controller or, with "", in that of v2. */
static char *own_group(const char *controller, struct err *e)
{
    static struct buf text;

    if (!text.size && io_read_file(AT_FDCWD, "/proc/self/cgroup", 64 * KiB, &text) < 0) {
        err_sys(e, "cannot read /proc/self/cgroup");
        return NULL;
    }

    auto_free char *lines = mem_strdup(text.data);
    for (char *rest = lines, *path; (path = strsep(&rest, "\n"));) {
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (!path || !lists(controllers, ",", controller))
            continue;

        char *last = strrchr(path, '/');
        /* systemd runs a unit's ExecStop in the second. */
        if (last && (strcmp(last, "/" LEAF) == 0 || strcmp(last, "/.control") == 0 || !last[1]))
            *last = '\0';
        /* In a v1 hierarchy that systemd does not manage, every unit is in the root. */
        last = sibling() ? strrchr(path, '/') : NULL;
        if (last)
            last[1] = '\0';
        return mem_printf(CGROUP_ROOT "%s%s%s%s", *controller ? "/" : "", controller, path,
                          last ? sibling() : "");
    }
    err_set(e, ENOENT,
            "the %s cgroup controller is not mounted under " CGROUP_ROOT
            "; enable it in the kernel and mount it, or boot with cgroup v2",
            *controller ? controller : "unified");
    return NULL;
}

char *cgroup_home(enum controller controller, struct err *e)
{
    static const char *const v1_names[CONTROLLER_COUNT] = {"cpu",  "cpuacct", "memory",
                                                           "pids", "freezer", "blkio"};
    char *path = own_group(cgroup_is_unified() ? "" : v1_names[controller], e);

    if (!path || access(path, W_OK) == 0)
        return path;
    (void)err_sys(e, "cannot use the cgroup %s", path);
    (void)err_remedy(e, sibling() ? HOLD_REMEDY
                                  : "cgroups must be mounted, writable, under " CGROUP_ROOT);
    free(path);
    return NULL;
}

static bool has_controllers(int home, const char *file)
{
    auto_buf struct buf text = {0};

    return io_read_file(home, file, 4 * KiB, &text) == 0 && lists(text.data, " \n", "cpu") &&
           lists(text.data, " \n", "memory") && lists(text.data, " \n", "pids");
}

static bool is_alone(int home)
{
    auto_buf struct buf members = {0};
    char self[32];

    snprintf(self, sizeof self, "%d\n", getpid());
    return io_read_file(home, "cgroup.procs", sizeof self, &members) == 0 &&
           strcmp(members.data, self) == 0;
}

/* In any other group, systemd turns the controllers off again, and with them every limit. */
static bool is_delegated(int home)
{
    return getenv(IN_SCOPE) || fgetxattr(home, "trusted.delegate", NULL, 0) > 0 ||
           fgetxattr(home, "user.delegate", NULL, 0) > 0;
}

static int restart_in_scope(struct err *e)
{
    static const char *const prefix[] = {"systemd-run",
                                         "--scope",
                                         "--quiet",
                                         "--collect",
                                         "--slice-inherit",
                                         "--property=Delegate=yes",
                                         "--description=sandboxd",
                                         "--"};
    auto_free char *self = realpath("/proc/self/exe", NULL);
    auto_strings struct strings argv = {0};
    auto_buf struct buf words = {0};

    if (!self || io_read_file(AT_FDCWD, "/proc/self/cmdline", 64 * MiB, &words) < 0)
        return err_sys(e, "cannot read this command's own arguments");
    strings_add_array(&argv, prefix, COUNT(prefix));
    strings_add(&argv, self);
    /* They go through the environment, since some releases of systemd-run expand $ in arguments. */
    size_t count = 0;
    for (size_t at = strlen(words.data) + 1; at < words.size; at += strlen(words.data + at) + 1) {
        auto_free char *name = mem_printf(IN_SCOPE "_%zu", ++count);

        setenv(name, words.data + at, 1);
    }
    auto_free char *total = mem_printf("%zu", count);
    setenv(IN_SCOPE, total, 1);
    execvp(argv.items[0], argv.items);
    (void)err_sys(e, "cannot run systemd-run to get a cgroup for sandboxes");
    return err_remedy(e, "put it on PATH, or start sandboxd from a unit with Delegate=yes");
}

int cgroup_home_claim(struct err *e)
{
    /* A later call may come from a running daemon, which must not start over. */
    static bool was_called;

    if (!cgroup_is_unified())
        return 0;

    auto_free char *path = cgroup_home(CONTROLLER_CPU, e);
    if (!path)
        return -1;
    auto_fd home = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (home < 0)
        return err_sys(e, "cannot open the cgroup %s", path);
    if (sibling())
        return has_controllers(home, "cgroup.subtree_control")
                   ? 0
                   : err_set(e, ENOTSUP, "the cgroup %s cannot hold sandboxes; " HOLD_REMEDY, path);

    bool may_restart = !was_called && access("/run/systemd/system", F_OK) == 0;
    was_called = true;
    if (may_restart && !is_delegated(home))
        return restart_in_scope(e);
    if (has_controllers(home, "cgroup.subtree_control"))
        return 0;

    /* The root group, which alone has no type, is exempt from the rule. */
    bool is_root = faccessat(home, "cgroup.type", F_OK, 0) < 0;
    bool equipped = has_controllers(home, "cgroup.controllers");
    bool usable = equipped && (is_root || is_alone(home));

    if (!usable && may_restart && !getenv(IN_SCOPE))
        return restart_in_scope(e);
    if (!equipped)
        return err_set(e, ENOTSUP,
                       "the cgroup %s lacks the cpu, memory or pids controller; enable all three "
                       "in the kernel and in its parent's cgroup.subtree_control",
                       path);
    if (!usable)
        return err_set(e, EBUSY,
                       "the cgroup %s holds other processes, so it cannot have limits beneath it; "
                       "start sandboxd in a cgroup of its own",
                       path);
    if (!is_root && ((mkdirat(home, LEAF, 0755) < 0 && errno != EEXIST) ||
                     io_set(home, LEAF "/cgroup.procs", "0") < 0))
        return err_sys(e, "cannot move into %s/" LEAF, path);
    if (io_set(home, "cgroup.subtree_control", "+cpu +memory +pids") < 0)
        return err_sys(e, "cannot enable the controllers of %s", path);
    /* Sharing I/O fairly is the one thing that is done only where the host can. */
    io_set(home, "cgroup.subtree_control", "+io");
    return 0;
}

void cgroup_home_restore_arguments(int *argc, char ***argv)
{
    const char *total = getenv(IN_SCOPE);
    static struct strings words;

    if (!total || *argc != 1)
        return;
    strings_add(&words, (*argv)[0]);
    for (size_t i = 1, count = strtoul(total, NULL, 10); i <= count; i++) {
        auto_free char *name = mem_printf(IN_SCOPE "_%zu", i);
        const char *word = getenv(name);

        if (!word)
            return;
        strings_add(&words, word);
    }
    *argc = (int)words.count;
    *argv = words.items;
}
