/*
 * The events about commands. A caller's relay sees most endings. To learn of the others, the daemon
 * keeps one request open to each runner, however many commands that has.
 */
#include "api/commands/commands.h"
#include "core/registry.h"

/* More than an honest runner runs. */
#define MAX_RUNNING 512
#define MAX_ANSWER (512 * KiB)
/* Between requests, so that neither many commands nor a hostile runner keep the daemon busy. */
#define REST_MS 50
/* The request for endings can overtake the one that starts a command. */
#define ARRIVAL_MS 2000

/* Of one run of a sandbox. */
struct history {
    struct sandbox *sandbox;
    struct map running; /* by id, the loop's time at its start; no other ending is recorded */
    struct job job;
    struct timer rest;
    bool has_services;
    bool is_inherited; /* the runner has yet to say what the last daemon started */
    struct db_wait last_event;
    char *last_event_time; /* under the last daemon, which knew of no later ending */
};

static struct map histories; /* by the sandbox's id */

static void record_end(const struct sandbox *sandbox, const char *id,
                       const struct job_outcome *outcome)
{
    struct err why = {0};
    struct command_ending ending = command_ending_of(sandbox, outcome, &why);
    bool may_quote_output = why.code == SANDBOX_FINISH_FAILED;

    registry_record(sandbox->owner,
                    (struct activity_event){.kind = "command.ended",
                                            .call = id,
                                            .outcome = ending.status ? "error" : "ok",
                                            .ended = ending.name,
                                            .exit_code = ending.status,
                                            .detail = may_quote_output ? NULL : why.text});
}

void history_note_end(const struct sandbox *sandbox, const char *id,
                      const struct job_outcome *outcome)
{
    struct history *history = map_get(&histories, sandbox->id);

    /* Either it runs on, or the end of the run accounts for it. */
    if (!history || outcome->end == JOB_LOST || !map_get(&history->running, id))
        return;
    free(map_remove(&history->running, id));
    record_end(sandbox, id, outcome);
}

static void ask(struct timer *timer);

static void ask_soon(struct history *history)
{
    timer_ensure(&history->rest, REST_MS, ask);
}

static void take_ending(struct history *history, struct wire_frame *endings)
{
    const char *id = command_id_of(wire_get_text(endings));
    const uint64_t *began = id ? map_get(&history->running, id) : NULL;
    struct job_outcome outcome = {0};
    struct wire_frame last;

    if (wire_next(wire_get_bytes(endings), MAX_ANSWER, &last) > 0 && began &&
        job_read_outcome(&last, &outcome))
        history_note_end(history->sandbox, id, &outcome);
    else if (began && loop_now() - *began > ARRIVAL_MS)
        free(map_remove(&history->running, id));
}

/* After a failure, the next command brings another try. */
static void on_endings(struct job *job, const struct job_outcome *outcome)
{
    struct history *history = CONTAINER_OF(job, struct history, job);
    struct wire_frame endings = {.rest = outcome->body};

    if (outcome->end != JOB_ANSWERED || outcome->body.size > MAX_ANSWER)
        return;
    for (size_t i = 0; i < MAX_RUNNING && endings.rest.size && !endings.bad; i++)
        take_ending(history, &endings);
    ask_soon(history);
}

static void add_job_name(const char *id, void *began, void *names)
{
    strings_take(names, command_job_name(id));
}

static void ask(struct timer *timer)
{
    struct history *history = CONTAINER_OF(timer, struct history, rest);
    auto_strings struct strings names = {0};
    auto_buf struct buf fields = {0};

    if (history->is_inherited || !sandbox_has_processes(history->sandbox))
        return;
    job_close(&history->job);
    if (history->running.count == 0)
        return;
    map_each(&history->running, add_job_name, &names);
    wire_put_strings(&fields, &names);
    history->job.finished = on_endings;
    command_ask(&history->job, history->sandbox, RUNNER_AWAIT_ENDINGS, NULL, buf_span(&fields));
}

static void follow(struct history *history, const char *id)
{
    if (history->running.count < MAX_RUNNING && !map_get(&history->running, id))
        map_put(&history->running, id, mem_copy(&(uint64_t){loop_now()}, sizeof(uint64_t)));
    ask_soon(history);
}

static struct history *history_of(struct sandbox *sandbox)
{
    struct history *history = map_get(&histories, sandbox->id);

    if (!history) {
        history = mem_new(struct history);
        *history = (struct history){.sandbox = sandbox, .job.unnoticed = true};
        map_put(&histories, sandbox->id, history);
    }
    return history;
}

