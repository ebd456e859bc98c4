#include "keeper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"

#define REPORT_FD 3

/* The first executable file of that name on PATH, or else the first file, or else NULL. */
static char *search_path(const char *name)
{
    char *unusable = NULL;

    for (const char *entry = getenv("PATH"), *end; entry; entry = *end ? end + 1 : NULL) {
        struct stat status;

        end = strchrnul(entry, ':');
        char *path = end == entry ? mem_printf("./%s", name)
                                  : mem_printf("%.*s/%s", (int)(end - entry), entry, name);
        bool is_file = stat(path, &status) == 0 && !S_ISDIR(status.st_mode);

        if (is_file && access(path, X_OK) == 0) {
            free(unusable);
            return path;
        }
        if (is_file && !unusable)
            unusable = path;
        else
            free(path);
    }
    return unusable;
}

int spawn_program(const void *argument, const struct user *user, struct failure *failure)
{
    char *const *argv = argument;
    const char *path = strchr(argv[0], '/') ? argv[0] : search_path(argv[0]);
    struct err *e = &failure->err;

    failure->kind = FAILED_NOT_FOUND;
    if (!path)
        return err_set(e, ENOENT, "%.256s: command not found; install it, or check PATH", argv[0]);
    /* Unlike execv(), this hands a script with no #! line to /bin/sh. */
    execvp(path, argv);
    (void)err_sys(e, "%.256s", path);
    if (e->code == ENOENT && access(path, F_OK) == 0)
        return err_remedy(e, "the file exists, so install the interpreter or loader that it names");
    if (e->code == ENOENT || e->code == ENOTDIR)
        return err_remedy(e, "install it, or check the path");
    failure->kind = FAILED_NOT_EXECUTABLE;
    if (e->code == EACCES)
        return err_remedy(e, "it must be a file that user '%.100s' may execute", user->name);
    return -1;
}

int spawn_layer_tool(const void *argument, const struct user *user, struct failure *failure)
{
    fexecve(RUNNER_FD_LAYER_TOOL, argument, environ);
    return err_sys(&failure->err, "run the layer tool");
}

void spawn_close_streams(const struct spawn *spawn)
{
    for (size_t i = 0; i < COUNT(spawn->streams); i++)
        if (!spawn->terminal && spawn->streams[i] != 0)
            close(spawn->streams[i]);
}

/* Opening /dev/stdout opens the pipe or terminal afresh, which only its owner may do. */
static int claim_streams(const struct spawn *spawn, const struct user *user, struct err *e)
{
    for (int fd = 0; fd < 3; fd++)
        if (spawn->streams[fd] != 0 && fchown(fd, user->uid, (gid_t)-1) < 0)
            return err_sys(e, "give the standard streams to user '%.100s'", user->name);
    if (spawn->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return err_sys(e, "take control of the terminal");
    return 0;
}

static int enter_directory(const struct spawn *spawn, const struct user *user, struct err *e)
{
    const char *given = spawn->context->directory;
    auto_free char *directory =
        *given == '/' ? mem_strdup(given) : mem_printf("%s/%s", user->home, given);

    if ((spawn->resume_in && chdir(spawn->resume_in) == 0) || chdir(directory) == 0)
        return 0;
    (void)err_sys(e, "working directory %.256s", directory);
    return err_remedy(e, "create it, or choose one that the user may enter");
}

static void fill_in(char **variable, const char *mark, const char *value)
{
    size_t at = 0;

    for (const char *found; (found = strstr(*variable + at, mark)); at += strlen(value)) {
        auto_free char *old = *variable;

        at = (size_t)(found - old);
        *variable = mem_printf("%.*s%s%s", (int)at, old, value, found + strlen(mark));
    }
}

static void set_environment(const struct spawn *spawn, const struct user *user)
{
    struct context *context = spawn->context;

    for (size_t i = 0; i < context->environment.count; i++) {
        fill_in(&context->environment.items[i], RUNNER_HOME_MARK, user->home);
        fill_in(&context->environment.items[i], RUNNER_USER_MARK, user->name);
    }
    context_default(context, "HOME", user->home);
    context_default(context, "USER", user->name);
    context_default(context, "LOGNAME", user->name);
    context_default(context, "PATH", RUNNER_DEFAULT_PATH);
    if (spawn->terminal)
        context_default(context, "TERM", "xterm");
    environ = context->environment.items;
}

static int run_process(const struct spawn *spawn, const struct rlimit *open_files,
                       struct failure *failure)
{
    struct err *e = &failure->err;
    struct user user;
    sigset_t none;

    sigemptyset(&none);
    if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
        setrlimit(RLIMIT_NOFILE, open_files) < 0)
        return err_sys(e, "start a session");
    if (user_find(spawn->context->user, &user, e) < 0 || claim_streams(spawn, &user, e) < 0 ||
        (!spawn->stay_root && user_become(&user, e) < 0) ||
        (spawn->enter_directory && enter_directory(spawn, &user, e) < 0))
        return -1;
    set_environment(spawn, &user);
    return spawn->body(spawn->argument, &user, failure);
}

