#include "bash_shell.h"

#include <limits.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "../jobs/command.h"
#include "../jobs/drain.h"
#include "base/io.h"

#define MAX_ANSWER (PATH_MAX + 16)

/*
 * Between commands the pipes are parked on 40 and 41, and what traps or `set -x` print is lost.
 * "\builtin" is proof against the aliases and functions that a command may leave behind.
 */
#define SETUP "exec 40>&1 41>&2 &>/dev/null; _sbx=0; "
#define ANSWER "\\builtin printf '%d %s\\0' \"$_sbx\" \"${PWD-}\" >&0"

/*
 * The command goes between these two, quoted.
 * - With eval, a syntax error fails this command alone; the group makes it do so before any of it
 *   has run, and the empty line absorbs a backslash at the end.
 * - bash undoes the group's redirections afterwards, and with them an `exec >file`. Meanwhile it
 *   keeps its own copies of the parked pipes and the socket, which no program inherits.
 * - eval itself succeeds, or `set -e` would end the shell after a mere `false && true`.
 * - An interrupt abandons the rest of a line, so the answer has a line of its own. A shell that can
 *   no longer give one has to go.
 */
#define BEFORE_COMMAND "\\builtin unset _sbx; { \\builtin eval '{ :\n"
#define AFTER_COMMAND                                        \
    "\n\n}\n_sbx=$?'; } </dev/null >&40 2>&41 40>&- 41>&-\n" \
    "_sbx=${_sbx-$?} && " ANSWER " || \\builtin exit\n"

static ssize_t read_pipe(struct shell *shell, size_t stream, size_t limit)
{
    struct bash_output *output = shell->output;
    int fd = shell->pipes[stream].fd;

    if (output && output->streams[stream].size < BASH_MAX_CAPTURE) {
        pages_map(&output->streams[stream], BASH_MAX_CAPTURE);
        return pages_read(&output->streams[stream], fd, limit);
    }
    ssize_t got = drain_some(fd, limit);
    if (output && got > 0)
        output->overflowed = true;
    return got;
}

/* Reads what is in the pipes now, and no more, however fast a background job writes. */
static void flush_pipes(struct shell *shell)
{
    for (size_t stream = 0; stream < JOB_STREAMS; stream++) {
        size_t left = pipe_backlog(shell->pipes[stream].fd);

        for (ssize_t got; left > 0 && (got = read_pipe(shell, stream, left)) > 0;)
            left -= (size_t)got;
    }
}

static void send_script(struct shell *shell)
{
    struct buf *script = &shell->script;

    if (script->size) {
        ssize_t sent = send(shell->control.fd, script->data + shell->script_sent,
                            script->size - shell->script_sent, MSG_NOSIGNAL | MSG_DONTWAIT);

        if (sent > 0)
            shell->script_sent += (size_t)sent;
        if (shell->script_sent == script->size || (sent < 0 && errno != EAGAIN)) {
            buf_free(script);
            shell->script_sent = 0;
        }
    }
    watch_set(&shell->control, script->size ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static void take_answer(struct shell *shell)
{
    char *rest;
    long status = strtol(buf_text(&shell->answer), &rest, 10);

    shell->status = W_EXITCODE((int)(status & 0xff), 0);
    if (strncmp(rest, " /", 2) == 0) {
        mem_replace(&shell->directory, rest + 1);
    }
    buf_free(&shell->answer);
    shell->busy = false;
}

static void receive_answer(struct shell *shell)
{
    char bytes[MAX_ANSWER];

    if (shell->control.fd < 0)
        return;
    ssize_t got = recv(shell->control.fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        watch_close(&shell->control);
    if (got <= 0 || !shell->busy)
        return;
    if (shell->answer.size < MAX_ANSWER)
        buf_add(&shell->answer, bytes, (size_t)got);
    if (memchr(bytes, '\0', (size_t)got))
        take_answer(shell);
}

void shell_advance(struct shell *shell)
{
    flush_pipes(shell);
    for (size_t stream = 0; stream < JOB_STREAMS; stream++) {
        struct watch *pipe = &shell->pipes[stream];

        if (pipe->hung_up && pipe_backlog(pipe->fd) == 0)
            watch_close(pipe);
        watch_set(pipe, EPOLLIN);
    }
    receive_answer(shell);
    send_script(shell);
}

void shell_end_output(struct shell *shell)
{
    flush_pipes(shell);
    shell->output = NULL;
}

void shell_run(struct shell *shell, struct span command, struct bash_output *output)
{
    flush_pipes(shell);
    shell->output = output;
    shell->busy = true;
    buf_add_text(&shell->script, BEFORE_COMMAND);
    for (size_t i = 0; i < command.size; i++) {
        if (command.data[i] == '\'')
            buf_add_text(&shell->script, "'\\''");
        else
            buf_add(&shell->script, command.data + i, 1);
    }
    buf_add_text(&shell->script, AFTER_COMMAND);
    send_script(shell);
}

static int open_streams(struct shell *shell, struct spawn *spawn)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    shell->control.fd = ends[0];
    spawn->streams[STDIN_FILENO] = ends[1];
    for (size_t stream = 0; stream < JOB_STREAMS; stream++) {
        if (command_open_pipe(ends, 0) < 0)
            return -1;
        shell->pipes[stream].fd = ends[0];
        spawn->streams[STDOUT_FILENO + stream] = ends[1];
    }
    return 0;
}

static void set_variables(struct context *context, const char *directory)
{
    static const char *const fixed[] = {"PS1=", "PS2=", "HISTFILE=", "TERM=dumb"};
    /* bash ignores this unless it names the directory that bash is in. */
    auto_free char *pwd = mem_printf("PWD=%s", directory);

    for (size_t i = 0; i < COUNT(fixed); i++)
        strings_set_variable(&context->environment, fixed[i]);
    strings_set_variable(&context->environment, pwd);
}

struct shell *shell_start(struct runner *runner, struct context *context, const char *resume_in,
                          struct timer *wake, struct err *e)
{
    static const char *const argv[] = {"/bin/bash", "--noprofile", "--norc", NULL};
    struct shell *shell = mem_new(struct shell);
    struct spawn spawn = {.context = context,
                          .enter_directory = true,
                          .resume_in = resume_in,
                          .body = spawn_program,
                          .argument = argv};

    shell->runner = runner;
    shell->control = watch_make(&runner->loop, -1, wake->callback, wake->owner);
    for (size_t stream = 0; stream < JOB_STREAMS; stream++)
        shell->pipes[stream] = watch_make(&runner->loop, -1, wake->callback, wake->owner);
    set_variables(context, resume_in ? resume_in : context->directory);

    if (open_streams(shell, &spawn) < 0)
        (void)err_sys(e, "make the shell's pipes");
    else
        shell->tree = tree_start(runner, &spawn, wake, e);
    spawn_close_streams(&spawn);
    if (!shell->tree) {
        shell_free(shell);
        return NULL;
    }
    shell->busy = true;
    buf_add_text(&shell->script, SETUP ANSWER "\n");
    shell_advance(shell);
    return shell;
}

void shell_retire(struct shell *shell)
{
    shell_end_output(shell);
    watch_close(&shell->control);
    for (size_t stream = 0; stream < JOB_STREAMS; stream++)
        drain_adopt(shell->runner, &shell->pipes[stream]);
    buf_free(&shell->script);
    buf_free(&shell->answer);
}

void shell_free(struct shell *shell)
{
    shell_retire(shell);
    if (shell->tree)
        tree_release(shell->tree);
    free(shell->directory);
    free(shell);
}
