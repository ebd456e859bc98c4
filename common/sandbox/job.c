#include "sandbox/job.h"

#include <sys/param.h>

#include "protocol/layer_tool.h"
#include "sandbox/channel.h"
#include "uplink.h"

#define KILL_RETRY_MS 10
/* A broken connection is nearly always a sandbox ending, which comes with a better reason. */
#define BREAK_GRACE_MS 2000

void job_close(struct job *job)
{
    sandbox_leave(&job->user);
    channel_close(&job->channel);
    channel_close(&job->killing);
    timer_stop(&job->timer);
    buf_free(&job->request);
    mem_replace(&job->id, NULL);
}

static void finish(struct job *job, const struct job_outcome *outcome)
{
    job_close(job);
    job->finished(job, outcome);
}

static void on_lost(struct sandbox_user *user, const struct err *why)
{
    finish(CONTAINER_OF(user, struct job, user),
           &(struct job_outcome){.end = JOB_LOST, .error = *why});
}

static void on_break_unexplained(struct timer *timer)
{
    struct job_outcome outcome = {.end = JOB_LOST};

    err_set(&outcome.error, EPROTO, "the connection to the sandbox's runner broke");
    finish(CONTAINER_OF(timer, struct job, timer), &outcome);
}

bool job_read_outcome(struct wire_frame *frame, struct job_outcome *outcome)
{
    static const enum job_end endings[] = {
        [ENDED_EXIT] = JOB_EXITED,       [ENDED_SIGNAL] = JOB_SIGNALLED,
        [ENDED_TIMEOUT] = JOB_TIMED_OUT, [ENDED_MEMORY] = JOB_OUT_OF_MEMORY,
        [ENDED_KILLED] = JOB_KILLED,
    };

    if (frame->type == RUNNER_DONE) {
        outcome->end = JOB_ANSWERED;
        outcome->body = frame->rest.size ? wire_get_bytes(frame) : span_of("");
        return !frame->bad;
    }

    uint32_t first = wire_get_u32(frame);
    if (frame->type == RUNNER_ENDED && first < COUNT(endings)) {
        outcome->end = endings[first];
        outcome->code = wire_get_u32(frame) & 0xff;
    } else if (frame->type == RUNNER_ENDED && first <= ENDED_BUDGET) {
        outcome->end = JOB_LOST;
        if (first == ENDED_BUDGET)
            err_set(&outcome->error, SANDBOX_BUDGET_SPENT, "the sandbox spent its budget");
        else
            err_set(&outcome->error, SANDBOX_ASKED_TO_STOP, "the sandbox was stopped");
    } else if (frame->type == RUNNER_RESULT) {
        uint32_t media = wire_get_u32(frame);

        outcome->end = JOB_ANSWERED;
        outcome->is_error = first != TOOL_SUCCEEDED;
        outcome->timed_out = first == TOOL_TIMED_OUT;
        outcome->media = media < MEDIA_COUNT ? (enum tool_media)media : MEDIA_TEXT;
        outcome->body = wire_get_bytes(frame);
        outcome->directory = frame->rest.size ? wire_get_text(frame) : NULL;
        frame->bad |= outcome->directory && strlen(outcome->directory) > 64 * KiB;
    } else if (frame->type == RUNNER_FAILED) {
        outcome->end = JOB_REFUSED;
        outcome->code = first;
        err_set(&outcome->error, EINVAL, "%s", wire_get_text(frame));
    } else {
        return false;
    }
    return !frame->bad;
}

static void take_output(struct job *job, struct wire_frame *frame)
{
    int stream = wire_get_u32(frame) == STDERR_FILENO ? STDERR_FILENO : STDOUT_FILENO;
    uint64_t offset = wire_get_u64(frame), *next = &job->offsets[stream - 1];
    struct span bytes = wire_get_bytes(frame);

    if (offset > *next && job->gap)
        job->gap(job, stream, offset - *next);
    *next = MAX(*next, offset) + bytes.size;
    if (job->output && bytes.size)
        job->output(job, stream, bytes);
}

static void on_frame(void *owner, struct wire_frame *frame)
{
    struct job_outcome outcome = {0};
    struct job *job = owner;

    if (frame && frame->type == RUNNER_STARTED) {
        job->pid = wire_get_u32(frame);
        if (job->started)
            job->started(job);
    } else if (frame && frame->type == RUNNER_OUTPUT) {
        take_output(job, frame);
    } else if (frame && job_read_outcome(frame, &outcome)) {
        finish(job, &outcome);
    } else if (channel_check_room(job->channel, &outcome.error) < 0) {
        outcome.end = JOB_LOST;
        finish(job, &outcome);
    } else {
        channel_close(&job->channel);
        channel_close(&job->killing);
        timer_start(&job->timer, BREAK_GRACE_MS, on_break_unexplained);
    }
}

