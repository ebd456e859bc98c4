#include "execution.h"

#include <inttypes.h>

#include "tool_call.h"

/* The runner has limits of its own, which are shorter. This is for a runner that is stuck. */
#define CALL_LIMIT_MS 330000
#define KILL_LIMIT_MS 15000
#define MAX_COMMAND_OUTPUT (100 * KiB)

void execution_free(struct execution *execution)
{
    struct session *session = execution->session;

    TAILQ_REMOVE(&session->executions, execution, link);
    sandbox_leave(&execution->user);
    db_abandon(&execution->noting);
    capture_close(&execution->capture);
    timer_stop(&execution->timer);
    answer_abandon(execution);
    delivery_close(&execution->delivery);
    buf_free(&execution->input);
    free(execution->id);
    free(execution->name);
    free(execution->thread);
    free(execution->lane);
    free(execution->notice);
    free(execution->cause);
    free(execution->directory);
    free(execution->tool.command);
    free(execution);
    session->active_at = loop_now();
    session_reconsider(session);
}

static void fail(struct execution *execution, const char *what, const char *why)
{
    auto_free char *text =
        mem_printf("tool '%s' %s%s%s", execution->name, what, why ? ": " : "", why ? why : "");

    if (!execution->cause)
        execution->cause = mem_strdup(text);
    answer_give(execution, true, MEDIA_TEXT, span_of(text));
}

static void fail_unknown(struct execution *execution)
{
    fail(execution, "had started when its sandbox went down, so its outcome is unknown",
         "it was not run again; check what it did before repeating it");
}

static void add_line(struct buf *text, struct span line)
{
    if (line.size && text->size && text->data[text->size - 1] != '\n')
        buf_add_text(text, "\n");
    buf_add(text, line.data, line.size);
}

/* A custom tool answers on standard output. What else there is matters only if it failed. */
static void answer_from_command(struct execution *execution, const struct job_outcome *outcome)
{
    struct capture *capture = &execution->capture;
    auto_buf struct buf text = buf_take(&capture->output);
    struct err e = {0};
    bool failed = job_outcome_check(outcome, &e) < 0;
    auto_free char *ending = mem_printf("[%s]", e.text);

    if (capture->overflowed && text.size == MAX_COMMAND_OUTPUT)
        add_line(&text, span_of("[output truncated at 102400 bytes]"));
    if (failed) {
        add_line(&text, buf_span(&capture->errors));
        add_line(&text, span_of(ending));
    }
    answer_give(execution, failed, MEDIA_TEXT, buf_span(&text));
}

static void on_job_finished(struct capture *capture, const struct job_outcome *outcome)
{
    struct execution *execution = CONTAINER_OF(capture, struct execution, capture);
    const struct job *job = &capture->job;

    if (outcome->end == JOB_ANSWERED) {
        execution->directory = outcome->directory ? mem_strdup(outcome->directory) : NULL;
        if (outcome->timed_out && !execution->cause)
            execution->cause = mem_strdup("timed out");
        answer_give(execution, outcome->is_error, outcome->media, outcome->body);
    } else if (outcome->end == JOB_REFUSED && outcome->code == FAILED_UNKNOWN_JOB &&
               execution->resumed) {
        /* The same runner has never heard of it, so it can be started as new. */
        journal_forget(&execution->session->journal, execution->id);
        execution_free(execution);
    } else if (outcome->end == JOB_KILLED && !job->sent) {
        fail(execution, "was stopped before it started", NULL);
    } else if (outcome->end == JOB_REFUSED || !job->sent) {
        fail(execution, "did not run", outcome->error.text);
    } else if (outcome->end != JOB_KILLED && outcome->end != JOB_LOST) {
        answer_from_command(execution, outcome);
    } else {
        fail(execution, "was stopped, and may have done some or all of its work",
             outcome->error.code ? outcome->error.text : NULL);
    }
}

