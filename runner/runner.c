#include "runner.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "connection.h"
#include "jobs/keeper.h"
#include "jobs/ledger.h"
#include "jobs/meminfo.h"
#include "jobs/tree.h"
#include "protocol/runner.h"
#include "run_limits.h"

#define ACCEPT_PAUSE_MS 20
#define REAPED_PER_TURN 256

static void accept_connection(void *owner)
{
    struct runner *runner = owner;
    int fd = accept4(runner->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0 && errno != EAGAIN) {
        /* Out of descriptors or memory: the host waits in the backlog. */
        watch_set(&runner->listener, 0);
        timer_start(&runner->listener.retry, ACCEPT_PAUSE_MS);
        return;
    }
    watch_set(&runner->listener, EPOLLIN);
    meminfo_release();
    if (fd >= 0)
        connection_open(runner, fd);
}

static void reap_children(void *owner)
{
    struct runner *runner = owner;
    struct signalfd_siginfo ignored;

    watch_set(&runner->child_signals, EPOLLIN);
    if (read(runner->child_signals.fd, &ignored, sizeof ignored) < 0 && errno != EAGAIN)
        return;
    for (int i = 0; i < REAPED_PER_TURN; i++) {
        int status;
        pid_t pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL);

        if (pid <= 0)
            return;
        tree_child_changed(runner, pid, status);
    }
    timer_start(&runner->child_signals.retry, 0);
}

/*
 * The kernel drops every signal that pid 1 neither handles nor blocks, SIGPIPE included. So the
 * runner touches SIGCHLD alone, which the tenant gains nothing by sending.
 */
static int open_child_signals(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    if (sigprocmask(SIG_SETMASK, &set, NULL) < 0)
        return -1;
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

static int raise_open_files(struct rlimit *given)
{
    if (getrlimit(RLIMIT_NOFILE, given) < 0)
        return -1;
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){given->rlim_max, given->rlim_max});
}

int runner_serve(void)
{
    struct runner runner = {0};

    /* Without this, root in the sandbox could reach the listener through /proc/1 or ptrace. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || fcntl(RUNNER_FD_LISTENER, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(RUNNER_FD_LAYER_TOOL, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(RUNNER_FD_OOM, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(RUNNER_FD_CPU, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(RUNNER_FD_LISTENER, F_SETFL, O_NONBLOCK) < 0 ||
        raise_open_files(&runner.open_files) < 0 || loop_init(&runner.loop) < 0)
        return -1;
    int child_signals = open_child_signals();
    if (child_signals < 0 || meminfo_start(&runner.loop) < 0)
        return -1;

    /* Left alone, malloc raises these thresholds and keeps what a large buffer once needed. */
    mallopt(M_MMAP_THRESHOLD, 32 * KiB);
    mallopt(M_TRIM_THRESHOLD, 32 * KiB);
    mallopt(M_TOP_PAD, 0);

    keeper_inspect_host();
    TAILQ_INIT(&runner.threads);
    TAILQ_INIT(&runner.drains);
    ledger_init(&runner);
    limits_init(&runner);
    runner.listener = watch_make(&runner.loop, RUNNER_FD_LISTENER, accept_connection, &runner);
    runner.child_signals = watch_make(&runner.loop, child_signals, reap_children, &runner);
    watch_set(&runner.listener, EPOLLIN);
    watch_set(&runner.child_signals, EPOLLIN);
    for (;;)
        loop_turn(&runner.loop);
}
