/* The asking end of launcher_protocol.h. */
#include <sys/socket.h>
#include <sys/wait.h>

#include "cgroup_home.h"
#include "programs.h"

int launcher_send(int launcher, struct launcher_request *request, const int *fds, size_t count,
                  struct err *e)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return err_sys(e, "cannot reach the launcher");

    auto_fd ours = pair[0];
    auto_fd theirs = pair[1];
    struct io_fds sent = {{theirs}, 1};
    for (size_t i = 0; i < count; i++)
        sent.items[sent.count++] = fds[i];
    request->version = LAUNCHER_VERSION;
    if (io_send(launcher, request, sizeof *request, &sent) < 0)
        return err_sys(e, "cannot reach the launcher");
    return fd_take(&ours);
}

int launcher_receive(int socket, struct launcher_reply *reply, struct io_fds *handles,
                     struct err *e)
{
    ssize_t got = io_receive(socket, reply, sizeof *reply, handles);

    if (got == sizeof *reply && reply->error.code == 0)
        return 0;
    io_fds_close(handles);
    if (got < 0)
        return err_sys(e, "cannot read the launcher's reply");
    if (got != sizeof *reply)
        return err_set(e, ECONNRESET, "the launcher ended before it replied");
    *e = reply->error;
    return -1;
}

int private_launcher_start(int state, struct private_launcher *launcher, struct err *e)
{
    int pair[2];

    if (cgroup_home_claim(e) < 0)
        return -1;
    auto_fd programs = programs_open(e);
    if (programs < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return err_sys(e, "cannot start the launcher");

    auto_fd ours = pair[0];
    auto_fd theirs = pair[1];
    const struct program program = {.name = PROGRAM_LAUNCHER,
                                    .argument = LAUNCHER_PRIVATE,
                                    .fds = {{theirs, state, programs}, 3}};
    launcher->pid = program_start(&program, e);
    if (launcher->pid < 0)
        return -1;
    launcher->socket = fd_take(&ours);
    return 0;
}

void private_launcher_finish(struct private_launcher *launcher)
{
    fd_drop(&launcher->socket);
    TEMP_FAILURE_RETRY(waitpid(launcher->pid, NULL, 0));
}

int private_launcher_call(const struct private_launcher *launcher, struct launcher_request *request,
                          const int *fds, size_t count, struct err *e)
{
    auto_fd socket = launcher_send(launcher->socket, request, fds, count, e);
    struct launcher_reply reply;
    struct io_fds handles;

    if (socket < 0 || launcher_receive(socket, &reply, &handles, e) < 0)
        return -1;
    io_fds_close(&handles);
    return 0;
}
