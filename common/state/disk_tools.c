#include "state/disk_tools.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/io.h"
#include "state/programs.h"

static _Noreturn void become_tool(char *const *argv, int dir, int file, int log, uid_t user)
{
    struct err e = {0};

    if (fchdir(dir) < 0 || io_fds_install(&(struct io_fds){{file, log, log}, 3}, NULL, 0) < 0 ||
        (user && fchown(STDIN_FILENO, user, user) < 0)) {
        (void)err_sys(&e, "prepare it");
    } else if (!user || service_user_become((struct service_user){user, user}, &e) == 0) {
        execv(argv[0], argv);
        (void)err_sys(&e, "run it");
        (void)err_remedy(&e, "install %s", strcmp(argv[0], MKFS_XFS) ? "e2fsprogs" : "xfsprogs");
    }
    fputs(e.text, stderr);
    _exit(EXIT_FAILURE);
}

int disk_tool_run(char *const *argv, int dir, int file, uid_t user, struct err *e)
{
    auto_fd log = memfd_create("tool", MFD_CLOEXEC);
    auto_buf struct buf said = {0};
    sighandler_t before = signal(SIGCHLD, SIG_DFL);
    pid_t pid = log < 0 ? -1 : fork();
    int status;

    if (pid == 0)
        become_tool(argv, dir, file, log, user);

    bool has_ended = pid > 0 && waitpid(pid, &status, 0) == pid;
    signal(SIGCHLD, before);
    if (!has_ended || (user && fchown(file, 0, 0) < 0))
        return err_sys(e, "run %s", argv[0]);
    if (status == 0)
        return 0;
    lseek(log, 0, SEEK_SET);
    io_read_all(log, 4 * KiB, &said);
    return err_set(e, EIO, "%s failed: %s", argv[0], buf_text(&said));
}
