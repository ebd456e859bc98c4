/* Commands and their endings as JSON. All of it is the runner's word. */
#include <signal.h>

#include "commands.h"
#include "errand.h"
#include "exit_status.h"
#include "units.h"

/* More than a sound runner has. */
#define MAX_RECORDS 1024
#define LAST_TIME_MS 253402300799999ULL /* in the year 9999 */

bool command_was_refused(const struct job_outcome *outcome)
{
    return outcome->end == JOB_REFUSED && outcome->code != FAILED_NOT_FOUND &&
           outcome->code != FAILED_NOT_EXECUTABLE;
}

struct ending {
    const char *name;
    uint32_t status;
};

static struct ending ending_of(const struct sandbox *sandbox, const struct job_outcome *outcome,
                               struct err *why)
{
    const uint32_t killed = EXIT_AFTER_SIGNAL(SIGKILL);

    *why = outcome->error;
    switch (outcome->end) {
    case JOB_EXITED:
        return (struct ending){"exit", outcome->code};
    case JOB_SIGNALLED:
        return (struct ending){"signal", EXIT_AFTER_SIGNAL(outcome->code)};
    case JOB_TIMED_OUT:
        err_set(why, ETIME, "the command timed out; give it a longer timeout, or none");
        return (struct ending){"timeout", EXIT_TIMED_OUT};
    case JOB_OUT_OF_MEMORY:
        err_set(why, ENOMEM,
                "the command was killed: the sandbox ran out of memory (limit %s); "
                "resources.memory sets that",
                size_format(sandbox->policy->resources.memory).text);
        return (struct ending){"memory", killed};
    case JOB_KILLED:
        err_set(why, ECANCELED, "the command was killed on request");
        return (struct ending){"killed", killed};
    case JOB_REFUSED:
        return (struct ending){"exit", command_was_refused(outcome)        ? EXIT_OWN_FAILURE
                                       : outcome->code == FAILED_NOT_FOUND ? EXIT_NOT_FOUND
                                                                           : EXIT_NOT_EXECUTABLE};
    case JOB_LOST:
    case JOB_ANSWERED:
        break;
    }
    job_outcome_check(outcome, why);
    return (struct ending){why->code == SANDBOX_BUDGET_SPENT ? "budget" : "sandbox_gone", killed};
}

bool command_met_limit(const struct sandbox *sandbox, const struct job_outcome *outcome,
                       struct err *why)
{
    ending_of(sandbox, outcome, why);
    return outcome->end == JOB_TIMED_OUT || outcome->end == JOB_OUT_OF_MEMORY ||
           why->code == SANDBOX_BUDGET_SPENT;
}

static void set_optional(cJSON *json, const char *key, bool is_set, uint32_t count)
{
    cJSON_AddItemToObject(json, key, is_set ? cJSON_CreateNumber(count) : cJSON_CreateNull());
}

void command_describe_ending(cJSON *json, const struct sandbox *sandbox,
                             const struct job_outcome *outcome)
{
    struct err why = {0};
    struct ending ending = outcome ? ending_of(sandbox, outcome, &why) : (struct ending){0};
    bool signalled = outcome && outcome->end == JOB_SIGNALLED;

    json_set_text(json, "ended", ending.name);
    set_optional(json, "exit_code", outcome, ending.status);
    set_optional(json, "signal", signalled, signalled ? outcome->code : 0);
    json_set_text(json, "message", why.code ? why.text : NULL);
}

static void set_time(cJSON *json, const char *key, uint64_t wall_ms)
{
    json_set_text(json, key, wall_ms && wall_ms <= LAST_TIME_MS ? time_format(wall_ms).text : NULL);
}

static cJSON *describe_record(const struct sandbox *sandbox, struct wire_frame *record)
{
    const char *id = command_id_of(wire_get_text(record));
    cJSON *json = cJSON_CreateObject();
    struct job_outcome outcome = {0};
    struct wire_frame last;

    json_set_text(json, "id", id);
    json_set_text(json, "command", wire_get_text(record));
    json_set_text(json, "user", wire_get_text(record));
    uint32_t flags = wire_get_u32(record), pid = wire_get_u32(record);
    cJSON_AddBoolToObject(json, "background", flags & EXEC_BACKGROUND ? true : false);
    cJSON_AddBoolToObject(json, "terminal", flags & EXEC_TERMINAL ? true : false);
    set_optional(json, "pid", pid, pid);
    set_time(json, "started_at", wire_get_u64(record));
    set_time(json, "ended_at", wire_get_u64(record));
    json_set_count(json, "stdout_bytes", wire_get_u64(record));
    json_set_count(json, "stderr_bytes", wire_get_u64(record));
    bool has_ended = wire_next(wire_get_bytes(record), RUNNER_MAX_REPLY, &last) > 0 &&
                     job_read_outcome(&last, &outcome);
    command_describe_ending(json, sandbox, has_ended ? &outcome : NULL);
    if (!record->bad && id && name_valid(id) && json_get_text(json, "started_at"))
        return json;
    cJSON_Delete(json);
    return NULL;
}

static int by_start(const void *a, const void *b)
{
    return strcmp(json_get_text(*(cJSON *const *)a, "started_at"),
                  json_get_text(*(cJSON *const *)b, "started_at"));
}

cJSON *commands_describe(const struct sandbox *sandbox, struct span records)
{
    cJSON *list = cJSON_CreateArray(), *items[MAX_RECORDS];
    struct wire_frame all = {.rest = records};
    size_t count = 0;

    for (size_t i = 0; i < MAX_RECORDS && all.rest.size && !all.bad; i++) {
        struct wire_frame record = {.rest = wire_get_bytes(&all)};

        items[count] = record.rest.size <= 8 * KiB ? describe_record(sandbox, &record) : NULL;
        count += items[count] != NULL;
    }
    qsort(items, count, sizeof(cJSON *), by_start);
    for (size_t i = 0; i < count; i++)
        cJSON_AddItemToArray(list, items[i]);
    return list;
}
