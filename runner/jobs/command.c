#include "command.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/io.h"
#include "drain.h"
#include "leftovers.h"
#include "oom.h"
#include "tree.h"

/* A terminal cannot tell how much output it holds. It never holds as much as this. */
#define TERMINAL_BACKLOG (128 * KiB)

struct command {
    struct job *job;
    struct tree *tree;
    struct timer wake;
    struct timer deadline;
    struct watch input;
    struct watch output[JOB_STREAMS];
    bool on_terminal;
    int terminal;  /* the command's side, held so that our side outlasts `exec >&- 2>&- <&-` */
    bool mid_line; /* the input so far does not end with a line end */
    uint64_t fed;  /* the bytes of input that came with an offset */
    enum {
        RUNNING,
        SETTLING, /* the main process has ended, and what it left behind may still be writing */
        FLUSHING, /* only `unread` bytes are still the job's output */
    } phase;
    struct leftovers leftovers;
    bool was_blocked; /* at the last look while it was settling */
    size_t unread[JOB_STREAMS];
    enum runner_ending cut_short; /* ENDED_EXIT unless something here is ending it */
    uint64_t oom_kills;
};

static void begin_settling(struct command *command)
{
    command->phase = SETTLING;
    command->job->is_ending = true;
    command->leftovers = leftovers_begin((struct sweep){.keeper = command->tree->keeper});
    timer_stop(&command->deadline);
    watch_close(&command->input);
    fd_drop(&command->terminal);
}

static bool has_writers(const struct command *command)
{
    struct pollfd streams[] = {{.fd = command->output[0].fd}, {.fd = command->output[1].fd}};

    poll(streams, COUNT(streams), 0);
    return (streams[0].fd >= 0 && !streams[0].revents) ||
           (streams[1].fd >= 0 && !streams[1].revents);
}

static bool is_blocked(const struct command *command)
{
    return job_output_room(command->job, 0) == 0 || job_output_room(command->job, 1) == 0;
}

/* Until the streams have no writer, or those that are left have fallen quiet. */
static bool has_settled(struct command *command)
{
    struct leftovers *leftovers = &command->leftovers;

    if (!command->tree->keeper || !has_writers(command))
        return true;
    if (command->was_blocked)
        leftovers_note_blocked(leftovers);
    /* A filter is worth waiting for however slow the reader is, and that reader's turn wakes us. */
    command->was_blocked = is_blocked(command) && leftovers->looks > 1 && !leftovers->are_jobs;
    if (command->was_blocked)
        return false;

    uint64_t wait_ms = leftovers_wait_ms(leftovers);
    if (wait_ms)
        timer_start(&command->wake, wait_ms);
    return wait_ms == 0;
}

static void begin_flush(struct command *command)
{
    command->phase = FLUSHING;
    for (size_t stream = 0; stream < JOB_STREAMS; stream++)
        command->unread[stream] =
            command->on_terminal ? TERMINAL_BACKLOG : pipe_backlog(command->output[stream].fd);
}

static void collect_output(struct command *command, size_t stream)
{
    struct watch *watch = &command->output[stream];
    size_t *unread = &command->unread[stream];
    size_t room = job_output_room(command->job, stream);

    if (watch->fd < 0)
        return;
    if (room > 0 && *unread > 0) {
        ssize_t got = job_read_output(command->job, stream, watch->fd, MIN(room, *unread));

        if (got == 0 || (got < 0 && errno != EAGAIN)) {
            watch_close(watch);
            return;
        }
        if (command->phase == SETTLING && got > 0)
            leftovers_note_output(&command->leftovers);
        if (command->phase == FLUSHING)
            *unread = got < 0 ? 0 : *unread - (size_t)got;
    }
    if (*unread == 0)
        drain_adopt(command->job->runner, watch);
    else if (command->phase == FLUSHING && room > 0)
        timer_start(&command->wake, 0);
    else
        watch_set(watch, room > 0 ? EPOLLIN : 0);
}

/* May free the command. */
static void finish(struct command *command)
{
    const struct tree *tree = command->tree;
    bool signalled = WIFSIGNALED(tree->status);
    enum runner_ending ending = signalled ? ENDED_SIGNAL : ENDED_EXIT;

    if (tree->failed) {
        job_fail(command->job, tree->failure.kind, &tree->failure.err);
        return;
    }
    if (command->cut_short != ENDED_EXIT)
        ending = command->cut_short;
    else if (oom_explains(tree->status, command->oom_kills))
        ending = ENDED_MEMORY;
    job_end_command(command->job, ending,
                    signalled ? WTERMSIG(tree->status) : WEXITSTATUS(tree->status));
}