int keeper_fork_failed(struct err *e)
{
    if (errno == EAGAIN)
        return err_set(e, EAGAIN,
                       "cannot start a process: the sandbox is at its limit of processes; end "
                       "some, or raise resources.pids in its policy");
    (void)err_sys(e, "cannot start a process");
    return err_remedy(e, "end some, or raise resources.memory in the sandbox's policy");
}

static _Noreturn void be_process(const struct spawn *spawn, const struct rlimit *open_files,
                                 int score, const int failures[2])
{
    struct failure failure = {0};

    close(REPORT_FD);
    close(score);
    close(failures[0]);
    if (run_process(spawn, open_files, &failure) == 0)
        _exit(EXIT_SUCCESS);
    io_write_all(failures[1], &failure, sizeof failure);
    _exit(EXIT_FAILURE);
}

/* With this debugging setting, the user can trace a process for a moment after it became theirs. */
static bool is_traceable_midway = true;

void keeper_inspect_host(void)
{
    auto_fd setting = open("/proc/sys/fs/suid_dumpable", O_RDONLY | O_CLOEXEC);
    char mode;

    is_traceable_midway = read(setting, &mode, 1) != 1 || mode == '1';
}

/*
 * Returns the pid once the body has run a program or has ended. A process that only goes on to a
 * program borrows the keeper's memory, which saves copying it. A tool must not: the keeper is root.
 */
static pid_t start_process(const struct spawn *spawn, const struct rlimit *open_files,
                           struct failure *failure)
{
    bool borrows =
        (spawn->body == spawn_program || spawn->body == spawn_layer_tool) && !is_traceable_midway;
    auto_fd score = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
    char own_score[8];
    ssize_t size = read(score, own_score, sizeof own_score);
    int ends[2];

    /* The process inherits this score: if memory runs out, it is to go. */
    if (size < 0 || write(score, "1000", 4) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(&failure->err, "start a keeper");
    /* NOLINTBEGIN(clang-analyzer-*.vfork,clang-analyzer-*.Vfork): the keeper would wait anyway */
    pid_t pid = borrows ? vfork() : fork();
    if (pid == 0)
        be_process(spawn, open_files, score, ends);
    /* NOLINTEND(clang-analyzer-*.vfork,clang-analyzer-*.Vfork) */
    if (pid < 0)
        return keeper_fork_failed(&failure->err);
    io_write_all(score, own_score, (size_t)size);
    close_range(STDIN_FILENO, STDERR_FILENO, 0);
    close(ends[1]);
    auto_fd failures = ends[0];
    return TEMP_FAILURE_RETRY(read(failures, failure, sizeof *failure)) > 0 ? -1 : pid;
}

/* Leaves the process's three streams and REPORT_FD open, and nothing else. */
static int arrange_descriptors(const struct spawn *spawn, int reports)
{
    /* Standard input comes last, as the others may be copies of the runner's. */
    for (int fd = 2; fd >= 0; fd--)
        if (dup2(spawn->streams[fd], fd) < 0)
            return -1;
    if (dup3(reports, REPORT_FD, O_CLOEXEC) < 0 ||
        close_range(REPORT_FD + 1, RUNNER_FD_LAYER_TOOL - 1, 0) < 0)
        return -1;
    return close_range(spawn->keep_layer_tool ? RUNNER_FD_LAYER_TOOL + 1 : RUNNER_FD_LAYER_TOOL,
                       ~0U, 0);
}

void keeper_run(const struct spawn *spawn, const struct rlimit *open_files, int reports)
{
    struct report report = {0};
    sigset_t all;

    sigfillset(&all);
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || arrange_descriptors(spawn, reports) < 0)
        _exit(EXIT_FAILURE);

    pid_t process = start_process(spawn, open_files, &report.failure);
    report.kind = process < 0 ? REPORT_FAILED : REPORT_STARTED;
    report.value = process;
    io_write_all(REPORT_FD, &report, sizeof report);

    report.kind = REPORT_EXITED;
    for (pid_t pid; (pid = waitpid(-1, &report.value, __WALL)) > 0;) {
        if (pid == process) {
            io_write_all(REPORT_FD, &report, sizeof report);
            close(REPORT_FD);
            process = -1;
        }
    }
    _exit(EXIT_SUCCESS);
}
