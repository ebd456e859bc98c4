#include "supervisor/supervisor.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/backoff.h"
#include "base/log.h"
#include "builders.h"
#include "depot_start.h"
#include "image/sharing.h"
#include "preflight.h"
#include "protocol/control.h"
#include "sandbox/gateway.h"
#include "state/cgroup_home.h"
#include "state/programs.h"
#include "state/secrets.h"
#include "state/state.h"
#include "supervisor/listeners.h"
#include "supervisor/service_manager.h"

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
 * It keeps both ends of the launcher's socket, so one program's death is invisible to the other:
 * requests wait in the socket until there is a launcher again.
 */
struct supervisor {
    int state;
    const struct settings_flags *flags;
    struct settings **settings;
    int settings_file;
    int to_control; /* new for each control plane, which so sees no older settings than its first */
    struct service_user user;
    struct strings variables;
    struct child launcher, control, gateway;
    struct child depot; /* with no store, it has no name */
    int depot_settings;
    struct builders builders;
};

static bool lock_soon(int fd)
{
    for (uint64_t deadline = clock_monotonic_ms() + LOCK_WAIT_MS;
         flock(fd, LOCK_EX | LOCK_NB) < 0;) {
        if (clock_monotonic_ms() > deadline)
            return false;
        usleep(10000);
    }
    return true;
}

static int lock_home(int state, struct service_user user, struct err *e)
{
    auto_fd home = service_home_open(state, STATE_CONTROL, user, 0700, e);

    if (home >= 0 && !lock_soon(home))
        return err_set(e, EBUSY,
                       "another `sandboxd serve` is using %s; stop it, or set SANDBOXD_STATE to "
                       "another directory",
                       state_path());
    if (home >= 0 && unlinkat(home, STATE_DRAIN_MARK, 0) < 0 && errno != ENOENT)
        return err_sys(e, "cannot end the drain of %s", state_path());
    return fd_take(&home);
}

static int listen_locally(int state, const char *name, int type, struct err *e)
{
    const struct sockaddr_un address = state_address(state, name);
    auto_fd listener = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    unlinkat(state, name, 0);
    if (listener < 0 || bind(listener, (const struct sockaddr *)&address, sizeof address) < 0 ||
        fchmodat(state, name, 0600, 0) < 0 || listen(listener, SOMAXCONN) < 0)
        return err_sys(e, "cannot listen on %s/%s", state_path(), name);
    return fd_take(&listener);
}

/* All that the control plane and the depot get of the environment: which proxy to go through. */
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

static int prepare_depot(struct supervisor *supervisor, int programs, struct err *e)
{
    struct io_fds *of_control = &supervisor->control.program.fds;
    int settings = depot_settings_open(*supervisor->settings, e), requests[2];

    if (settings < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, requests) < 0)
        return err_sys(e, "cannot connect the daemon's programs");
    supervisor->depot_settings = settings;
    supervisor->depot.program =
        (struct program){.name = PROGRAM_DEPOT,
                         .environment = supervisor->variables.items,
                         .fds = {{requests[0], supervisor->state, programs, settings}, 4}};
    of_control->items[of_control->count++] = requests[1];
    return 0;
}

/* The descriptors last as long as the process. */
static int prepare(struct supervisor *supervisor, bool log_json, struct err *e)
{
    int state = supervisor->state, requests[2];
    struct listeners tcp;

    /* Each running sandbox takes a few. */
    io_allow_all_descriptors();
    supervisor->user = service_user_find();
    choose_variables(&supervisor->variables);

    int images = io_ensure_dir(state, STATE_IMAGES, 0755);
    if (images < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, requests) < 0)
        return err_sys(e, "cannot connect the daemon's programs");
    int programs = programs_open(e);
    int home = programs < 0 ? -1 : lock_home(state, supervisor->user, e);
    int secrets = home < 0 ? -1 : secrets_open(state, e);
    if (secrets < 0 || image_sharing_prepare(images, e) < 0 ||
        listeners_open(*supervisor->settings, &tcp, e) < 0)
        return -1;
    int listener = listen_locally(state, STATE_SOCKET, SOCK_STREAM, e);
    int pool = listener < 0 ? -1 : listen_locally(state, STATE_POOL_SOCKET, SOCK_SEQPACKET, e);
    if (pool < 0)
        return -1;

    supervisor->launcher.program = (struct program){.name = PROGRAM_LAUNCHER,
                                                    .environment = cgroup_home_variables(),
                                                    .fds = {{requests[0], state, programs}, 3}};
    supervisor->gateway.program.name = PROGRAM_GATEWAY;
    supervisor->control.program = (struct program){
        .name = PROGRAM_CONTROL,
        .argument = log_json ? CONTROL_LOG_JSON : NULL,
        .environment = supervisor->variables.items,
        /* start_control() supplies the first two. */
        .fds = {{-1, -1, requests[1], listener, images, home, secrets, tcp.network, tcp.webhook,
                 pool},
                10},
        .user = &supervisor->user,
    };
    return (*supervisor->settings)->store.url ? prepare_depot(supervisor, programs, e) : 0;
}

