#include "bash.h"

#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

#include "../jobs/leftovers.h"
#include "../jobs/oom.h"
#include "bash_shell.h"
#include "protocol/exit_status.h"

#define MAX_SHELLS 128
/* A shell and its keeper are two processes, and all shells together may have a quarter. */
#define PROCESSES_PER_SHELL 8
/* Those with no shell cost only their notes. A run has at most 1,000 agents. */
#define MAX_THREADS 4096
#define MAX_COMMAND_SIZE (4 * MiB)
#define MAX_TIMEOUT_MS 295000
#define START_TIMEOUT_MS 30000
#define NEVER_RAN "tool 'bash' was stopped before the command ran"
#define SHELL_ENDED                                                                               \
    "[The previous shell had ended, so this command ran in a new one, without its variables and " \
    "functions.]"
#define SHELL_CLOSED                                                                              \
    "[This thread's idle shell was closed to make room for other threads. The working directory " \
    "and background jobs are kept; shell variables and functions are gone.]"
#define SANDBOX_STOPPED                                                                         \
    "[The sandbox was stopped since the last command. Its files and the working directory are " \
    "kept; shell variables and background jobs are gone.]"

/* A tool call, or RUNNER_CLOSE_SHELL, which is a restart whose job is not a tool call. */
struct call {
    struct thread *thread;
    struct job *job;
    struct context context;
    struct buf command;
    bool restart;
    uint64_t timeout_ms;
    TAILQ_ENTRY(call) link;

    enum {
        WAITING,
        CLEARING, /* for a restart, everything is being killed */
        STARTING, /* there is a new shell, which has not answered yet */
        RUNNING,
        SETTLING, /* the command is over, and what it left behind may still be writing */
        KILLING,  /* the shell is lost, and what the command started goes with it */
        SAVING,   /* the output is too long, and is being written to a file */
    } phase;
    bool stopped;
    bool timed_out;
    bool lost_shell;
    bool out_of_memory;
    int status; /* as from wait() */
    struct moment began;
    uint64_t oom_kills;
    struct leftovers leftovers;
    size_t output_seen;
    struct bash_output output;
    struct bash_excerpt excerpt;
};

struct thread {
    struct runner *runner;
    char *id;
    struct timer wake;
    struct timer deadline;
    TAILQ_HEAD(, call) calls; /* it is the turn of the first */
    struct shell *shell;
    LIST_HEAD(, shell) retired; /* those whose background jobs live on */
    char *directory;            /* where the last shell was */
    const char *news;           /* for the next result: a shell ended between two calls */
    struct bash_saved saved;
    struct reader file_task; /* waits for the saved file to be written or removed */
    TAILQ_ENTRY(thread) link;
};

/* The caller ends the job. */
static struct job *call_free(struct call *call)
{
    struct job *job = call->job;
    struct thread *thread = call->thread;

    TAILQ_REMOVE(&thread->calls, call, link);
    TAILQ_REMOVE(&thread->runner->threads, thread, link);
    TAILQ_INSERT_TAIL(&thread->runner->threads, thread, link);
    context_free(&call->context);
    buf_free(&call->command);
    bash_output_free(&call->output);
    buf_free(&call->excerpt.text);
    free(call);
    return job;
}

static void end_call(struct call *call, enum tool_status status, const char *text)
{
    const struct thread *thread = call->thread;
    const char *directory = thread->shell ? thread->shell->directory : NULL;

    directory = directory ? directory : thread->directory;
    job_end_in_directory(call_free(call), status, span_of(text), directory ? directory : "");
}

static void retire_shell(struct thread *thread)
{
    struct shell *shell = thread->shell;

    if (shell->directory) {
        mem_replace(&thread->directory, shell->directory);
    }
    shell_retire(shell);
    LIST_INSERT_HEAD(&thread->retired, shell, link);
    thread->shell = NULL;
}

/* Frees the retired shells that have no process left, or with `all`, none that is being killed. */
static void prune_retired(struct thread *thread, bool all)
{
    LIST_FOREACH_SAFE (shell, &thread->retired, link) {
        if (!shell->tree->killing && (all || !shell->tree->keeper)) {
            LIST_REMOVE(shell, link);
            shell_free(shell);
        }
    }
}

static struct job *new_file_task(struct thread *thread)
{
    struct job *job = job_new(thread->runner, NULL, NULL);

    reader_attach(&thread->file_task, job);
    return job;
}

static struct buf *next_line(struct buf *text)
{
    if (text->size)
        buf_add_text(text, "\n");
    return text;
}

