#include "supervisor.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "client.h"
#include "control_protocol.h"
#include "log.h"
#include "programs.h"
#include "state.h"

/* A daemon that was just killed needs a moment to let go. */
#define LOCK_WAIT_MS 3000
/* A program that keeps dying within this time of its start is started again ever more slowly. */
#define SHORT_LIFE_MS 2000
#define FIRST_PAUSE_MS 20U

struct child {
    struct program program;
    pid_t pid;
    uint64_t started_ms;
    unsigned short_lives;
};

/*
 * It keeps both ends of every connection, so one program's death is invisible to the other:
 * requests wait in the socket until there is a launcher again.
 */
struct supervisor {
    struct service_user user;
    struct strings variables;
    struct child launcher, control;
};

static int lock_home(int state, struct service_user user, struct err *e)
{
    auto_fd home = io_ensure_dir(state, STATE_CONTROL, 0700);
    auto_strings struct strings files = {0};

    if (home < 0)
        return err_sys(e, "cannot open %s/" STATE_CONTROL, state_path());
    for (uint64_t deadline = clock_monotonic_ms() + LOCK_WAIT_MS;
         flock(home, LOCK_EX | LOCK_NB) < 0;) {
        if (clock_monotonic_ms() > deadline)
            return err_set(
                e, EBUSY,
                "another `sandboxd serve` is using %s; stop it, or set SANDBOXD_STATE to "
                "another directory",
                state_path());
        usleep(10000);
    }

    /* The user changes when a checkout's state passes to an installed sandboxd. */
    struct stat status;
    if (fstat(home, &status) == 0 && status.st_uid == user.uid)
        return fd_take(&home);
    io_list_dir(home, ".", &files);
    strings_add(&files, ".");
    for (size_t i = 0; i < files.count; i++)
        if (fchownat(home, files.items[i], user.uid, user.gid, AT_SYMLINK_NOFOLLOW) < 0)
            return err_sys(e, "cannot hand %s/" STATE_CONTROL " to user %u", state_path(),
                           user.uid);
    return fd_take(&home);
}

static int listen_locally(int state, struct err *e)
{
    const struct sockaddr_un address = client_address(state);
    auto_fd listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    unlinkat(state, STATE_SOCKET, 0);
    if (listener < 0 || bind(listener, (const struct sockaddr *)&address, sizeof address) < 0 ||
        fchmodat(state, STATE_SOCKET, 0600, 0) < 0 || listen(listener, SOMAXCONN) < 0)
        return err_sys(e, "cannot listen on %s/" STATE_SOCKET, state_path());
    return fd_take(&listener);
}

static int write_settings(const struct settings *settings, struct err *e)
{
    auto_fd file = memfd_create("settings", MFD_CLOEXEC);
    auto_json cJSON *json = settings_to_json(settings);
    auto_buf struct buf text = {0};

    json_print(&text, json, false);
    if (file < 0 || io_write_all(file, text.data, text.size) < 0)
        return err_sys(e, "cannot pass the settings on");
    return fd_take(&file);
}

/* All that the control plane gets of the environment: how to reach the API through a proxy. */
static void choose_variables(struct strings *variables)
{
    static const char *const names[] = {"https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY"};

    for (size_t i = 0; i < COUNT(names); i++) {
        auto_free char *variable =
            getenv(names[i]) ? mem_printf("%s=%s", names[i], getenv(names[i])) : NULL;

        if (variable)
            strings_add(variables, variable);
    }
}

/* The descriptors last as long as the process. */
static int prepare(struct supervisor *supervisor, int state, const struct settings *settings,
                   bool log_json, struct err *e)
{
    int requests[2], lifeline[2];
    struct rlimit files;

    /* Each running sandbox takes a few. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    supervisor->user = service_user_find();
    choose_variables(&supervisor->variables);

    int images = io_ensure_dir(state, STATE_IMAGES, 0755);
    if (images < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, requests) < 0 ||
        pipe2(lifeline, O_CLOEXEC) < 0)
        return err_sys(e, "cannot connect the daemon's programs");
    int programs = programs_open(e);
    int file = programs < 0 ? -1 : write_settings(settings, e);
    int home = file < 0 ? -1 : lock_home(state, supervisor->user, e);
    int listener = home < 0 ? -1 : listen_locally(state, e);
    if (listener < 0)
        return -1;

    supervisor->launcher.program =
        (struct program){.name = PROGRAM_LAUNCHER, .fds = {{requests[0], state, programs}, 3}};
    supervisor->control.program = (struct program){
        .name = PROGRAM_CONTROL,
        .argument = log_json ? CONTROL_LOG_JSON : NULL,
        .environment = supervisor->variables.items,
        .fds = {{lifeline[0], file, requests[1], listener, images, home}, 6},
        .user = &supervisor->user,
    };
    return 0;
}

static int start(struct child *child, struct err *e)
{
    bool was_short = child->started_ms && clock_monotonic_ms() - child->started_ms < SHORT_LIFE_MS;

    child->short_lives = was_short ? MIN(child->short_lives + 1, 7) : 0;
    if (was_short)
        usleep((FIRST_PAUSE_MS << child->short_lives) * 1000);
    child->started_ms = clock_monotonic_ms();
    child->pid = program_start(&child->program, e);
    return child->pid < 0 ? -1 : 0;
}

static bool has_ended(struct child *child, int *status)
{
    if (waitpid(child->pid, status, WNOHANG) != child->pid)
        return false;
    child->pid = 0;
    return true;
}

static int restart(struct child *child, int status, struct err *e)
{
    auto_free char *reason =
        mem_printf("%s %s %d", child->program.name,
                   WIFSIGNALED(status) ? "was killed by signal" : "exited with status",
                   WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));

    log_error(NULL, "starting a program again", .reason = reason);
    return start(child, e);
}

static int keep_running(struct supervisor *supervisor, const sigset_t *signals, struct err *e)
{
    for (int number, status;
         (number = sigwaitinfo(signals, NULL)) != SIGTERM && number != SIGINT;) {
        if (number == SIGHUP)
            log_warning(NULL, "this version cannot reload its settings; restart it");
        if (has_ended(&supervisor->launcher, &status) &&
            restart(&supervisor->launcher, status, e) < 0)
            return -1;
        if (!has_ended(&supervisor->control, &status))
            continue;
        if (WIFEXITED(status) && WEXITSTATUS(status) == CONTROL_EXIT_HOPELESS)
            return EXIT_FAILURE;
        if (restart(&supervisor->control, status, e) < 0)
            return -1;
    }
    return EXIT_SUCCESS;
}

/* The launcher's workers finish what they have begun, and sandboxes are left running. */
static bool stop(const struct child *child)
{
    int status = 0;

    if (child->pid > 0 && kill(child->pid, SIGTERM) == 0)
        waitpid(child->pid, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) == SIGTERM : WEXITSTATUS(status) == 0;
}

int supervise(int state, const struct settings *settings, bool log_json, struct err *e)
{
    struct supervisor supervisor = {0};
    sigset_t signals;
    int result = -1;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    if (prepare(&supervisor, state, settings, log_json, e) == 0) {
        sigprocmask(SIG_BLOCK, &signals, NULL);
        if (start(&supervisor.launcher, e) == 0 && start(&supervisor.control, e) == 0)
            result = keep_running(&supervisor, &signals, e);
        unlinkat(state, STATE_SOCKET, 0);
    }
    if (!stop(&supervisor.control) && result == EXIT_SUCCESS)
        result = EXIT_FAILURE;
    stop(&supervisor.launcher);
    strings_free(&supervisor.variables);
    return result;
}
