#include "foreground.h"

#include <signal.h>

#include "base/units.h"
#include "cli.h"
#include "console.h"
#include "sandbox/capture.h"
#include "sandbox/services.h"
#include "settings/settings.h"
#include "terminal.h"

/* How long a command has to end by itself once this process has been told to. */
#define TERMINATION_GRACE_MS 2000
#define OWN_PROCESSES 2 /* the runner, and the keeper of a command that has just ended */

static const int caught_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};

struct foreground {
    const struct command_spec *command;
    uint64_t memory;
    struct job job;
    struct console console;
    uv_signal_t signals[COUNT(caught_signals)];
    struct timer grace;
    int last_signal;
    bool started, finished;
    int status;
    struct err explanation;
};

/* There is no log to find it in, so the first is kept to explain a failure. */
static char *network_trouble;

static void leave(struct foreground *foreground, int status)
{
    foreground->status = status;
    job_close(&foreground->job);
    uv_stop(uv_default_loop());
}

static int status_of(const struct foreground *foreground, const struct job_outcome *outcome,
                     struct err *e)
{
    *e = outcome->error;
    if (outcome->end == JOB_TIMED_OUT) {
        err_set(e, ETIME, "the command timed out after %s; --timeout sets that",
                duration_format(foreground->command->timeout_ms).text);
    } else if (outcome->end == JOB_OUT_OF_MEMORY) {
        err_set(e, ENOMEM,
                "the command was killed: the sandbox ran out of memory (limit %s); --memory or the "
                "policy's resources.memory sets that",
                size_format(foreground->memory).text);
    } else if (outcome->end == JOB_LOST || outcome->end == JOB_ANSWERED) {
        job_outcome_check(outcome, e);
        if (e->code != SANDBOX_BUDGET_SPENT || !foreground->job.sent)
            return EXIT_OWN_FAILURE;
    }
    return job_exit_status(outcome);
}

static void on_drained(struct console *console)
{
    struct foreground *foreground = CONTAINER_OF(console, struct foreground, console);

    if (console->write_error == EPIPE) {
        leave(foreground, EXIT_AFTER_SIGNAL(SIGPIPE));
    } else if (console->write_error) {
        err_set(&foreground->explanation, console->write_error,
                "cannot write the command's output: %s", strerror(console->write_error));
        leave(foreground, EXIT_OWN_FAILURE);
    } else if (foreground->finished) {
        leave(foreground, foreground->status);
    }
}

static void on_finished(struct job *job, const struct job_outcome *outcome)
{
    struct foreground *foreground = CONTAINER_OF(job, struct foreground, job);

    foreground->finished = true;
    foreground->status = status_of(foreground, outcome, &foreground->explanation);
    if (console_is_drained(&foreground->console))
        on_drained(&foreground->console);
}

static void on_started(struct job *job)
{
    struct foreground *foreground = CONTAINER_OF(job, struct foreground, job);

    if (!foreground->started)
        console_open(&foreground->console, foreground->command->flags);
    foreground->started = true;
}

static void on_output(struct job *job, int stream, struct span bytes)
{
    console_write(&CONTAINER_OF(job, struct foreground, job)->console, stream, bytes);
}

static void on_input_taken(struct job *job)
{
    console_read(&CONTAINER_OF(job, struct foreground, job)->console);
}

static void on_grace_over(struct timer *timer)
{
    struct foreground *foreground = CONTAINER_OF(timer, struct foreground, grace);

    leave(foreground, EXIT_AFTER_SIGNAL(foreground->last_signal));
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct foreground *foreground = handle->data;

    if (number == SIGWINCH) {
        uint32_t rows, columns;

        terminal_size(&rows, &columns);
        if (foreground->command->flags & EXEC_TERMINAL)
            job_resize(&foreground->job, rows, columns);
    } else if (!foreground->started || foreground->finished) {
        leave(foreground, EXIT_AFTER_SIGNAL(number));
    } else {
        job_signal(&foreground->job, number);
        if ((number == SIGTERM || number == SIGHUP) && !timer_is_set(&foreground->grace)) {
            foreground->last_signal = number;
            timer_start(&foreground->grace, TERMINATION_GRACE_MS, on_grace_over);
        }
    }
}

/* A signal that the caller had ignored, as nohup does, stays ignored. */
static void catch_signals(struct foreground *foreground)
{
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT(caught_signals); i++) {
        struct sigaction inherited;

        if (sigaction(caught_signals[i], NULL, &inherited) == 0 && inherited.sa_handler == SIG_IGN)
            continue;
        uv_signal_init(uv_default_loop(), &foreground->signals[i]);
        foreground->signals[i].data = foreground;
        uv_signal_start(&foreground->signals[i], on_signal, caught_signals[i]);
    }
}

static void on_network_trouble(struct sandbox *sandbox, const char *kind, const char *text)
{
    struct buf line = {0};

    if (network_trouble)
        return;
    buf_printf(&line, "%s: ", kind);
    text_add_printable(&line, span_of(text));
    network_trouble = line.data;
}

static void on_service_changed(struct sandbox *sandbox, const struct service_report *report)
{
    if (strcmp(report->event, "service.failed") == 0)
        cli_say("the service \"%s\" has failed: %s", report->name, report->failure);
}

struct sandbox *foreground_sandbox(struct sandbox_host *host, int launcher, struct policy *policy,
                                   struct image *image, struct err *e)
{
    if ((policy->network.mode != NETWORK_DENY && private_gateway_start(&host->gateway, e) < 0) ||
        service_user_become(service_user_find(), e) < 0)
        return NULL;
    launch_queue_init(&host->launches, launcher);
    host->service_changed = on_service_changed;
    host->network_trouble = on_network_trouble;

    struct sandbox *sandbox = sandbox_new(host, policy, image);
    sandbox->tenant = cli_tenant() ?: DEFAULT_TENANT;
    return sandbox;
}

int foreground_run(struct sandbox *sandbox, struct command_spec *command)
{
    /* Signal handlers and threads refer to it until the process ends. */
    static struct foreground foreground;
    char id[ID_LENGTH + 1];

    foreground = (struct foreground){
        .command = command,
        .memory = sandbox->policy->resources.memory,
        .job = {.started = on_started,
                .output = on_output,
                .input_taken = on_input_taken,
                .finished = on_finished},
        .console = {.job = &foreground.job, .drained = on_drained},
    };
    catch_signals(&foreground);
    if (command->flags & EXEC_TERMINAL)
        terminal_size(&command->rows, &command->columns);
    id_generate(id);
    job_run_command(&foreground.job, sandbox, id, command);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);

    terminal_restore();
    if (network_trouble && foreground.status != 0)
        cli_say("%s", network_trouble);
    if (foreground.explanation.code)
        cli_say("%s", foreground.explanation.text);
    return foreground.status;
}

bool foreground_has_left_processes(const struct sandbox *sandbox)
{
    return sandbox_pids_used(sandbox) > OWN_PROCESSES;
}

static void on_changed(struct sandbox *sandbox)
{
    if (sandbox->state == SANDBOX_STOPPED)
        uv_stop(uv_default_loop());
}

void foreground_stop(struct sandbox *sandbox)
{
    sandbox->host->changed = on_changed;
    sandbox_retire(sandbox, RETIRE_STOP, "after its command");
    if (sandbox->state != SANDBOX_STOPPED)
        uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
