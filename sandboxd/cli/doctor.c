/* `sandboxd doctor`: is this host fit, and how to mend it. It creates no state directory. */
#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/units.h"
#include "cli.h"
#include "sandbox/sandbox.h"
#include "settings/settings.h"
#include "state/cgroup_home.h"
#include "state/disk_pool.h"
#include "state/disk_tools.h"
#include "state/programs.h"
#include "state/state.h"
#include "verify.h"

#define LEAST_FREE_SPACE GiB

static const struct usage usage = {
    .command = "doctor",
    .help =
        "Usage: sandboxd doctor [FLAGS]\n"
        "\n"
        "Checks the kernel, the state directory, the settings and the policies, and starts a\n"
        "trial sandbox. A check that fails says how to mend it, and the exit status is then 1.\n"
        "\n"
        "  --verify                 also try each promise of isolation, and each limit, from\n"
        "                           inside a sandbox\n"
        "  --policy NAME|FILE       the trial sandbox's (default: default)\n"
        "  --json                   an array of objects\n"
        "\n"
        "Examples:\n"
        "  sudo sandboxd doctor\n"
        "  sudo sandboxd doctor --verify --policy strict\n",
    .options = (const struct option[]){{"verify", no_argument, NULL, 'v'},
                                       {"policy", required_argument, NULL, 'p'},
                                       {"json", no_argument, NULL, 'j'},
                                       {0}},
};

/* A check says what it found in `found`, or fails with the remedy. */
typedef int check_fn(struct buf *found, struct err *e);

static int check_root(struct buf *found, struct err *e)
{
    buf_add_text(found, "running as root");
    return cli_need_root("doctor", e);
}

static int check_kernel(struct buf *found, struct err *e)
{
    struct utsname host;

    if (uname(&host) < 0)
        return err_sys(e, "uname");
    if (strverscmp(host.release, "5.19") < 0)
        return err_set(e, ENOSYS, "Linux %s is too old; boot 5.19 or newer", host.release);
    buf_printf(found, "Linux %s", host.release);
    return 0;
}

static int check_cgroups(struct buf *found, struct err *e)
{
    if (cgroup_home_claim(e) < 0)
        return -1;
    for (enum controller i = 0; i < CONTROLLER_IO; i++) {
        auto_free char *home = cgroup_home(i, e);

        if (!home)
            return -1;
    }
    buf_printf(found, "v%d, with the cpu, memory and pids controllers", cgroup_is_unified() + 1);
    return 0;
}

static int check_user_namespaces(struct buf *found, struct err *e)
{
    int status;

    signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork();
    if (pid == 0)
        _exit(unshare(CLONE_NEWUSER) < 0 ? errno : 0);
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return err_sys(e, "cannot start a process");
    if (status != 0) {
        errno = WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
        (void)err_sys(e, "cannot create one");
        return err_remedy(e, "the kernel needs them, with room in the sysctl "
                             "user.max_user_namespaces, and no container may forbid them");
    }
    buf_add_text(found, "available");
    return 0;
}

/* Unlike a look at /proc/filesystems, this loads the module. */
static int check_overlayfs(struct buf *found, struct err *e)
{
    auto_fd context = fsopen("overlay", FSOPEN_CLOEXEC);

    if (context < 0) {
        (void)err_sys(e, "cannot use it");
        return err_remedy(e, "try `modprobe overlay`, as real root outside any container");
    }
    buf_add_text(found, "available");
    return 0;
}

static int check_loop_devices(struct buf *found, struct err *e)
{
    auto_fd control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);

    if (control < 0) {
        (void)err_sys(e, "cannot open /dev/loop-control");
        return err_remedy(e, "try `modprobe loop`, with /dev on devtmpfs");
    }
    buf_add_text(found, "available");
    return 0;
}

static int check_mkfs(struct buf *found, struct err *e)
{
    if (access(MKFS_EXT4, X_OK) < 0) {
        (void)err_sys(e, "cannot run " MKFS_EXT4);
        return err_remedy(e, "install e2fsprogs");
    }
    buf_add_text(found, MKFS_EXT4);
    return 0;
}

static int check_state(struct buf *found, struct err *e)
{
    auto_fd state = state_open(false, e);
    auto_free char *path = mem_strdup(state_path());
    struct statvfs space;

    if (state < 0 && e->code != ENOENT)
        return -1;
    if (statvfs(path, &space) < 0 && statvfs(dirname(path), &space) < 0) {
        (void)err_sys(e, "%s cannot be made", state_path());
        return err_remedy(e, "make its parent, or set SANDBOXD_STATE to another place");
    }

    uint64_t room = (uint64_t)space.f_bavail * space.f_frsize;
    buf_printf(found, "%s%s has %s free", state_path(), state < 0 ? ", not set up yet," : "",
               size_format_roughly(room).text);
    if (room < LEAST_FREE_SPACE)
        return err_set(e, ENOSPC, "%s; free at least %s, or set SANDBOXD_STATE to another place",
                       buf_text(found), size_format(LEAST_FREE_SPACE).text);
    return 0;
}

