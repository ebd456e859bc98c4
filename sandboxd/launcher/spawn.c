/* The worker's side of a start. */
#include "spawn.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "state/mounting.h"
#include "state/programs.h"
#include "state/state.h"

#define RUNNER_NICE (-15)

struct launch {
    const struct task *task;
    const struct sandbox_dir *sandbox;
    bool new_disk;
    struct run_note note;
    struct loop disk;
    struct identity identity;
    struct memory_views views;
    struct jail jail;
    int channel; /* to the child */
    int process;
};

static int check_permits(struct launch *launch, struct err *e)
{
    return request_permit(launch->task, launch->sandbox->dir, e);
}

static int make_cgroup(struct launch *launch, struct err *e)
{
    struct cgroup *cgroup = &launch->note.cgroup;

    if (cgroup_plan(cgroup, launch->sandbox->id, e) < 0 ||
        sandbox_dir_note_run(launch->sandbox, &launch->note, e) < 0 || cgroup_create(cgroup, e) < 0)
        return -1;
    launch->jail.cgroup = cgroup;
    return cgroup_open_entries(cgroup, &launch->jail.cgroup_entries, e);
}

static int get_filter(struct launch *launch, struct err *e)
{
    const struct task *task = launch->task;

    return filter_get(task->launcher->templates, &task->request->syscalls, &launch->jail.filter, e);
}

static int attach_disk(struct launch *launch, struct err *e)
{
    if (disk_attach(sandbox_dir_disk(launch->sandbox), &launch->disk, e) < 0)
        return -1;
    if (launch->disk.number >= IDS_MAX_RANGES)
        return err_set(e, ERANGE, "all %u id ranges are taken; stop some sandboxes",
                       IDS_MAX_RANGES);
    launch->note.loop = launch->disk.number;
    launch->identity.root = IDS_OF_SANDBOXES + launch->disk.number * IDS_PER_SANDBOX;
    return 0;
}

static int open_program(struct launch *launch, struct err *e)
{
    const struct task *task = launch->task;
    struct jail *jail = &launch->jail;

    if (makes_layer(task)) {
        jail->program_fds =
            (struct io_fds){{task->fds.items[1], task->fds.items[2], task->fds.items[3]}, 3};
        jail->program = sealed_copy(task->launcher->programs, PROGRAM_LAYER, e);
        return jail->program < 0 ? -1 : 0;
    }

    int oom = cgroup_open_handle(&launch->note.cgroup, HANDLE_KILLS);
    int cpu = cgroup_open_handle(&launch->note.cgroup, HANDLE_CPU);
    if (oom < 0 || cpu < 0)
        return err_sys(e, "open the cgroup's counters");
    int tool = task->launcher->private && task->request->needs_layer_tool
                   ? sealed_copy(task->launcher->programs, PROGRAM_LAYER, e)
                   : task->launcher->layer_tool;
    int listener = tool < 0 ? -1 : sandbox_dir_listen(launch->sandbox, e);
    /* The launcher's standard input is /dev/null, open both ways. */
    jail->program_fds =
        (struct io_fds){{STDIN_FILENO, STDIN_FILENO, STDIN_FILENO, listener, oom, tool, cpu}, 7};
    jail->program = task->launcher->runner;
    return listener < 0 ? -1 : 0;
}

/*
 * The worker's mounts stay out of the host's table. The child inherits the IPC namespace, which
 * thus belongs to the host's root: the sandbox cannot raise its limits.
 */
static int leave_host_namespaces(struct launch *launch, struct err *e)
{
    if (fchdir(launch->sandbox->dir) < 0 || unshare(CLONE_NEWNS | CLONE_NEWIPC) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
        err_sys(e, "unshare");
        return err_remedy(e, "sandboxd needs real root, outside any container or chroot");
    }
    return 0;
}

/*
 * If sandboxd is sheltered from the kernel's killer, a sandbox could shelter its processes too: the
 * child inherits the lowest score that it may set. EACCES means that this is above 0 already.
 */
static int give_up_oom_shelter(struct launch *launch, struct err *e)
{
    if (io_set(AT_FDCWD, "/proc/self/oom_score_adj", "0") < 0 && errno != EACCES)
        return err_sys(e, "write oom_score_adj");
    return 0;
}

/*
 * The child is born into a time namespace whose boot is now, so that its uptime, its boot time and
 * the ages of its processes agree. A kernel without CONFIG_TIME_NS leaves it the host's.
 */