static void await_start(struct child *child)
{
    bool was_short = child->started_ms && clock_monotonic_ms() - child->started_ms < SHORT_LIFE_MS;

    child->short_lives = was_short ? child->short_lives + 1 : 0;
    if (was_short)
        usleep(1000 * (useconds_t)backoff_ms(FIRST_PAUSE_MS, child->short_lives, 7));
    child->started_ms = clock_monotonic_ms();
}

static int start(struct child *child, struct err *e)
{
    await_start(child);
    child->pid = program_start(&child->program, e);
    return child->pid < 0 ? -1 : 0;
}

/* If the control plane has just died, the next one starts with all that it needs. */
static int tell_control(const struct supervisor *supervisor, enum control_news news, int fd)
{
    return io_send(supervisor->to_control, &(char){(char)news}, 1, &(struct io_fds){{fd}, 1}) < 0 &&
                   errno != EPIPE && errno != ECONNRESET
               ? -1
               : 0;
}

/* A gateway ends with the control plane that has its socket, and so does one that never gets it. */
static int start_gateway(struct supervisor *supervisor, struct err *e)
{
    auto_fd socket = -1;

    supervisor->gateway.pid =
        gateway_start(supervisor->state, supervisor->control.program.argument, &socket, e);
    if (supervisor->gateway.pid < 0)
        return -1;
    tell_control(supervisor, CONTROL_NEW_GATEWAY, socket);
    return 0;
}

/* The launcher's workers finish what they have begun, and sandboxes are left running. */
static bool stop(const struct child *child)
{
    int status = 0;

    /* In this order: SIGCONT would cancel the stop that a leak checker waits for at the exit. */
    if (child->pid > 0 && kill(child->pid, SIGCONT) == 0 && kill(child->pid, SIGTERM) == 0)
        waitpid(child->pid, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) == SIGTERM : WEXITSTATUS(status) == 0;
}

static int start_control(struct supervisor *supervisor, struct err *e)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return err_sys(e, "cannot connect to the control plane");

    auto_fd theirs = pair[1];
    fd_drop(&supervisor->to_control);
    supervisor->to_control = pair[0];
    supervisor->control.program.fds.items[0] = supervisor->settings_file;
    supervisor->control.program.fds.items[1] = theirs;
    stop(&supervisor->gateway);
    supervisor->gateway.pid = 0;
    return start(&supervisor->control, e) < 0 ? -1 : start_gateway(supervisor, e);
}

/* On success, `*next` is left with the old settings. */
static int adopt(struct supervisor *supervisor, struct settings **next, struct err *e)
{
    struct settings *old = *supervisor->settings;

    if (listeners_check_unchanged(old, *next, e) < 0 || depot_check_unchanged(old, *next, e) < 0)
        return -1;
    /* It may be random, and the API knows this host by it. */
    mem_replace(&(*next)->worker_id, old->worker_id);

    auto_fd file = preflight(supervisor->state, *next, e);
    if (file < 0 ||
        (old->store.url && depot_settings_write(supervisor->depot_settings, *next, e) < 0))
        return -1;
    if (tell_control(supervisor, CONTROL_NEW_SETTINGS, file) < 0)
        return err_sys(e, "cannot pass the settings on");
    fd_drop(&supervisor->settings_file);
    supervisor->settings_file = fd_take(&file);
    *supervisor->settings = *next;
    *next = old;
    return 0;
}

static void reload(struct supervisor *supervisor)
{
    struct err e = {0};
    struct settings *next = settings_load(config_path(), supervisor->flags, &e);

    if (!next || adopt(supervisor, &next, &e) < 0)
        log_error(NULL, "settings refused", .reason = "the old ones stay in force",
                  .error = e.text);
    settings_free(next);
}

static bool has_ended(struct child *child, int *status)
{
    if (!child->pid || waitpid(child->pid, status, WNOHANG) != child->pid)
        return false;
    child->pid = 0;
    return true;
}