static void on_written(void *owner)
{
    struct job *job = owner;

    if (job->input_taken)
        job->input_taken(job);
}

static void send_request(struct job *job, struct sandbox *sandbox)
{
    static const struct channel_handlers handlers = {on_frame, on_written};

    job->sent = true;
    job->channel = channel_open(sandbox, &job->request, &handlers, job);
    if (job->sending)
        job->sending(job);
}

static void on_ready(struct sandbox_user *user)
{
    struct job *job = CONTAINER_OF(user, struct job, user);

    send_request(job, user->sandbox);
    if (job->wants_kill)
        job_kill(job);
}

static void begin_about(struct buf *request, enum runner_frame type, const char *subject)
{
    request_begin(request, type);
    wire_put_text(request, subject);
}

/* For programs that bring their own trust roots, and would not find the gateway's CA. */
static const char *const trust_variables[] = {
    "NODE_EXTRA_CA_CERTS=" SANDBOX_CA_FILE,
    "REQUESTS_CA_BUNDLE=" SANDBOX_CA_BUNDLE,
    "SSL_CERT_FILE=" SANDBOX_CA_BUNDLE,
};

void command_put_context(struct buf *request, const struct sandbox *sandbox,
                         const struct command_spec *command)
{
    const char *user = command->user ?: sandbox_default_user(sandbox);
    const char *base = command->from_home ? "." : sandbox->image.directory ?: SANDBOX_WORKSPACE;
    const char *given = command->directory;
    auto_free char *directory = given && *given != '/' ? mem_printf("%s/%s", base, given)
                                                       : mem_strdup(given ? given : base);
    auto_strings struct strings env = {0};

    for (size_t i = 0; uplink_needs_trust(sandbox) && i < COUNT(trust_variables); i++)
        strings_add(&env, trust_variables[i]);
    strings_set_variables(&env, &sandbox->image.env);
    /* A runner of the last release cannot look them up, and never has an image with a user. */
    policy_add_variables(sandbox->policy, sandbox->image.config.user ? NULL : user, &env);
    strings_set_variables(&env, &command->env);
    wire_put_text(request, user);
    wire_put_text(request, directory);
    wire_put_strings(request, &env);
}

static void on_too_large(struct timer *timer)
{
    struct job_outcome outcome = {.end = JOB_REFUSED, .code = FAILED_OTHER};

    err_set(
        &outcome.error, E2BIG,
        "the input is larger than 64 MiB or a quarter of the sandbox's memory; send it in parts");
    finish(CONTAINER_OF(timer, struct job, timer), &outcome);
}

static void start(struct job *job, struct sandbox *sandbox, const char *id)
{
    job->id = mem_strdup(id);
    job->sent = job->wants_kill = false;
    job->offsets[0] = job->offsets[1] = job->pid = 0;
    job->user = (struct sandbox_user){.ready = on_ready,
                                      .lost = on_lost,
                                      .is_hook = job->is_hook,
                                      .despite_budget = job->despite_budget,
                                      .for_this_run = job->for_this_run};
    /* The runner holds a request whole, and must not be the one that runs out of memory. */
    if (job->request.size > MIN(RUNNER_MAX_REQUEST, sandbox->policy->resources.memory / 4))
        timer_start(&job->timer, 0, on_too_large);
    else if (job->unnoticed)
        send_request(job, sandbox);
    else
        sandbox_enter(sandbox, &job->user);
}

void job_run_command(struct job *job, struct sandbox *sandbox, const char *id,
                     const struct command_spec *command)
{
    begin_about(&job->request, RUNNER_EXEC, id);
    command_put_context(&job->request, sandbox, command);
    wire_put_strings(&job->request, &command->argv);
    wire_put_u32(&job->request, command->flags);
    wire_put_u64(&job->request, command->timeout_ms);
    wire_put_u32(&job->request, command->rows);
    wire_put_u32(&job->request, command->columns);
    wire_put_bytes(&job->request, command->input);
    wire_put_text(&job->request, command->label ? command->label : "");
    wire_put_text(&job->request, command->note ? command->note : "");
    start(job, sandbox, id);
}

void job_call_tool(struct job *job, struct sandbox *sandbox, const char *id, const char *thread,
                   const char *directory, struct span input)
{
    begin_about(&job->request, RUNNER_TOOL, id);
    command_put_context(&job->request, sandbox,
                        &(struct command_spec){.directory = SANDBOX_WORKSPACE});
    wire_put_text(&job->request, thread);
    buf_add(&job->request, input.data, input.size);
    wire_put_text(&job->request, directory ? directory : "");
    wire_put_u32(&job->request, sandbox->policy->resources.pids);
    start(job, sandbox, id);
}