/* A runner that does not answer is of no use to later calls either. */
static void on_unanswered(struct timer *timer)
{
    struct execution *execution = CONTAINER_OF(timer, struct execution, timer);

    if (execution->user.sandbox)
        sandbox_kill(execution->user.sandbox, "because it no longer answered");
    fail(execution, "timed out", "the sandbox no longer answered, and was restarted");
}

static void note_running(struct execution *execution)
{
    execution->phase = EXECUTION_RUNNING;
    timer_start(&execution->timer, execution->cancelled ? KILL_LIMIT_MS : CALL_LIMIT_MS,
                on_unanswered);
    if (execution->cancelled)
        job_kill(&execution->capture.job);
}

/* Of the input, only what says what the call acts on. */
static void record_start(const struct execution *execution)
{
    static const char *const keys[] = {"command", "file_path", "pattern"};
    const struct call *call = calls_find(execution->session->feed.calls, execution->id);
    struct activity_event event = {
        .kind = "call.started", .call = execution->id, .tool = execution->name};

    for (size_t i = 0; call && !execution->tool.command && !event.detail && i < COUNT(keys); i++)
        event.detail = json_get_text(call->input, keys[i]);
    session_record(execution->session, event);
}

static void send_to_sandbox(struct execution *execution)
{
    struct sandbox *sandbox = execution->user.sandbox;
    struct command_spec spec;

    if (!execution->tool.command) {
        capture_call_tool(&execution->capture, sandbox, execution->id, execution->thread,
                          map_get(&execution->session->journal.directories, execution->thread),
                          buf_span(&execution->input));
        buf_free(&execution->input);
        return;
    }
    command_spec_from_policy(&spec, sandbox, &execution->tool);
    spec.input = buf_span(&execution->input);
    capture_start(&execution->capture, sandbox, execution->id, &spec);
    command_spec_free(&spec);
}

static void on_start_noted(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct execution *execution = CONTAINER_OF(wait, struct execution, noting);

    if (failure) {
        fail(execution, "did not run", failure->text);
        return;
    }
    record_start(execution);
    send_to_sandbox(execution);
    note_running(execution);
}

static char *run_of(const struct sandbox *sandbox)
{
    return mem_printf("%s/%" PRIu64, sandbox->id, sandbox->facts.run_started_ms);
}

static void start_when_stocked(struct execution *execution)
{
    struct session *session = execution->session;
    struct err e = {0};
    int stocked = workspace_stock(&session->workspace, execution->user.sandbox, &e);

    if (stocked < 0) {
        fail(execution, "did not run", e.text);
    } else if (stocked) {
        auto_free char *run = run_of(execution->user.sandbox);

        execution->phase = EXECUTION_NOTING;
        execution->noting.done = on_start_noted;
        journal_note_start(&session->journal, execution->id, run, &execution->noting);
    }
}

static void on_sandbox_ready(struct sandbox_user *user)
{
    struct execution *execution = CONTAINER_OF(user, struct execution, user);
    auto_free char *run = run_of(user->sandbox);

    if (execution->phase != EXECUTION_WAITING)
        return;
    if (!execution->resumed) {
        session_reconsider(execution->session);
    } else if (strcmp(journal_find(&execution->session->journal, execution->id)->run, run) == 0) {
        capture_attach(&execution->capture, user->sandbox, execution->id);
        note_running(execution);
    } else {
        fail_unknown(execution);
    }
}

/* A job that has been sent hears of the loss too, and can say more about the call. */
static void on_sandbox_lost(struct sandbox_user *user, const struct err *why)
{
    struct execution *execution = CONTAINER_OF(user, struct execution, user);

    if (execution->phase >= EXECUTION_RUNNING)
        return;
    /* That reason quotes the command's output. */
    if (why->code == SANDBOX_HOOK_FAILED)
        execution->cause = mem_strdup("the policy's startup command or one of its services failed");
    if (execution->resumed)
        fail_unknown(execution);
    else if (!execution->session->arrival.is_over)
        fail(execution,
             "did not run here, and if another host had begun it, its outcome is unknown",
             why->text);
    else
        fail(execution, "did not run", why->text);
}