static void deliver_result(struct thread *thread, struct call *call)
{
    auto_buf struct buf text = {0};
    int status = call->status;

    if (call->stopped)
        buf_printf(&text, TOOL_STOPPED, call->job->tool);
    if (thread->news)
        buf_add_text(next_line(&text), thread->news);
    thread->news = NULL;
    if (call->excerpt.text.size)
        buf_add_text(next_line(&text), call->excerpt.text.data);
    if (call->lost_shell)
        buf_printf(next_line(&text),
                   "[The shell is gone. The next command gets a new one in %s, without this one's "
                   "variables and functions. Background jobs of earlier commands keep running.]",
                   thread->directory ? thread->directory : "the working directory");
    if (call->out_of_memory)
        oom_add_notice(next_line(&text));
    else if (status != 0 && !call->stopped && !call->timed_out)
        buf_printf(next_line(&text), "[exit status %d]", EXIT_OF_WAIT(status));
    enum tool_status ending = status != 0 || call->stopped ? TOOL_FAILED : TOOL_SUCCEEDED;
    end_call(call, call->timed_out ? TOOL_TIMED_OUT : ending, buf_text(&text));
}

static void conclude(struct thread *thread, struct call *call, int status)
{
    bool cut_short = call->stopped || call->timed_out;

    call->status = status;
    call->out_of_memory = !cut_short && oom_explains(status, call->oom_kills);
    call->output.failed = status != 0 || cut_short;
    if (call->timed_out)
        snprintf(call->output.notice, sizeof call->output.notice, "\ncommand timed out after %gs\n",
                 (double)call->timeout_ms / 1000);
    bash_output_excerpt(&call->output, &call->excerpt);
    if (!call->excerpt.lines_cut) {
        deliver_result(thread, call);
        return;
    }
    call->phase = SAVING;
    bash_saved_replace(&thread->saved, new_file_task(thread), &call->context, &call->output);
}

/* Each step_ function returns false if its phase has to wait. Any of them may free the call. */
static bool step_waiting(struct thread *thread, struct call *call)
{
    struct err e = {0};
    struct shell *shell;

    if (call->stopped) {
        end_call(call, TOOL_FAILED, NEVER_RAN);
    } else if (call->restart) {
        call->phase = CLEARING;
        if (thread->shell)
            retire_shell(thread);
        LIST_FOREACH (shell, &thread->retired, link)
            tree_kill(shell->tree);
        if (thread->saved.path)
            bash_saved_remove(&thread->saved, new_file_task(thread));
    } else {
        if (!thread->shell)
            thread->shell =
                shell_start(thread->runner, &call->context, thread->directory, &thread->wake, &e);
        call->phase = STARTING;
        timer_start(&thread->deadline, START_TIMEOUT_MS);
        if (!thread->shell)
            job_fail(call_free(call), FAILED_OTHER, &e);
    }
    return true;
}

static bool step_clearing(struct thread *thread, struct call *call)
{
    prune_retired(thread, true);
    if (!LIST_EMPTY(&thread->retired) ||
        (thread->file_task.job && !job_has_ended(thread->file_task.job)))
        return false;
    reader_detach(&thread->file_task);
    mem_replace(&thread->directory, NULL);
    thread->news = NULL;

    call->restart = false;
    call->phase = WAITING;
    if (!call->job->tool)
        job_end_done(call_free(call));
    else if (call->command.size == 0)
        end_call(call, TOOL_SUCCEEDED, "bash session restarted");
    return true;
}

static void explain_failed_start(const struct tree *tree, struct err *e)
{
    if (tree->failed && tree->failure.kind == FAILED_NOT_FOUND)
        (void)err_set(e, ENOENT,
                      "this sandbox has no /bin/bash; install bash, or use an image that has it");
    else if (tree->failed)
        *e = tree->failure.err;
    else if (tree->ended)
        (void)err_set(e, EIO, "/bin/bash ended as it started; check BASH_ENV and the free memory");
    else
        (void)err_set(e, ETIMEDOUT, "/bin/bash did not start within %ds; check BASH_ENV",
                      START_TIMEOUT_MS / 1000);
}