void job_attach_at(struct job *job, struct sandbox *sandbox, const char *id,
                   const uint64_t offsets[2], enum runner_interest interest)
{
    begin_about(&job->request, RUNNER_ATTACH, id);
    wire_put_u64(&job->request, offsets[0]);
    wire_put_u64(&job->request, offsets[1]);
    wire_put_u32(&job->request, interest);
    start(job, sandbox, id);
    memcpy(job->offsets, offsets, sizeof job->offsets);
}

void job_attach(struct job *job, struct sandbox *sandbox, const char *id)
{
    job_attach_at(job, sandbox, id, (uint64_t[]){0, 0}, INTEREST_OUTPUT);
    job->sent = true;
}

void job_ask(struct job *job, struct sandbox *sandbox, enum runner_frame type, const char *id,
             struct span fields)
{
    begin_about(&job->request, type, id);
    buf_add(&job->request, fields.data, fields.size);
    start(job, sandbox, id);
}

void job_send_input(struct job *job, struct span bytes)
{
    struct buf frames = {0};

    if (!job->channel)
        return;
    for (size_t at = 0; at < bytes.size; at += RUNNER_MAX_CHUNK) {
        size_t begun = wire_begin(&frames, RUNNER_INPUT);

        wire_put_bytes(&frames,
                       (struct span){bytes.data + at, MIN(bytes.size - at, RUNNER_MAX_CHUNK)});
        wire_end(&frames, begun);
    }
    channel_send(job->channel, &frames);
}

static void send_mark(struct job *job, enum runner_frame type)
{
    struct buf frame = {0};

    if (!job->channel)
        return;
    wire_end(&frame, wire_begin(&frame, type));
    channel_send(job->channel, &frame);
}

void job_end_input(struct job *job)
{
    send_mark(job, RUNNER_INPUT_END);
}

void job_sync_input(struct job *job)
{
    send_mark(job, RUNNER_INPUT_SYNC);
}

void job_pause_output(struct job *job, bool paused)
{
    if (job->channel)
        channel_pause(job->channel, paused);
}

static void order(struct sandbox *sandbox, enum runner_frame type, const char *subject,
                  const uint32_t *numbers, size_t count)
{
    struct buf request = {0};

    begin_about(&request, type, subject);
    for (size_t i = 0; i < count; i++)
        wire_put_u32(&request, numbers[i]);
    channel_order(sandbox, &request);
}

void job_signal(struct job *job, int signal)
{
    if (job->channel)
        order(job->user.sandbox, RUNNER_SIGNAL, job->id, (uint32_t[]){(uint32_t)signal}, 1);
}

void job_resize(struct job *job, uint32_t rows, uint32_t columns)
{
    if (job->channel)
        order(job->user.sandbox, RUNNER_RESIZE, job->id, (uint32_t[]){rows, columns}, 2);
}

void job_release(struct sandbox *sandbox, const char *id)
{
    order(sandbox, RUNNER_RELEASE, id, NULL, 0);
}

void job_abandon(struct sandbox *sandbox, const char *id)
{
    order(sandbox, RUNNER_KILL, id, NULL, 0);
    job_release(sandbox, id);
}

void job_close_shell(struct sandbox *sandbox, const char *thread)
{
    order(sandbox, RUNNER_CLOSE_SHELL, thread, NULL, 0);
}

static void on_killed_unsent(struct timer *timer)
{
    finish(CONTAINER_OF(timer, struct job, timer), &(struct job_outcome){.end = JOB_KILLED});
}

static void on_kill_due(struct timer *timer)
{
    job_kill(CONTAINER_OF(timer, struct job, timer));
}

/* The kill has a connection of its own, and can overtake the request that starts the job. */
static void on_kill_answered(void *owner, struct wire_frame *frame)
{
    struct job *job = owner;

    channel_close(&job->killing);
    if (!frame || frame->type != RUNNER_DONE)
        timer_start(&job->timer, KILL_RETRY_MS, on_kill_due);
}

void job_kill(struct job *job)
{
    static const struct channel_handlers handlers = {.frame = on_kill_answered};
    struct buf request = {0};

    job->wants_kill = true;
    if (job->id && !job->sent) {
        sandbox_leave(&job->user);
        timer_start(&job->timer, 0, on_killed_unsent);
    } else if (job->channel && !job->killing) {
        begin_about(&request, RUNNER_KILL, job->id);
        job->killing = channel_open(job->user.sandbox, &request, &handlers, job);
    }
}
