/*
 * A warm sandbox lives only as long as its worker's socket is open, so it needs no other directory,
 * and goes with whoever has that socket: the control plane, or a `sandboxd run` that borrowed it.
 */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "spawn.h"
#include "state/programs.h"

struct warm {
    const struct launcher_request *built;
    struct sandbox_dir sandbox;
    struct memory_views views;
    struct launcher_reply reply; /* to the claim, made ready with its handles while nobody waits */
    struct io_fds handles;
    int process;
    int unclaimed; /* a shared lock on STATE_WARM, which a daemon that is stopping waits for */
};

/* The worker returns to the host's mount namespace: a copy of it would keep every disk busy. */
static int build(const struct task *task, struct warm *warm, struct err *e)
{
    auto_fd host = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);

    warm->unclaimed = openat(warm->sandbox.home, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (host < 0 || warm->unclaimed < 0 || flock(warm->unclaimed, LOCK_SH) < 0)
        return err_sys(e, "prepare a warm sandbox");
    if (task_make_disk(task, &warm->sandbox, e) < 0 ||
        spawn_sandbox(task, &warm->sandbox, true, &warm->process, &warm->views, e) < 0)
        return -1;
    if (setns(host, CLONE_NEWNS) < 0)
        return err_sys(e, "return to the host's mount namespace");
    return sandbox_dir_attach(&warm->sandbox, &warm->reply, &warm->handles, e);
}

static int claim(const struct task *task, struct warm *warm, struct err *e)
{
    const struct launcher_request *wanted = task->request, *built = warm->built;
    struct sandbox_dir *sandbox = &warm->sandbox;
    bool same_memory = wanted->memory == built->memory;
    struct run_note note;

    if (!launcher_builds_alike(built, wanted))
        return err_set(e, EINVAL, "the warm sandbox was built for another policy");
    if (!(same_memory && wanted->millicores == built->millicores && wanted->pids == built->pids) &&
        (sandbox_dir_read_note(sandbox, &note, e) <= 0 || spawn_limit(task, &note, e) < 0))
        return -1;
    if (!(same_memory && wanted->shm == built->shm) && memory_fit(&warm->views, wanted, e) < 0)
        return -1;
    if (wanted->verb == LAUNCHER_KEEP && renameat2(sandbox->home, sandbox->id, task->launcher->home,
                                                   sandbox->id, RENAME_NOREPLACE) < 0)
        return err_sys(e, "keep the warm sandbox");
    fd_drop(&warm->unclaimed);
    return 0;
}

/* True if the sandbox has been kept. */
static bool serve(const struct launcher *launcher, struct warm *warm, int socket)
{
    static struct launcher_request request;
    struct pollfd events[] = {{socket, POLLIN, 0}, {warm->process, POLLIN, 0}};
    struct task task = {.launcher = launcher, .request = &request};

    if (TEMP_FAILURE_RETRY(poll(events, COUNT(events), -1)) < 0 || events[1].revents)
        return false;
    while (request_next(socket, &request, &task.fds)) {
        bool claims = request.verb == LAUNCHER_CREATE || request.verb == LAUNCHER_KEEP;
        struct err e = {0};

        if (strcmp(request.id, warm->sandbox.id) != 0 || claims != (warm->unclaimed >= 0) ||
            (!claims && (request.verb < LAUNCHER_ATTACH || request.verb > LAUNCHER_LIMIT)))
            err_set(&e, EBADMSG, "a warm sandbox is claimed first, and once");
        if (e.code || (claims && claim(&task, warm, &e) < 0)) {
            task_reply(task.fds.items[0], &e);
            return false;
        }

        if (claims) {
            io_send(task.fds.items[0], &warm->reply, sizeof warm->reply, &warm->handles);
            io_fds_close(&warm->handles);
        } else {
            task_answer(&task, &warm->sandbox);
        }
        io_fds_close(&task.fds);
        if (request.verb == LAUNCHER_KEEP)
            return true;
    }
    return false;
}

int warm_serve(const struct task *task, struct err *e)
{
    const struct launcher *launcher = task->launcher;
    const char *id = task->request->id;
    struct warm warm = {.built = task->request, .reply.copies_disks = task_copies_disks(task)};
    int pair[2];

    if (faccessat(launcher->home, id, F_OK, 0) == 0)
        return err_set(e, EEXIST, "a sandbox has the id %s", id);
    prctl(PR_SET_NAME, PROGRAM_WARM);
    scratch_clear(launcher->warm, false, launcher->layers);
    if (sandbox_dir_open(&warm.sandbox, launcher->warm, id, SANDBOX_DIR_CREATE, e) < 0)
        return -1;

    int result = build(task, &warm, e);
    if (result == 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        result = err_sys(e, "socketpair");
    if (result == 0) {
        /* A borrowed one outlasts the daemon, and must not hold its log open. */
        signal(SIGTERM, SIG_IGN);
        dup2(STDIN_FILENO, STDERR_FILENO);
        io_send(task->fds.items[0], &warm.reply, sizeof warm.reply, &(struct io_fds){{pair[1]}, 1});
        close(pair[1]);
        if (serve(launcher, &warm, pair[0])) {
            sandbox_dir_close(&warm.sandbox);
            return fsync(launcher->home);
        }
    }
    sandbox_dir_close(&warm.sandbox);
    sandbox_dir_clear(launcher->warm, id, SANDBOX_DIR_EXISTING, launcher->layers, &(struct err){0});
    return result;
}
