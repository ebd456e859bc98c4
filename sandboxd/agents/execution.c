#include "execution.h"

#include <inttypes.h>

#include "tool_call.h"

/* The runner has limits of its own, which are shorter. This is for a runner that is stuck. */
#define CALL_LIMIT_MS 330000
#define KILL_LIMIT_MS 15000
#define LARGEST_ENCODED_ON_LOOP (256 * KiB)

struct result {
    char *id, *notice;
    bool custom, is_error;
    enum tool_media media;
    struct buf body, request;
};

void execution_free(struct execution *execution)
{
    struct session *session = execution->session;

    TAILQ_REMOVE(&session->executions, execution, link);
    sandbox_leave(&execution->user);
    db_abandon(&execution->noting);
    job_close(&execution->job);
    timer_stop(&execution->timer);
    chore_abandon(&execution->encoding);
    delivery_close(&execution->delivery);
    buf_free(&execution->input);
    free(execution->id);
    free(execution->name);
    free(execution->thread);
    free(execution->lane);
    free(execution->notice);
    free(execution->directory);
    free(execution);
    session->active_at = loop_now();
    session_reconsider(session);
}

/* Until the journal has the result, the runner's copy is what shows that the call has run. */
static void on_result_saved(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct execution *execution = CONTAINER_OF(wait, struct execution, noting);

    if (!failure && execution->user.sandbox)
        job_release(execution->user.sandbox, execution->id);
    sandbox_leave(&execution->user);
    delivery_start(execution);
}

static void encode(void *data)
{
    struct result *result = data;

    tool_result_encode(&result->request, &(struct tool_answer){.call_id = result->id,
                                                               .custom = result->custom,
                                                               .is_error = result->is_error,
                                                               .media = result->media,
                                                               .body = buf_span(&result->body),
                                                               .notice = result->notice});
}

static void on_encoded(struct chore *chore, void *data)
{
    struct execution *execution = CONTAINER_OF(chore, struct execution, encoding);
    struct journal *journal = &execution->session->journal;
    struct result *result = data;

    execution->noting.done = on_result_saved;
    journal_note_result(journal, execution->id, buf_take(&result->request).data,
                        &execution->noting);
    if (execution->directory)
        journal_note_directory(journal, execution->id, execution->thread, execution->directory);
}

static void free_result(void *data)
{
    struct result *result = data;

    free(result->id);
    free(result->notice);
    buf_free(&result->body);
    buf_free(&result->request);
    free(result);
}

static void answer(struct execution *execution, bool is_error, enum tool_media media,
                   struct span body)
{
    static const struct chore_steps steps = {encode, on_encoded, free_result};
    const struct session *session = execution->session;
    struct result *result = mem_new(struct result);

    execution->phase = EXECUTION_SAVING;
    timer_stop(&execution->timer);
    job_close(&execution->job);
    log_info(&session->scope.about, is_error ? "call failed" : "call succeeded",
             .call = execution->id, .tool = execution->name,
             .duration_ms = loop_now() - execution->began_at);

    *result = (struct result){.id = mem_strdup(execution->id),
                              .custom = execution->custom,
                              .is_error = is_error,
                              .media = media};
    /* A notice is not spent on a result that the agent may never see. */
    if (session->journal.notice && !execution->cancelled) {
        execution->notice = mem_strdup(session->journal.notice);
        result->notice = mem_strdup(session->journal.notice);
    }
    buf_add(&result->body, body.data, body.size);
    if (body.size > LARGEST_ENCODED_ON_LOOP) {
        chore_start(&execution->encoding, &steps, result);
        return;
    }
    encode(result);
    on_encoded(&execution->encoding, result);
    free_result(result);
}

static void fail(struct execution *execution, const char *what, const char *why)
{
    auto_free char *text =
        mem_printf("tool '%s' %s%s%s", execution->name, what, why ? ": " : "", why ? why : "");

    answer(execution, true, MEDIA_TEXT, span_of(text));
}

static void fail_unknown(struct execution *execution)
{
    fail(execution, "had started when its sandbox went down, so its outcome is unknown",
         "it was not run again; check what it did before repeating it");
}