static bool step_starting(struct thread *thread, struct call *call)
{
    struct shell *shell = thread->shell;
    struct err e = {0};

    if (!shell->busy && call->stopped) {
        end_call(call, TOOL_FAILED, NEVER_RAN);
        return true;
    }
    if (!shell->busy) {
        call->phase = RUNNING;
        call->began = moment_now();
        call->oom_kills = oom_kill_count();
        timer_start(&thread->deadline, call->timeout_ms);
        shell_run(shell, buf_span(&call->command), &call->output);
        buf_free(&call->command);
        return true;
    }
    if (!shell->tree->ended && !call->stopped && thread->deadline.armed)
        return false;
    explain_failed_start(shell->tree, &e);
    tree_kill(shell->tree);
    retire_shell(thread);
    if (call->stopped)
        end_call(call, TOOL_FAILED, NEVER_RAN);
    else
        job_fail(call_free(call), FAILED_OTHER, &e);
    return true;
}

static bool step_running(struct thread *thread, struct call *call)
{
    const struct shell *shell = thread->shell;
    const struct tree *tree = shell->tree;

    /* The keeper's report of the shell's pid can arrive after the shell's own first answer. */
    if (!tree->ended && !tree->main)
        return false;
    if (!shell->busy || tree->ended) {
        call->phase = SETTLING;
        call->leftovers = leftovers_begin(
            (struct sweep){tree->keeper, tree->ended ? 0 : tree->main, call->began});
        return true;
    }
    if (!call->stopped && thread->deadline.armed)
        return false;
    call->timed_out = !call->stopped;
    call->phase = KILLING;
    tree_kill_since(shell->tree, call->began);
    return true;
}

static bool step_settling(struct thread *thread, struct call *call)
{
    struct shell *shell = thread->shell;
    size_t output = call->output.streams[0].size + call->output.streams[1].size;

    if (output > call->output_seen)
        leftovers_note_output(&call->leftovers);
    call->output_seen = output;

    uint64_t wait_ms =
        call->stopped || !shell->tree->keeper ? 0 : leftovers_wait_ms(&call->leftovers);
    if (wait_ms) {
        timer_start(&thread->deadline, wait_ms);
        return false;
    }
    if (shell->busy) {
        call->phase = KILLING;
        tree_kill_since(shell->tree, call->began);
        return true;
    }
    call->stopped = false; /* too late */
    shell_end_output(shell);
    conclude(thread, call, shell->status);
    return true;
}

static bool step_killing(struct thread *thread, struct call *call)
{
    const struct tree *tree = thread->shell->tree;

    if (tree->killing)
        return false;
    call->lost_shell = true;
    retire_shell(thread);
    conclude(thread, call, tree->status);
    return true;
}

static bool step_saving(struct thread *thread, struct call *call)
{
    struct wire_frame outcome;

    if (wire_next(pages_span(&thread->file_task.job->outcome), RUNNER_MAX_REPLY, &outcome) != 1)
        return false;
    reader_detach(&thread->file_task);
    bash_excerpt_add_note(&call->excerpt, outcome.type == RUNNER_DONE ? thread->saved.path : NULL);
    deliver_result(thread, call);
    return true;
}

static void thread_free(struct thread *thread)
{
    timer_stop(&thread->wake);
    timer_stop(&thread->deadline);
    TAILQ_REMOVE(&thread->runner->threads, thread, link);
    thread->runner->thread_count--;
    context_free(&thread->saved.context);
    free(thread->saved.path);
    free(thread->directory);
    free(thread->id);
    free(thread);
}

static bool is_vacant(const struct thread *thread)
{
    return !thread->shell && LIST_EMPTY(&thread->retired) && TAILQ_EMPTY(&thread->calls);
}

static void advance(void *owner)
{
    static bool (*const steps[])(struct thread *, struct call *) = {
        [WAITING] = step_waiting, [CLEARING] = step_clearing, [STARTING] = step_starting,
        [RUNNING] = step_running, [SETTLING] = step_settling, [KILLING] = step_killing,
        [SAVING] = step_saving,
    };
    struct thread *thread = owner;
    struct call *call;

    if (thread->shell)
        shell_advance(thread->shell);
    prune_retired(thread, false);
    do {
        call = TAILQ_FIRST(&thread->calls);
        if (thread->shell && thread->shell->tree->ended && (!call || call->phase == WAITING)) {
            retire_shell(thread);
            thread->news = SHELL_ENDED;
        }
    } while (call && steps[call->phase](thread, call));
    if (!call)
        timer_stop(&thread->deadline);
    if (is_vacant(thread) && !thread->directory && !thread->saved.path)
        thread_free(thread);
}

static struct thread *find_thread(struct runner *runner, const char *id)
{
    struct thread *thread;

