/* The launcher's main process: takes requests, checks them, and forks a worker for each. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "launcher.h"
#include "state/disk_pool.h"
#include "state/permits.h"
#include "state/programs.h"
#include "state/state.h"

static pid_t start_worker(struct task *task, struct err *e)
{
    pid_t launcher = getpid(), pid = fork();
    if (pid != 0)
        return pid < 0 ? err_sys(e, "the launcher cannot fork") : pid;
    close(LAUNCHER_FD_REQUESTS);
    signal(SIGCHLD, SIG_DFL);
    if (task->launcher->private && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != launcher))
        _exit(EXIT_FAILURE);
    task_run(task);
    _exit(EXIT_SUCCESS);
}

/* The shared launcher must stay free, and keep no layer from going, so a child mounts them. */
static void premount_beside(pid_t worker, struct task *task)
{
    auto_fd process = pidfd_open(worker, 0);

    if (process < 0 || fork() != 0)
        return;
    close(LAUNCHER_FD_REQUESTS);
    io_fds_close(&task->fds);
    rootfs_premount(task->launcher->layers, task->request, &(struct io_fds){0});
    poll(&(struct pollfd){process, POLLIN, 0}, 1, -1);
    _exit(EXIT_SUCCESS);
}

/* It is tried again at each request, since a full disk may be all that keeps it shut. */
static int open_pool(const struct launcher *launcher, struct err *e)
{
    return launcher->private ? 0 : disk_pool_open(LAUNCHER_FD_STATE, e);
}

/* If setting up failed, `broken` says why, and is the answer to every request. */
static void serve(struct launcher *launcher, const struct err *broken)
{
    static struct launcher_request request;
    struct io_fds premounted = {0};
    struct task task = {.launcher = launcher, .request = &request};

    for (bool first = true; request_next(LAUNCHER_FD_REQUESTS, &request, &task.fds);
         first = false) {
        struct err e = *broken;
        pid_t worker;

        if (first && launcher->private)
            permits_add_needed(&launcher->permits, &request);
        if (e.code || open_pool(launcher, &e) < 0 || (worker = start_worker(&task, &e)) < 0)
            task_reply(task.fds.items[0], &e);
        else if (launcher->private &&
                 (request.verb == LAUNCHER_CREATE || request.verb == LAUNCHER_MAKE_LAYER))
            rootfs_premount(launcher->layers, &request, &premounted);
        else if (request.verb == LAUNCHER_CREATE && request.layer_count > 1)
            premount_beside(worker, &task);
        io_fds_close(&task.fds);
    }
    io_fds_close(&premounted);
    buf_free(&launcher->permits);
}

static int set_up(struct launcher *launcher, int *scratch, struct err *e)
{
    launcher->programs = LAUNCHER_FD_PROGRAMS;
    launcher->runner = sealed_copy(launcher->programs, PROGRAM_RUNNER, e);
    launcher->layer_tool =
        launcher->private ? STDIN_FILENO : sealed_copy(launcher->programs, PROGRAM_LAYER, e);
    if (launcher->runner < 0 || launcher->layer_tool < 0)
        return -1;
    launcher->layers = io_ensure_dir(LAUNCHER_FD_STATE, STATE_LAYERS, 0700);
    launcher->templates = io_ensure_dir(LAUNCHER_FD_STATE, STATE_TEMPLATES, 0700);
    *scratch = io_ensure_dir(LAUNCHER_FD_STATE, STATE_SCRATCH, 0700);
    launcher->warm = io_ensure_dir(LAUNCHER_FD_STATE, STATE_WARM, 0700);
    if (launcher->layers < 0 || launcher->templates < 0 || *scratch < 0 || launcher->warm < 0)
        return err_sys(e, "open the state directory");
    launcher->home = launcher->private ? scratch_claim(*scratch, e)
                                       : io_ensure_dir(LAUNCHER_FD_STATE, STATE_SANDBOXES, 0700);
    if (launcher->home < 0)
        return launcher->private ? -1 : err_sys(e, "open the state directory");
    return 0;
}

int main(int argc, char **argv)
{
    struct launcher launcher = {.private = argc > 1 && strcmp(argv[1], LAUNCHER_PRIVATE) == 0};
    struct err broken = {0};
    int scratch = -1, workers[2];
    char byte;

    if (fcntl(LAUNCHER_FD_PROGRAMS, F_GETFD) < 0 || pipe2(workers, O_CLOEXEC) < 0) {
        fputs(PROGRAM_LAUNCHER " is started by sandboxd, not by hand\n", stderr);
        return EXIT_FAILURE;
    }
    close_range(LAUNCHER_FD_REQUESTS, ~0U, CLOSE_RANGE_CLOEXEC);
    prctl(PR_SET_NAME, PROGRAM_LAUNCHER);
    /* Modes are spelled out wherever something is made. */
    umask(0);
    /* Workers and runners are its children; nothing depends on their exit status. */
    signal(SIGCHLD, SIG_IGN);
    /* Under `ulimit -f`, making a disk is then an error that can be told. */
    signal(SIGXFSZ, SIG_IGN);

    set_up(&launcher, &scratch, &broken);
    if (!launcher.private) {
        launcher.has_reflinks = dir_has_reflinks(LAUNCHER_FD_STATE);
        /* Without a pool, snapshots are only slower. `sandboxd doctor` says why there is none. */
        disk_pool_make(LAUNCHER_FD_STATE, &(struct err){0});
        open_pool(&launcher, &(struct err){0});
        scratch_sweep(scratch, &launcher);
        if (!broken.code && disk_pool_root() >= 0)
            pool_sweep(&launcher);
    }
    serve(&launcher, &broken);

    if (launcher.private && !broken.code) {
        /* A caller that does not wait may have one of its own that waits for this stream to end. */
        if (poll(&(struct pollfd){LAUNCHER_FD_REQUESTS, 0, 0}, 1, 0) > 0)
            dup2(STDIN_FILENO, STDERR_FILENO);
        /* Every worker holds the pipe open, so it ends when the last one does. */
        close(workers[1]);
        TEMP_FAILURE_RETRY(read(workers[0], &byte, 1));
        scratch_clear(launcher.home, true, launcher.layers);
        /* A child that failed to start may still have the descriptor. */
        flock(launcher.home, LOCK_UN);
        scratch_sweep(scratch, &launcher);
    }
    return EXIT_SUCCESS;
}