static int check_clones(struct buf *found, struct err *e)
{
    auto_free char *path = mem_strdup(state_path());
    auto_fd dir = open(access(path, F_OK) == 0 ? path : dirname(path), O_RDONLY | O_CLOEXEC);

    if (faccessat(dir, DISK_POOL_FILE, F_OK, 0) == 0)
        buf_add_text(found, "reflinks in the disk pool");
    else if (dir_has_reflinks(dir))
        buf_add_text(found, "reflinks in the state directory");
    else if (disk_pool_check_host(dir, e) == 0)
        buf_add_text(found, "reflinks in a disk pool, which the daemon makes as it starts");
    else
        buf_printf(found, "whole copies, which are slow, for want of a disk pool: %s", e->text);
    return 0;
}

static int check_settings(struct buf *found, struct err *e)
{
    struct settings *settings = settings_load(config_path(), &(struct settings_flags){0}, e);

    if (!settings)
        return -1;
    buf_printf(found, "%zu environment%s, at most %u sandboxes", settings->environment_count,
               settings->environment_count == 1 ? "" : "s", settings->max_sandboxes);
    settings_free(settings);
    return 0;
}

static const struct {
    const char *name;
    check_fn *run;
    bool needs_root;
} host_checks[] = {
    {"root", check_root, false},          {"kernel", check_kernel, false},
    {"cgroups", check_cgroups, true},     {"user namespaces", check_user_namespaces, true},
    {"overlayfs", check_overlayfs, true}, {"loop devices", check_loop_devices, true},
    {"mkfs.ext4", check_mkfs, false},     {"state directory", check_state, true},
    {"snapshots", check_clones, true},    {"settings", check_settings, true},
};

static void check_host(struct findings *findings)
{
    for (size_t i = 0; i < COUNT(host_checks); i++) {
        auto_buf struct buf found = {0};
        struct err e = {0};

        if (host_checks[i].needs_root && geteuid() != 0) {
            findings_add(findings, host_checks[i].name, "skipped", "needs root");
            continue;
        }
        bool passed = host_checks[i].run(&found, &e) == 0;
        findings_add_result(findings, host_checks[i].name, passed, buf_text(&found), &e);
    }
}

static void check_policies(struct findings *findings)
{
    auto_strings struct strings names = {0};
    struct err e = {0};

    if (policy_names(config_path(), &names, &e) < 0)
        findings_add_result(findings, "policies", false, NULL, &e);
    for (size_t i = 0; i < names.count; i++) {
        auto_free char *check = mem_printf("policy %s", names.items[i]);
        auto_free char *file = NULL;
        struct policy *policy = policy_find_file(config_path(), names.items[i], &file, &e) == 0
                                    ? policy_load(config_path(), names.items[i], &e)
                                    : NULL;

        findings_add_result(findings, check, policy != NULL, file ? file : "built-in", &e);
        policy_free(policy);
    }
}

static int find_image(int state, const char *name, struct err *e)
{
    struct image image = {0};

    if (state < 0)
        return image_missing(name, e);

    int result = image_find(state, NULL, name, &image, e);
    image_free(&image);
    return result;
}

/* A failure that has its own line already would only be said again here. */
static void check_sandbox(struct findings *findings, const char *reference, bool verifies)
{
    struct err e = {0};
    struct policy *policy = policy_load(config_path(), reference, &e);
    auto_free char *started = mem_printf("started under the policy %s", reference);

    if (!policy && !findings->failed)
        findings_add_result(findings, "policy", false, NULL, &e);

    auto_fd state = policy ? state_open(false, &e) : -1;
    if (policy && geteuid() == 0 && (state >= 0 || e.code == ENOENT))
        findings_add_result(findings, "image", find_image(state, policy->image, &e) == 0,
                            policy->image, &e);
    else
        findings_add(findings, "image", "skipped",
                     "needs root, the state directory and the policy");

    if (findings->failed)
        findings_add(findings, "trial sandbox", "skipped", "needs the checks above to pass");
    else
        findings_add_result(findings, "trial sandbox",
                            policy && sandbox_try(state, policy, &e) == 0, started, &e);
    if (verifies && findings->failed)
        findings_add(findings, "promises", "skipped", "need a trial sandbox");
    else if (verifies)
        verify(policy, findings);
    policy_free(policy);
}

int command_doctor(int argc, char **argv)
{
    auto_json cJSON *lines = cJSON_CreateArray();
    struct findings findings = {.lines = lines};

    cli_parse(argc, argv, 0, 0, &usage);
    check_host(&findings);
    check_policies(&findings);
    check_sandbox(&findings, cli_flag('p') ?: "default", cli_flag('v'));
    findings_print(&findings, cli_flag('j'));
    return findings.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