static int start_uptime(struct launch *launch, struct err *e)
{
    struct timespec now;

    if (unshare(CLONE_NEWTIME) < 0)
        return errno == EINVAL ? 0 : err_sys(e, "unshare");
    /* The offset's nanoseconds cannot be negative. */
    if (clock_gettime(CLOCK_BOOTTIME, &now) < 0 ||
        io_set(AT_FDCWD, "/proc/self/timens_offsets", "%d %ld %ld", CLOCK_BOOTTIME, -now.tv_sec - 1,
               999999999 - now.tv_nsec) < 0)
        return err_sys(e, "write timens_offsets");
    return 0;
}

/* Left to itself, the scheduler often has the child wait for the worker's core. */
static void keep_apart(pid_t child)
{
    cpu_set_t others;

    if (sched_getaffinity(0, sizeof others, &others) == 0) {
        CPU_CLR((size_t)sched_getcpu(), &others);
        sched_setaffinity(child, sizeof others, &others);
    }
}

static int clone_child(struct launch *launch, struct err *e)
{
    struct clone_args args = {.flags = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_PIDFD,
                              .pidfd = (uintptr_t)&launch->process};
    struct jail *jail = &launch->jail;
    int pair[2];

    if (makes_layer(launch->task))
        args.exit_signal = SIGCHLD;
    else
        args.flags |= CLONE_PARENT;
    if (jail->cgroup->unified) {
        args.flags |= CLONE_INTO_CGROUP;
        args.cgroup = (unsigned)jail->cgroup_entries.items[0];
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return err_sys(e, "socketpair");
    launch->channel = pair[0];
    jail->channel = pair[1];

    /* What a user namespace uses, such as inotify watches, counts against its creator too. */
    if (act_as(launch->identity.root) < 0)
        return err_sys(e, "act as the sandbox's root");
    launch->note.pid = (pid_t)syscall(SYS_clone3, &args, sizeof args);
    if (launch->note.pid == 0) {
        close(launch->channel);
        jail_enter(jail, e);
        io_send(jail->channel, e, sizeof *e, NULL);
        _exit(EXIT_FAILURE);
    }
    fd_drop(&jail->channel);
    if (launch->note.pid < 0) {
        err_sys(e, "clone3");
        return err_remedy(e, "the kernel needs user, PID and mount namespaces, with room in the "
                             "sysctl user.max_user_namespaces");
    }
    if (act_as(0) < 0)
        return err_sys(e, "act as root again");
    keep_apart(launch->note.pid);
    return sandbox_dir_note_run(launch->sandbox, &launch->note, e);
}

static int tell_child(struct launch *launch, const struct io_fds *mounts, struct err *e)
{
    return io_send(launch->channel, "", 1, mounts) < 0 ? err_sys(e, "tell the child") : 0;
}

static int map_ids(struct launch *launch, struct err *e)
{
    char map[64];

    snprintf(map, sizeof map, "0 %u %u", launch->identity.root, IDS_PER_SANDBOX);
    launch->identity.user_namespace = idmap_apply(launch->note.pid, map, map, e);
    return launch->identity.user_namespace < 0 ? -1 : 0;
}

static int hand_over_devices(struct launch *launch, struct err *e)
{
    if (makes_layer(launch->task))
        return tell_child(launch, NULL, e);

    /* A throwaway sandbox never starts again, and what a build writes to /run is the image's. */
    bool with_run = !launch->task->launcher->private;
    if (memory_views_make(&launch->identity, with_run, &launch->views, e) < 0)
        return -1;
    return tell_child(launch, &(struct io_fds){{launch->views.dev}, 1}, e);
}

static int hand_over_mounts(struct launch *launch, struct err *e)
{
    const struct launcher_request *request = launch->task->request;
    /* By path, as a mount can be copied only from the caller's own namespace. */
    auto_fd shares = open("../../" STATE_CONTROL, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_fd folder = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return err_sys(e, "open its directory");

    struct io_fds mounts = {0};
    bool is_empty = launch->new_disk && !*request->seed;
    int result = rootfs_make(launch->task, launch->sandbox, &launch->disk, is_empty,
                             &launch->identity, launch->views.run, &mounts, e);

    if (result == 0 && request->mount_count && fchdir(folder) < 0)
        result = err_sys(e, "leave the stage");
    for (size_t i = 0; result == 0 && i < request->mount_count; i++) {
        const struct launcher_mount *mount = &request->mounts[i];

        mounts.items[mounts.count] =
            mount->is_volume
                ? volume_mount_make(launch->task, mount, &launch->identity, e)
                : host_mount_make(mount, shares, request->mount_owner, &launch->identity, e);
        result = mounts.items[mounts.count++] < 0 ? -1 : 0;
    }
    if (result == 0)
        result = tell_child(launch, &mounts, e);
    io_fds_close(&mounts);
    return result;
}

int spawn_limit(const struct task *task, const struct run_note *note, struct err *e)
{
    if (cgroup_limit(&note->cgroup, task->request, e) < 0)
        return -1;
    return cores_assign(task, note->pid, false, e);
}

/* The runner outranks its own commands, so that it can always end them. */
static int set_limits(struct launch *launch, struct err *e)
{
    const struct launcher_request *request = launch->task->request;
    pid_t pid = launch->note.pid;

    if (cgroup_limit(&launch->note.cgroup, request, e) < 0 ||
        cores_assign(launch->task, pid, true, e) < 0 ||
        (!makes_layer(launch->task) && memory_fit(&launch->views, request, e) < 0))
        return -1;
    if (sched_setscheduler(pid, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){0}) < 0 ||
        setpriority(PRIO_PROCESS, (id_t)pid, makes_layer(launch->task) ? 0 : RUNNER_NICE) < 0)
        return err_sys(e, "set the priority");
    return tell_child(launch, NULL, e);
}

/* A throwaway sandbox's disk need not outlast a power cut, and a layer is saved once it is made. */
static int save_new_disk(struct launch *launch, struct err *e)
{
    bool lasts = !launch->task->launcher->private && !makes_layer(launch->task);

    return launch->new_disk && lasts ? sandbox_dir_sync(launch->sandbox, e) : 0;
}

static const struct step {
    const char *name;
    int (*run)(struct launch *, struct err *);
} steps[] = {
    {"check the permits", check_permits},
    {"get the system call filter", get_filter},
    {"make the cgroup", make_cgroup},
    {"attach the disk", attach_disk}, /* decides the id range */
    {"open the program", open_program},
    {"leave the host's namespaces", leave_host_namespaces},
    {"reset the out-of-memory score", give_up_oom_shelter},
    {"start the uptime", start_uptime},
    {"create the namespaces", clone_child},
    {"map the ids", map_ids},
    {"make /dev", hand_over_devices},
    {"build the mounts", hand_over_mounts},
    {"set the limits", set_limits},       /* the child waits for this before its exec */
    {"keep the new disk", save_new_disk}, /* last, so that the child works meanwhile */
};

/* The channel closes at the exec, unless the child first says what stopped it. */
static int read_child_failure(int channel, int flags, struct err *e)
{
    struct err failure;
    ssize_t got = recv(channel, &failure, sizeof failure, flags);

    /* A child that left messages unread resets the channel, which is reported first, and once. */
    if (got < 0 && errno == ECONNRESET)
        got = recv(channel, &failure, sizeof failure, flags);
    if (got != sizeof failure)
        return 0;
    failure.text[sizeof failure.text - 1] = '\0';
    *e = failure;
    return -1;
}

int spawn_sandbox(const struct task *task, const struct sandbox_dir *sandbox, bool new_disk,
                  int *process, struct memory_views *views, struct err *e)
{
    struct launch launch = {.task = task,
                            .sandbox = sandbox,
                            .new_disk = new_disk,
                            .disk.device = -1,
                            .views.run = -1,
                            .jail.task = task,
                            .channel = -1,
                            .process = -1};
    int result = 0;

    for (size_t i = 0; i < COUNT(steps) && result == 0; i++)
        if (steps[i].run(&launch, e) < 0)
            result = err_wrap(e, "%s", steps[i].name);
    /* If the child failed, its reason is the real one. */
    if (launch.process >= 0 && read_child_failure(launch.channel, result ? MSG_DONTWAIT : 0, e) < 0)
        result = -1;
    if (result < 0 && launch.process >= 0)
        pidfd_send_signal(launch.process, SIGKILL, NULL, 0);
    if (result == 0 && process)
        *process = fd_take(&launch.process);
    if (result == 0 && views)
        *views = launch.views;
    /* Whoever cleans up next waits until the loop device is closed. */
    fd_drop(&launch.disk.device);
    fd_drop(&launch.channel);
    fd_drop(&launch.process);
    return result;
}