static void log_restart(const struct child *child, int status)
{
    auto_free char *reason =
        mem_printf("%s %s %d", child->program.name,
                   WIFSIGNALED(status) ? "was killed by signal" : "exited with status",
                   WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));

    log_error(NULL, "starting a program again", .reason = reason);
}

static int revive(struct child *child, struct err *e)
{
    int status;

    if (!has_ended(child, &status))
        return 0;
    log_restart(child, status);
    return start(child, e);
}

static sigset_t handled_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

static bool is_asked_to_stop(void)
{
    sigset_t pending;

    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT);
}

/* False once the control plane has gone. */
static bool hear_control(struct supervisor *supervisor)
{
    char policy[PATH_MAX + 1] = "";
    struct io_fds fds = {0};
    ssize_t size = io_receive(supervisor->to_control, policy, PATH_MAX, &fds);
    bool is_there = size > 0 || (size < 0 && errno != ECONNRESET);

    if (size > 0 && fds.count)
        builders_start(&supervisor->builders, *supervisor->settings, policy, &fds);
    else if (size > 0)
        service_manager_tell("READY=1");
    io_fds_close(&fds);
    return is_there;
}

static int next_signal(struct supervisor *supervisor, int signals)
{
    struct pollfd events[] = {{signals, POLLIN, 0}, {supervisor->to_control, POLLIN, 0}};
    struct signalfd_siginfo signal;

    while (read(signals, &signal, sizeof signal) < 0)
        if (poll(events, COUNT(events), -1) > 0 && events[1].revents && !hear_control(supervisor))
            events[1].fd = -1;
    return (int)signal.ssi_signo;
}

static int keep_running(struct supervisor *supervisor, struct err *e)
{
    const sigset_t handled = handled_signals();
    auto_fd signals = signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);

    if (signals < 0)
        return err_sys(e, "cannot wait for signals");
    if (is_asked_to_stop())
        return EXIT_SUCCESS;
    if (start(&supervisor->launcher, e) < 0 ||
        (supervisor->depot.program.name && start(&supervisor->depot, e) < 0) ||
        start_control(supervisor, e) < 0)
        return -1;
    for (int number, status;
         (number = next_signal(supervisor, signals)) != SIGTERM && number != SIGINT;) {
        /* SIGHUP is delivered first, so a run of them would otherwise put off the end. */
        if (number == SIGHUP && is_asked_to_stop())
            break;
        if (number == SIGHUP)
            reload(supervisor);
        builders_reap(&supervisor->builders, false);
        if (revive(&supervisor->launcher, e) < 0 || revive(&supervisor->depot, e) < 0)
            return -1;
        if (has_ended(&supervisor->control, &status)) {
            if (WIFEXITED(status) && WEXITSTATUS(status) == CONTROL_EXIT_HOPELESS)
                return EXIT_FAILURE;
            log_restart(&supervisor->control, status);
            if (start_control(supervisor, e) < 0)
                return -1;
        }
        if (has_ended(&supervisor->gateway, &status)) {
            if (status != 0) {
                log_restart(&supervisor->gateway, status);
                await_start(&supervisor->gateway);
            }
            if (start_gateway(supervisor, e) < 0)
                return -1;
        }
    }
    return EXIT_SUCCESS;
}

void supervisor_hold_signals(void)
{
    const sigset_t signals = handled_signals();

    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

/* They go with the control plane, but take a moment. */
static void await_warm_sandboxes(int state)
{
    auto_fd warm = openat(state, STATE_WARM, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (warm >= 0)
        lock_soon(warm);
}

int supervise(int state, struct settings **settings, const struct settings_flags *flags,
              bool log_json, struct err *e)
{
    struct supervisor supervisor = {
        .state = state,
        .flags = flags,
        .settings = settings,
        .settings_file = preflight(state, *settings, e),
        .to_control = -1,
    };
    int result = -1;

    if (supervisor.settings_file >= 0 && prepare(&supervisor, log_json, e) == 0) {
        result = keep_running(&supervisor, e);
        unlinkat(state, STATE_SOCKET, 0);
        unlinkat(state, STATE_POOL_SOCKET, 0);
    }
    if (!stop(&supervisor.control) && result == EXIT_SUCCESS)
        result = EXIT_FAILURE;
    builders_reap(&supervisor.builders, true);
    stop(&supervisor.launcher);
    stop(&supervisor.depot);
    stop(&supervisor.gateway);
    if (supervisor.control.started_ms)
        await_warm_sandboxes(state);
    strings_free(&supervisor.variables);
    return result;
}