struct command_origin command_origin_make(const char *caller, const struct sandbox *sandbox,
                                          const struct command_spec *spec)
{
    return (struct command_origin){.caller = mem_strdup(caller),
                                   .user = mem_strdup(spec->user ?: sandbox_default_user(sandbox)),
                                   .label = command_label(&spec->argv)};
}

void command_origin_free(struct command_origin *origin)
{
    free(origin->caller);
    free(origin->user);
    free(origin->label);
}

void history_note_start(struct sandbox *sandbox, const char *id,
                        const struct command_origin *origin)
{
    /* In its first run, no earlier command can have the id. */
    if (sandbox->facts.running_ms)
        ended_commands_forget(sandbox, id);
    registry_record(sandbox->owner, (struct activity_event){.kind = "command.started",
                                                            .call = id,
                                                            .caller = origin->caller,
                                                            .user = origin->user,
                                                            .detail = origin->label});
    follow(history_of(sandbox), id);
}

void history_note_services(struct sandbox *sandbox)
{
    struct history *history = history_of(sandbox);

    for (size_t i = 0; !history->has_services && i < sandbox_service_count(sandbox); i++) {
        struct service_status service = sandbox_service(sandbox, i);
        auto_free char *id = service_command_id(service.name);

        ended_commands_forget(sandbox, id);
        if (strcmp(id, ENTRY_COMMAND) == 0)
            follow(history, id);
    }
    history->has_services = true;
}

static void on_listed(struct job *job, const struct job_outcome *outcome)
{
    struct history *history = CONTAINER_OF(job, struct history, job);
    auto_json cJSON *commands = commands_describe(history->sandbox, outcome->body);
    const cJSON *command;

    cJSON_ArrayForEach (command, commands) {
        const char *ended_at = json_get_text(command, "ended_at");

        if (!ended_at || strcmp(ended_at, history->last_event_time ?: ended_at) > 0)
            follow(history, json_get_text(command, "id"));
    }
    history->is_inherited = false;
    ask_soon(history);
}

static void ask_for_list(struct history *history)
{
    enum sandbox_state state = history->sandbox->state;

    if (!history->is_inherited || history->job.sent || history->last_event.pending ||
        (state != SANDBOX_RUNNING && state != SANDBOX_PAUSED) ||
        !sandbox_has_processes(history->sandbox))
        return;
    history->job.finished = on_listed;
    command_ask(&history->job, history->sandbox, RUNNER_LIST, NULL, span_of(""));
}

static void on_last_event(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct history *history = CONTAINER_OF(wait, struct history, last_event);

    history->last_event_time = json_copy_text(cJSON_GetArrayItem(rows, 0), "time");
    ask_for_list(history);
}

void history_inherit(struct sandbox *sandbox)
{
    struct history *history = history_of(sandbox);

    history->is_inherited = true;
    history->has_services = sandbox->facts.has_disk && sandbox->facts.run_started_ms;
    history->last_event.done = on_last_event;
    activity_read_last_time(((const struct entry *)sandbox->owner)->registry->activity,
                            &history->last_event, sandbox->id);
}

static void record_loss(const char *id, void *began, void *context)
{
    const struct sandbox *sandbox = context;
    struct job_outcome outcome = {.end = JOB_LOST};

    err_set(&outcome.error, SANDBOX_ASKED_TO_STOP, "the sandbox was stopped");
    outcome.error = sandbox->reason ? *sandbox->reason : outcome.error;
    record_end(sandbox, id, &outcome);
}

static void end_history(struct sandbox *sandbox)
{
    struct history *history = map_remove(&histories, sandbox->id);

    if (!history)
        return;
    map_each(&history->running, record_loss, sandbox);
    map_clear(&history->running, free);
    job_close(&history->job);
    timer_stop(&history->rest);
    db_abandon(&history->last_event);
    free(history->last_event_time);
    free(history);
}

static void note_last_ending(const struct command_record *record, void *sandbox)
{
    if (record->has_ended)
        history_note_end(sandbox, record->id, &record->outcome);
}

void history_note_shutdown(struct sandbox *sandbox, struct span answer)
{
    for (struct wire_frame all = {.rest = answer}; all.rest.size && !all.bad; wire_get_bytes(&all))
        commands_each(wire_get_bytes(&all), note_last_ending, sandbox);
    end_history(sandbox);
}

void history_note_state(struct sandbox *sandbox)
{
    struct history *history = map_get(&histories, sandbox->id);

    if (history && sandbox_is_live(sandbox))
        ask_for_list(history);
    else if (sandbox->state != SANDBOX_STOPPING || !sandbox_has_processes(sandbox))
        end_history(sandbox);
}
