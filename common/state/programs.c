/* Starting sandboxd's own programs with only the descriptors and privilege that they need. */
#include "state/programs.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "state/state.h"

#define SERVICE_USER "sandboxd"
#define GATEWAY_USER "sandboxd-gateway"
#define COURIER_USER "sandboxd-courier"
#define PACKER_USER "sandboxd-packer"
#define MAX_HANDOVER_DEPTH 600

char *programs_path(struct err *e)
{
    char self[PATH_MAX] = "";

    /* Not realpath(), which fails once an upgrade has replaced the file. */
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        (void)err_sys(e, "cannot find sandboxd's own file through /proc/self/exe");
        return NULL;
    }
    return mem_printf("%s/libexec/sandboxd", dirname(dirname(self)));
}

int programs_open(struct err *e)
{
    auto_free char *path = programs_path(e);
    int dir = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

    if (dir >= 0 || !path)
        return dir;
    err_sys(e, "cannot open %s", path);
    return err_remedy(e, "run sandboxd from where `make` or `make install` put it");
}

static struct service_user find_user(const char *name, uid_t reserved)
{
    const struct passwd *entry = getpwnam(name);

    if (entry && entry->pw_uid != 0 && entry->pw_gid != 0)
        return (struct service_user){entry->pw_uid, entry->pw_gid};
    return (struct service_user){reserved, reserved};
}

struct service_user service_user_find(void)
{
    return find_user(SERVICE_USER, IDS_OF_SERVICES);
}

struct service_user gateway_user_find(void)
{
    return find_user(GATEWAY_USER, IDS_OF_SERVICES + 1);
}

struct service_user courier_user_find(void)
{
    return find_user(COURIER_USER, IDS_OF_SERVICES + 2);
}

struct service_user packer_user_find(void)
{
    return find_user(PACKER_USER, IDS_OF_SERVICES + 3);
}

/* The directory itself comes last, so that a handover which is cut short is taken up again. */
static int hand_over(int dir, struct service_user user, unsigned depth)
{
    auto_strings struct strings names = {0};

    if (depth < MAX_HANDOVER_DEPTH && io_list_dir(dir, ".", &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        auto_fd inner =
            openat(dir, names.items[i], O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

        if ((inner >= 0
                 ? hand_over(inner, user, depth + 1)
                 : fchownat(dir, names.items[i], user.uid, user.gid, AT_SYMLINK_NOFOLLOW)) < 0)
            return -1;
    }
    return fchown(dir, user.uid, user.gid);
}

int service_home_open(int state, const char *name, struct service_user user, mode_t mode,
                      struct err *e)
{
    auto_fd home = io_ensure_dir(state, name, 0700);
    struct stat status;

    if (home < 0 || fstat(home, &status) < 0)
        return err_sys(e, "cannot open %s/%s", state_path(), name);
    if (status.st_uid == user.uid && status.st_gid == user.gid)
        return fd_take(&home);
    /* The user changes when a checkout's state passes to an installed sandboxd. */
    fchmod(home, mode);
    if (hand_over(home, user, 0) < 0)
        return err_sys(e, "cannot hand %s/%s to user %u", state_path(), name, user.uid);
    return fd_take(&home);
}

int service_user_become(struct service_user user, struct err *e)
{
    /* The list ends at the first number that the kernel does not know. */
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    if (errno != EINVAL || prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0) < 0 ||
        setgroups(0, NULL) < 0 || setresgid(user.gid, user.gid, user.gid) < 0 ||
        setresuid(user.uid, user.uid, user.uid) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return err_sys(e, "cannot become user %u", user.uid);
    return 0;
}

/* glibc will not touch the two that it keeps for threads, and `make` leaves those ignored. */
void signals_reset(void)
{
    const uint64_t default_action[4] = {0};

    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, (NSIG - 1) / 8);
}

static int become_program(const struct program *program, int file, int *report, struct err *e)
{
    char *argv[] = {(char *)program->name, (char *)program->argument, NULL}, *no_variables = NULL;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct io_fds fds = {{null, null, STDERR_FILENO}, 3};
    sigset_t none;

    for (size_t i = 0; i < program->fds.count; i++)
        fds.items[fds.count++] = program->fds.items[i];
    signals_reset();
    sigemptyset(&none);
    if (sigprocmask(SIG_SETMASK, &none, NULL) < 0 || setsid() < 0 || chdir("/") < 0 ||
        io_fds_install(&fds, (int *[]){&file, report}, 2) < 0)
        return err_sys(e, "cannot prepare %s", program->name);
    if (program->user && service_user_become(*program->user, e) < 0)
        return -1;
    fexecve(file, argv, program->environment ? program->environment : &no_variables);
    return err_sys(e, "cannot run %s", program->name);
}

pid_t program_start(const struct program *program, struct err *e)
{
    auto_fd found = program->folder ? -1 : programs_open(e);
    int programs = program->folder ?: found, report[2];

    if (programs < 0)
        return -1;
    /* Opened here, as the program's user may not be able to reach it. */
    auto_fd file = openat(programs, program->file ?: program->name, O_PATH | O_CLOEXEC);
    if (file < 0) {
        err_sys(e, "cannot open %s", program->name);
        return err_remedy(e, "build or install sandboxd again");
    }
    if (pipe2(report, O_CLOEXEC) < 0)
        return err_sys(e, "cannot start %s", program->name);

    auto_fd failure = report[0];
    pid_t pid = fork();
    if (pid == 0) {
        become_program(program, file, &report[1], e);
        io_write_all(report[1], e, sizeof *e);
        _exit(EXIT_FAILURE);
    }
    fd_drop(&report[1]);
    if (pid < 0)
        return err_sys(e, "cannot start %s", program->name);
    if (TEMP_FAILURE_RETRY(read(failure, e, sizeof *e)) <= 0)
        return pid;
    waitpid(pid, NULL, 0);
    return -1;
}

pid_t program_connect(struct program program, int type, int *socket, struct err *e)
{
    int pair[2];

    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, pair) < 0)
        return err_sys(e, "cannot start %s", program.name);

    auto_fd ours = pair[0];
    auto_fd theirs = pair[1];
    program.fds.items[0] = theirs;

    pid_t pid = program_start(&program, e);
    if (pid > 0)
        *socket = fd_take(&ours);
    return pid;
}

pid_t layer_tool_start(char *const *argv, int input, int output, int report, struct err *e)
{
    auto_fd programs = programs_open(e);

    if (programs < 0)
        return -1;

    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? err_sys(e, "start " PROGRAM_LAYER) : pid;
    signal(SIGPIPE, SIG_DFL);
    if ((input < 0 || dup2(input, STDIN_FILENO) >= 0) &&
        (output < 0 || dup2(output, STDOUT_FILENO) >= 0) && dup2(report, STDERR_FILENO) >= 0)
        execveat(programs, PROGRAM_LAYER, argv, (char *[]){NULL}, 0);
    dprintf(report, "start " PROGRAM_LAYER ": %s", strerror(errno));
    _exit(EXIT_FAILURE);
}