/* On failure, the text is the whole result. */
static int read_input(struct execution *execution, const struct call *call, struct err *e)
{
    enum tool_kind kind;
    const struct policy_command *custom = session_custom_tool(execution->session, call);

    if (custom)
        execution->tool = (struct policy_command){mem_strdup(custom->command), custom->timeout_ms};
    if (execution->tool.command && call->input)
        json_print(&execution->input, call->input, false);
    if (execution->tool.command)
        buf_add_text(&execution->input, call->input ? "\n" : "{}\n");
    else if (tool_kind_named(call->name, &kind))
        return tool_call_encode(kind, call->input, &execution->input, e);
    return 0;
}

/* `call` is NULL for one that is resumed. */
static void begin(struct execution *execution, const struct call *call)
{
    const char *worker_failure = own_worker_failure(execution->session->workspace.worker);
    struct err e = {0};

    if (call && call->interrupt == INTERRUPT_DONE)
        fail(execution, "was stopped before it started", "the session was interrupted");
    else if (call && worker_failure)
        fail(execution, "got no result, as the host's worker for this session keeps failing",
             worker_failure);
    else if (workspace_enter(&execution->session->workspace, &execution->user, &e) < 0)
        on_sandbox_lost(&execution->user, &e);
    else if (call && read_input(execution, call, &e) < 0)
        answer_give(execution, true, MEDIA_TEXT, span_of(e.text));
}

void execution_start(struct session *session, const char *id)
{
    const struct journal_entry *entry = journal_find(&session->journal, id);
    const struct call *call = calls_find(session->feed.calls, id);
    struct execution *execution = mem_new(struct execution);
    bool known = call && call->name;

    *execution = (struct execution){
        .session = session,
        .id = mem_strdup(id),
        .name = mem_strdup(known ? call->name : ""),
        .thread = mem_strdup(known ? call->thread : ""),
        .lane = known ? calls_lane(session->feed.calls, call) : mem_strdup(id),
        .custom = known && call->custom,
        .began_at = loop_now(),
        .resumed = entry != NULL,
        .user = {.ready = on_sandbox_ready, .lost = on_sandbox_lost},
        .capture = {.done = on_job_finished, .limit = MAX_COMMAND_OUTPUT},
    };
    TAILQ_INSERT_TAIL(&session->executions, execution, link);
    if (entry && entry->result)
        execution->phase = EXECUTION_DELIVERING;
    else
        begin(execution, entry ? NULL : call);
    session_reconsider(session);
}

static bool is_voided(const struct execution *execution)
{
    const struct calls *calls = execution->session->feed.calls;
    const struct call *call = calls_find(calls, execution->id);
    bool has_begun = execution->resumed || execution->phase == EXECUTION_RUNNING;

    /* One that runs is left alone when the turn merely ends. */
    if (!has_begun && call && !call_is_awaited(call))
        return true;
    return execution->session->ending || calls_has_result(calls, execution->id) ||
           (call && (call->interrupt == INTERRUPT_DONE || call->thread_state == THREAD_MOVED_ON)) ||
           calls_thread_ended(calls, execution->thread);
}

void execution_review(struct execution *execution)
{
    if (execution->phase == EXECUTION_DELIVERING) {
        delivery_review(execution);
        return;
    }
    if (execution->cancelled || execution->phase == EXECUTION_SAVING)
        return;
    if (!is_voided(execution)) {
        if (execution->phase == EXECUTION_WAITING && !execution->resumed &&
            execution->user.told_ready)
            start_when_stocked(execution);
        return;
    }

    /*
     * One that has not begun leaves no trace, and is due again for whoever serves
     * the session next.
     */
    if (execution->phase != EXECUTION_RUNNING && !execution->resumed) {
        if (execution->phase == EXECUTION_NOTING)
            journal_forget(&execution->session->journal, execution->id);
        execution_free(execution);
        return;
    }
    execution->cancelled = true;
    if (execution->phase == EXECUTION_RUNNING)
        note_running(execution);
}
