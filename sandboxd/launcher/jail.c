/* The child's side of a start. It runs none of the image's code, and loads none of its files. */
#include <grp.h>
#include <linux/keyctl.h>
#include <sched.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "protocol/layer_tool.h"
#include "spawn.h"
#include "state/programs.h"

#define MAX_OPEN_FILES 65536

/* Docker's default set, less NET_RAW and MKNOD. */
static const cap_value_t kept_capabilities[] = {
    CAP_AUDIT_WRITE,      CAP_CHOWN,   CAP_DAC_OVERRIDE, CAP_FOWNER,  CAP_FSETID, CAP_KILL,
    CAP_NET_BIND_SERVICE, CAP_SETFCAP, CAP_SETGID,       CAP_SETPCAP, CAP_SETUID, CAP_SYS_CHROOT,
};

static int join_cgroup(struct jail *jail, struct err *e)
{
    for (size_t i = 0; !jail->cgroup->unified && i < jail->cgroup_entries.count; i++)
        if (write(jail->cgroup_entries.items[i], "0", 1) < 0)
            return err_sys(e, "write to tasks");
    return 0;
}

static int create_namespaces(struct jail *jail, struct err *e)
{
    if (unshare(CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0) {
        err_sys(e, "unshare");
        return err_remedy(e, "the kernel needs network, UTS and cgroup namespaces");
    }
    if (sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) < 0 ||
        setdomainname("(none)", 6) < 0)
        return err_sys(e, "set the host name");
    return network_raise_loopback(e);
}

static int await_worker(struct jail *jail, struct err *e)
{
    struct io_fds *mounts = jail->messages++ ? &jail->mounts : &jail->dev;
    char byte;

    if (io_receive(jail->channel, &byte, 1, mounts) != 1)
        return err_set(e, EPIPE, "the launcher has gone");
    return 0;
}

static int become_sandbox_root(struct jail *jail, struct err *e)
{
    if (setgroups(0, NULL) < 0 || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return err_sys(e, "set the ids");
    /* A change of ids resets both of these. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 ||
        (jail->task->launcher->private && prctl(PR_SET_PDEATHSIG, SIGKILL) < 0))
        return err_sys(e, "prctl");
    return 0;
}

static int leave_session(struct jail *jail, struct err *e)
{
    umask(022);
    signal(SIGXFSZ, SIG_DFL);
    if (setsid() < 0)
        return err_sys(e, "setsid");
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS)
        return err_sys(e, "leave the host's keyring");
    return 0;
}

/* Whatever sandboxd itself may do, no sandbox gets a priority: a real-time one has no CPU limit. */
static int set_process_limits(struct jail *jail, struct err *e)
{
    const struct rlimit none = {0};
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return err_sys(e, "getrlimit");
    files.rlim_cur = files.rlim_max = MIN(files.rlim_max, MAX_OPEN_FILES);
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 || setrlimit(RLIMIT_CORE, &none) < 0 ||
        setrlimit(RLIMIT_RTPRIO, &none) < 0 || setrlimit(RLIMIT_NICE, &none) < 0)
        return err_sys(e, "setrlimit");
    return 0;
}

static int install_descriptors(struct jail *jail, struct err *e)
{
    if (io_fds_install(&jail->program_fds, (int *[]){&jail->program, &jail->channel}, 2) < 0)
        return err_sys(e, "dup");
    return 0;
}

static int load_argument_filter(struct jail *jail, struct err *e)
{
    return filter_load(&jail->filter.arguments, e);
}

static int load_call_filter(struct jail *jail, struct err *e)
{
    return filter_load(&jail->filter.calls, e);
}

/* What it has now, it keeps until the exec. */
static int bound_capabilities(struct jail *jail, struct err *e)
{
    for (cap_value_t capability = 0; capability < cap_max_bits(); capability++) {
        bool is_kept = false;

        for (size_t i = 0; i < COUNT(kept_capabilities); i++)
            is_kept |= kept_capabilities[i] == capability;
        if (!is_kept && cap_drop_bound(capability) < 0)
            return err_sys(e, "drop a capability");
    }
    if (cap_reset_ambient() < 0 ||
        (!jail->task->request->sudo && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0))
        return err_sys(e, "prctl");
    return 0;
}

static int drop_capabilities(struct jail *jail, struct err *e)
{
    cap_t kept = cap_init();
    int result = 0;

    if (cap_set_flag(kept, CAP_PERMITTED, COUNT(kept_capabilities), kept_capabilities, CAP_SET) <
            0 ||
        cap_fill(kept, CAP_EFFECTIVE, CAP_PERMITTED) < 0 || cap_set_proc(kept) < 0)
        result = err_sys(e, "set the capabilities");
    cap_free(kept);
    return result;
}

static int execute(struct jail *jail, struct err *e)
{
    char *layer[] = {PROGRAM_LAYER, (char *)jail->task->request->tool, NULL};
    char *runner[] = {PROGRAM_RUNNER, NULL}, *no_variables = NULL;

    fexecve(jail->program, makes_layer(jail->task) ? layer : runner, &no_variables);
    return err_sys(e, "exec");
}

/* Security rests on this order. Steps that need no root filesystem come before it arrives. */
static const struct step {
    const char *name;
    int (*run)(struct jail *, struct err *);
} steps[] = {
    {"join the cgroup", join_cgroup},             /* first, so that all below is charged to it */
    {"create the namespaces", create_namespaces}, /* the cgroup just joined becomes their root */
    {"await the id maps", await_worker},
    {"become the sandbox's root", become_sandbox_root},
    {"mount the kernel's filesystems", jail_make_kernel_mounts}, /* while the host's are in view */
    {"leave the host's root", jail_enter_empty_root}, /* no path of the image's can lead there */
    {"attach the kernel's filesystems", jail_furnish},
    {"leave the host's session", leave_session},
    {"set the process limits", set_process_limits},
    {"bound the capabilities", bound_capabilities},
    {"load the system call filter", load_argument_filter},
    {"await the mounts", await_worker},
    {"attach the mounts", jail_enter_root},
    {"await the limits", await_worker},
    {"seal the descriptors", install_descriptors},
    {"load the system call filter", load_call_filter}, /* with CAP_SYS_ADMIN, so sudo can work */
    {"drop capabilities", drop_capabilities},
    {"start the program", execute},
};

int jail_enter(struct jail *jail, struct err *e)
{
    for (size_t i = 0; i < COUNT(steps); i++)
        if (steps[i].run(jail, e) < 0)
            return err_wrap(e, "%s", steps[i].name);
    return -1;
}