static void on_job_finished(struct job *job, const struct job_outcome *outcome)
{
    struct execution *execution = CONTAINER_OF(job, struct execution, job);

    if (outcome->end == JOB_ANSWERED) {
        execution->directory = outcome->directory ? mem_strdup(outcome->directory) : NULL;
        answer(execution, outcome->is_error, outcome->media, outcome->body);
    } else if (outcome->end == JOB_REFUSED && outcome->code == FAILED_UNKNOWN_JOB &&
               execution->resumed) {
        /* The same runner has never heard of it, so it can be started as new. */
        journal_forget(&execution->session->journal, execution->id);
        execution_free(execution);
    } else if (outcome->end == JOB_KILLED && !job->sent) {
        fail(execution, "was stopped before it started", NULL);
    } else if (outcome->end == JOB_REFUSED || !job->sent) {
        fail(execution, "did not run", outcome->error.text);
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
        sandbox_stop(execution->user.sandbox, "because it no longer answered");
    fail(execution, "timed out", "the sandbox no longer answered, and was restarted");
}

static void note_running(struct execution *execution)
{
    execution->phase = EXECUTION_RUNNING;
    timer_start(&execution->timer, execution->cancelled ? KILL_LIMIT_MS : CALL_LIMIT_MS,
                on_unanswered);
    if (execution->cancelled)
        job_kill(&execution->job);
}

static void on_start_noted(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct execution *execution = CONTAINER_OF(wait, struct execution, noting);

    if (failure) {
        fail(execution, "did not run", failure->text);
        return;
    }
    job_call_tool(&execution->job, execution->user.sandbox, execution->id, execution->thread,
                  map_get(&execution->session->journal.directories, execution->thread),
                  buf_span(&execution->input));
    buf_free(&execution->input);
    note_running(execution);
}

static void on_sandbox_ready(struct sandbox_user *user)
{
    struct execution *execution = CONTAINER_OF(user, struct execution, user);
    struct journal *journal = &execution->session->journal;
    auto_free char *run =
        mem_printf("%s/%" PRIu64, user->sandbox->id, user->sandbox->facts.run_started_ms);

    if (!execution->resumed) {
        execution->phase = EXECUTION_NOTING;
        execution->noting.done = on_start_noted;
        journal_note_start(journal, execution->id, run, &execution->noting);
    } else if (strcmp(journal_find(journal, execution->id)->run, run) == 0) {
        job_attach(&execution->job, user->sandbox, execution->id);
        note_running(execution);
    } else {
        fail_unknown(execution);
    }
}

/* Once there is a job, that hears of it too, and knows more. */
static void on_sandbox_lost(struct sandbox_user *user, const struct err *why)
{
    struct execution *execution = CONTAINER_OF(user, struct execution, user);

    if (execution->phase >= EXECUTION_RUNNING)
        return;
    if (execution->resumed)
        fail_unknown(execution);
    else
        fail(execution, "did not run", why->text);
}

static void begin(struct execution *execution, const struct call *call)
{
    enum tool_kind kind;
    struct err e = {0};

    if (!execution->resumed && call->interrupt == INTERRUPT_DONE) {
        fail(execution, "was stopped before it started", "the session was interrupted");
        return;
    }
    if (!execution->resumed && tool_kind_named(call->name, &kind) &&
        tool_call_encode(kind, call->input, &execution->input, &e) < 0) {
        answer(execution, true, MEDIA_TEXT, span_of(e.text));
        return;
    }

    struct sandbox *sandbox = session_sandbox(execution->session, &e);
    if (sandbox)
        sandbox_enter(sandbox, &execution->user);
    else
        on_sandbox_lost(&execution->user, &e);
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
        .job.finished = on_job_finished,
    };
    TAILQ_INSERT_TAIL(&session->executions, execution, link);
    if (entry && entry->result)
        execution->phase = EXECUTION_DELIVERING;
    else
        begin(execution, call);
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
    if (execution->cancelled || execution->phase == EXECUTION_SAVING || !is_voided(execution))
        return;

    /* One that has not begun leaves no trace, and is due again for whoever serves the session next.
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