static void advance(void *owner)
{
    struct command *command = owner;
    struct job *job = command->job;
    const struct tree *tree = command->tree;

    if (job_has_ended(job))
        return;
    if (job->pid != tree->main) {
        job->pid = tree->main;
        job_wake_readers(job);
    }
    /* RUNNER_STARTED comes before any output. */
    if (!job->pid && !tree->ended)
        return;
    if (command->phase == RUNNING && tree->ended && !tree->killing)
        begin_settling(command);
    if (command->phase == SETTLING && has_settled(command))
        begin_flush(command);
    for (size_t stream = 0; stream < JOB_STREAMS; stream++)
        collect_output(command, stream);
    if (command->phase != RUNNING && command->output[0].fd < 0 && command->output[1].fd < 0)
        finish(command);
}

static void input_has_room(void *owner)
{
    struct command *command = owner;

    watch_set(&command->input, 0);
    job_wake_readers(command->job);
}

static void time_out(void *owner)
{
    struct command *command = owner;

    if (command->tree->ended || command->cut_short != ENDED_EXIT)
        return;
    command->cut_short = ENDED_TIMEOUT;
    tree_terminate(command->tree);
}

static void stop(void *worker)
{
    struct command *command = worker;

    if (!command->tree->ended && command->cut_short == ENDED_EXIT)
        command->cut_short = ENDED_KILLED;
    timer_stop(&command->deadline);
    tree_kill(command->tree);
}

static int open_terminal(struct command *command, struct winsize size, struct spawn *spawn)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    int master = open("/dev/ptmx", flags | O_NONBLOCK);

    command->output[0].fd = master;
    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0)
        return -1;
    command->terminal = ioctl(master, TIOCGPTPEER, flags);
    if (command->terminal < 0)
        return -1;
    for (size_t i = 0; i < COUNT(spawn->streams); i++)
        spawn->streams[i] = command->terminal;
    command->input.fd = fcntl(master, F_DUPFD_CLOEXEC, 0);
    return command->input.fd < 0 ? -1 : 0;
}

/* A file, so that the command has all of it whatever becomes of the connection. */
static int open_input_file(struct span input, struct spawn *spawn)
{
    spawn->streams[STDIN_FILENO] = io_memory_file(input);
    return spawn->streams[STDIN_FILENO] < 0 ? -1 : 0;
}

/* The only path to a pipe is through /proc/PID/fd, which the kernel guards by itself. */
int command_open_pipe(int ends[2], int own)
{
    if (pipe_open(ends, own) < 0)
        return -1;
    if (fchmod(ends[0], 0666) == 0)
        return 0;
    fd_drop(&ends[0]);
    fd_drop(&ends[1]);
    return -1;
}

static int open_pipes(struct command *command, const struct command_request *request,
                      struct spawn *spawn)
{
    bool with_input = request->flags & EXEC_INPUT;

    if (!with_input && request->input.size && open_input_file(request->input, spawn) < 0)
        return -1;
    for (int fd = with_input ? STDIN_FILENO : STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        struct watch *watch = fd == STDIN_FILENO ? &command->input : &command->output[fd - 1];
        int ends[2], own = fd == STDIN_FILENO;

        if (command_open_pipe(ends, own) < 0)
            return -1;
        watch->fd = ends[own];
        spawn->streams[fd] = ends[!own];
    }
    return 0;
}

static int launch(struct command *command, struct context *context,
                  const struct command_request *request, struct err *e)
{
    struct spawn spawn = {.context = context,
                          .terminal = command->on_terminal,
                          .enter_directory = true,
                          .keep_layer_tool = request->flags & EXEC_LAYER_TOOL,
                          .body =
                              request->flags & EXEC_LAYER_TOOL ? spawn_layer_tool : spawn_program,
                          .argument = request->argv.items};

    if (spawn.terminal ? open_terminal(command, request->size, &spawn) < 0
                       : open_pipes(command, request, &spawn) < 0) {
        (void)err_sys(e, "make a %s", spawn.terminal ? "terminal" : "pipe");
        (void)err_remedy(e, "end some of the sandbox's commands");
    } else {
        command->tree = tree_start(command->job->runner, &spawn, &command->wake, e);
    }
    spawn_close_streams(&spawn);
    return command->tree ? 0 : -1;
}