    TAILQ_FOREACH (thread, &runner->threads, link)
        if (strcmp(thread->id, id) == 0)
            break;
    return thread;
}

static struct thread *new_thread(struct runner *runner, const char *id)
{
    struct thread *thread = mem_new(struct thread);

    thread->runner = runner;
    thread->id = mem_strdup(id);
    thread->wake = timer_make(&runner->loop, advance, thread);
    thread->deadline = timer_make(&runner->loop, advance, thread);
    thread->file_task.wake = &thread->wake;
    TAILQ_INIT(&thread->calls);
    TAILQ_INSERT_TAIL(&runner->threads, thread, link);
    runner->thread_count++;
    return thread;
}

static void stop(void *worker)
{
    struct call *call = worker;

    call->stopped = true;
    timer_start(&call->thread->wake, 0);
    if (call->phase == WAITING)
        end_call(call, TOOL_FAILED, NEVER_RAN);
}

static struct call *enqueue(struct thread *thread, struct job *job, bool restart)
{
    struct call *call = mem_new(struct call);

    call->thread = thread;
    call->job = job;
    call->restart = restart;
    TAILQ_INSERT_TAIL(&thread->calls, call, link);
    timer_start(&thread->wake, 0);
    return call;
}

static int check_call(const struct tool_input *input, struct err *e)
{
    if (input->command.size == 0 && !input->restart)
        return err_set(e, EINVAL, "command is required");
    if (input->command.size > MAX_COMMAND_SIZE)
        return err_set(e, E2BIG, "the command is longer than 4MiB; use write for large content");
    return 0;
}

/* With SIGKILL, so that no trap on EXIT cleans up what the thread still needs. */
static void close_idle_shell(struct thread *thread)
{
    if (!thread->shell->tree->ended)
        kill(thread->shell->tree->main, SIGKILL);
    retire_shell(thread);
    thread->news = SHELL_CLOSED;
}

/* Makes room for one more thread and its shell, at the cost of those that were idle longest. */
static void make_room(struct runner *runner, size_t max_shells)
{
    struct thread *thread;
    size_t shells = 0;

    TAILQ_FOREACH (thread, &runner->threads, link)
        shells += thread->shell || !TAILQ_EMPTY(&thread->calls);
    TAILQ_FOREACH (thread, &runner->threads, link) {
        if (shells >= max_shells && thread->shell && thread->shell->tree->main &&
            TAILQ_EMPTY(&thread->calls)) {
            close_idle_shell(thread);
            shells--;
        }
    }
    TAILQ_FOREACH (thread, &runner->threads, link) {
        if (runner->thread_count >= MAX_THREADS && is_vacant(thread)) {
            thread_free(thread);
            return;
        }
    }
}

void bash_call(struct job *job, const char *thread_id, const char *directory,
               uint32_t max_processes, struct context *context, const struct tool_input *input)
{
    struct thread *thread = find_thread(job->runner, thread_id);
    struct err e = {0};

    if (check_call(input, &e) < 0) {
        job_fail(job, FAILED_OTHER, &e);
        return;
    }
    if (!thread || (!thread->shell && TAILQ_EMPTY(&thread->calls))) {
        make_room(job->runner, MIN(max_processes / PROCESSES_PER_SHELL, MAX_SHELLS));
        thread = find_thread(job->runner, thread_id);
    }
    if (!thread) {
        thread = new_thread(job->runner, thread_id);
        thread->directory = *directory ? mem_strdup(directory) : NULL;
        thread->news = *directory ? SANDBOX_STOPPED : NULL;
    }

    struct call *call = enqueue(thread, job, input->restart);
    call->context = context_take(context);
    buf_add(&call->command, input->command.data, input->command.size);
    call->timeout_ms = input->timeout_ms ? MIN(input->timeout_ms, MAX_TIMEOUT_MS) : MAX_TIMEOUT_MS;
    job->worker = call;
    job->stop = stop;
}

void bash_close(struct job *job, const char *thread_id)
{
    struct thread *thread = find_thread(job->runner, thread_id);

    if (!thread) {
        job_end_done(job);
        return;
    }
    TAILQ_FOREACH_SAFE (call, &thread->calls, link)
        if (call->job->tool)
            stop(call);
    enqueue(thread, job, true);
}

uint32_t bash_process_count(const struct runner *runner)
{
    const struct thread *thread;
    uint32_t count = 0;

    TAILQ_FOREACH (thread, &runner->threads, link)
        count += thread->shell ? 2 : 0;
    return count;
}