void command_start(struct job *job, struct context *context, const struct command_request *request)
{
    struct command *command = mem_new(struct command);
    struct loop *loop = &job->runner->loop;
    struct err e = {0};

    job->released = job->transient = request->flags & EXEC_TRANSIENT;
    command->job = job;
    command->wake = timer_make(loop, advance, command);
    command->deadline = timer_make(loop, time_out, command);
    command->input = watch_make(loop, -1, input_has_room, command);
    for (size_t stream = 0; stream < JOB_STREAMS; stream++) {
        command->output[stream] = watch_make(loop, -1, advance, command);
        command->unread[stream] = SIZE_MAX;
    }
    command->on_terminal = request->flags & EXEC_TERMINAL;
    command->terminal = -1;
    command->oom_kills = oom_kill_count();

    if (launch(command, context, request, &e) < 0) {
        command_free(command);
        job_fail(job, FAILED_OTHER, &e);
        return;
    }
    job->command = command;
    job->worker = command;
    job->stop = stop;
    if (!(request->flags & EXEC_INPUT))
        command_end_input(command);
    if (request->timeout_ms)
        timer_start(&command->deadline, request->timeout_ms);
}

void command_resume(struct command *command)
{
    timer_start(&command->wake, 0);
}

void command_expire(struct command *command)
{
    time_out(command);
}

void command_note_shutdown(struct command *command, enum runner_ending ending)
{
    if (!command->tree->ended && command->cut_short == ENDED_EXIT)
        command->cut_short = ending;
}

void command_free(struct command *command)
{
    if (command->tree)
        tree_release(command->tree);
    timer_stop(&command->wake);
    timer_stop(&command->deadline);
    watch_close(&command->input);
    for (size_t stream = 0; stream < JOB_STREAMS; stream++)
        watch_close(&command->output[stream]);
    fd_drop(&command->terminal);
    free(command);
}

int command_signal(struct command *command, uint32_t signal, struct err *e)
{
    const struct tree *tree = command->tree;

    if (signal >= NSIG)
        return err_set(e, EINVAL, "there is no signal %u; give a number below %d", signal, NSIG);
    if (tree->ended)
        return 0;
    if (!tree->main)
        return err_set(e, EAGAIN, "the command is still starting; try again, or kill it");
    kill(-tree->main, (int)signal);
    return 0;
}

int command_resize(struct command *command, struct winsize size, struct err *e)
{
    if (!command->on_terminal)
        return err_set(e, ENOTTY, "the command has no terminal; start it with one");
    if (command->phase == RUNNING && ioctl(command->output[0].fd, TIOCSWINSZ, &size) < 0)
        return err_sys(e, "resize the terminal");
    return 0;
}

bool command_give_input(struct command *command, struct span *input)
{
    while (input->size > 0 && command->input.fd >= 0) {
        ssize_t written = write(command->input.fd, input->data, input->size);

        if (written < 0 && errno == EAGAIN) {
            watch_set(&command->input, EPOLLOUT);
            return false;
        }
        if (written <= 0) {
            watch_close(&command->input);
            break;
        }
        command->mid_line = input->data[written - 1] != '\n' && input->data[written - 1] != '\r';
        *input = span_after(*input, (size_t)written);
    }
    return true;
}

bool command_end_input(struct command *command)
{
    struct termios modes;

    /* A terminal has no end to close. Its end-of-file key counts only at the start of a line. */
    if (command->on_terminal && tcgetattr(command->input.fd, &modes) == 0) {
        const char keys[] = {(char)modes.c_cc[VEOF], (char)modes.c_cc[VEOF]};

        if (!command_give_input(command, &(struct span){keys, command->mid_line ? 2 : 1}))
            return false;
    }
    watch_close(&command->input);
    return true;
}

bool command_feed(struct command *command, uint64_t *offset, struct span *input)
{
    if (*offset == RUNNER_APPEND)
        return command_give_input(command, input);

    size_t size = input->size, known = MIN(size, command->fed - *offset);
    *input = (struct span){input->data + known, size - known};
    bool done = command_give_input(command, input);
    *offset += size - input->size;
    command->fed = MAX(command->fed, *offset);
    return done;
}

int command_check_offset(const struct command *command, uint64_t offset, struct err *e)
{
    if (offset == RUNNER_APPEND || offset <= command->fed)
        return 0;
    return err_set(e, EAGAIN,
                   "the command's input has reached only offset %" PRIu64 "; go on from there",
                   command->fed);
}
