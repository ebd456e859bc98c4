#include <microhttpd.h>
#include <signal.h>
#include <sys/param.h>

#include "../sandboxes.h"
#include "job.h"

#define MAX_KEPT (4 * MiB)

struct wish {
    struct command_spec spec;
    char *user, *directory;
    const cJSON *input;
};

struct call {
    struct exchange *exchange;
    struct sandbox *sandbox;
    struct job job;
    char id[ID_LENGTH + 1];
    struct buf output[2];
    bool truncated;
};

static void call_free(void *owner)
{
    struct call *call = owner;

    job_close(&call->job);
    job_release(call->sandbox, call->id);
    buf_free(&call->output[0]);
    buf_free(&call->output[1]);
    free(call);
}

static void on_output(struct job *job, int stream, struct span bytes)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    struct buf *kept = &call->output[stream - 1];

    call->truncated |= bytes.size > MAX_KEPT - kept->size;
    buf_add(kept, bytes.data, MIN(bytes.size, MAX_KEPT - kept->size));
}

static void on_finished(struct job *job, const struct job_outcome *outcome)
{
    static const char *const names[] = {
        [JOB_EXITED] = "exit",          [JOB_SIGNALLED] = "signal", [JOB_TIMED_OUT] = "timeout",
        [JOB_OUT_OF_MEMORY] = "memory", [JOB_KILLED] = "killed",    [JOB_ANSWERED] = "exit",
        [JOB_REFUSED] = "exit",         [JOB_LOST] = "sandbox_gone"};
    struct call *call = CONTAINER_OF(job, struct call, job);
    enum job_end end = outcome->end;
    bool spent = end == JOB_LOST && outcome->error.code == SANDBOX_BUDGET_SPENT;

    if (!job->sent || (end == JOB_REFUSED && outcome->code == FAILED_OTHER)) {
        exchange_fail_with(call->exchange, &outcome->error);
        call_free(call);
        return;
    }

    cJSON *json = cJSON_CreateObject();
    json_set_text(json, "id", call->id);
    json_set_text(json, "ended", spent ? "budget" : names[end]);
    json_set_count(json, "exit_code",
                   end == JOB_EXITED      ? outcome->code
                   : end == JOB_SIGNALLED ? 128 + outcome->code
                   : end == JOB_TIMED_OUT ? 124
                   : end == JOB_REFUSED   ? 126U + (outcome->code == FAILED_NOT_FOUND)
                                          : 128 + SIGKILL);
    cJSON_AddItemToObject(json, "signal",
                          end == JOB_SIGNALLED ? cJSON_CreateNumber(outcome->code)
                                               : cJSON_CreateNull());
    json_set_text(json, "message", outcome->error.code ? outcome->error.text : NULL);
    cJSON_AddItemToObject(json, "stdout", json_from_bytes(buf_span(&call->output[0])));
    cJSON_AddItemToObject(json, "stderr", json_from_bytes(buf_span(&call->output[1])));
    cJSON_AddBoolToObject(json, "truncated", call->truncated);
    exchange_reply(call->exchange, MHD_HTTP_OK, json);
    call_free(call);
}

static void run_command(struct exchange *exchange)
{
    static const struct exchange_hooks hooks = {.gone = call_free};
    static const struct field fields[] = {
        {.key = "command", &field_command, offsetof(struct wish, spec.argv)},
        {.key = "env", &field_env, offsetof(struct wish, spec.env)},
        {.key = "user", &field_user, offsetof(struct wish, user)},
        {.key = "workdir", &field_text, offsetof(struct wish, directory)},
        {.key = "timeout",
         &field_duration,
         offsetof(struct wish, spec.timeout_ms),
         1,
         MAX_DURATION_MS},
        {.key = "input", &field_any, offsetof(struct wish, input)},
        {0},
    };
    struct entry *entry = find_sandbox(exchange);
    struct wish wish = {0};

    if (entry && exchange_read_body(exchange, fields, &wish) == 0) {
        struct call *call = mem_new(struct call);

        *call = (struct call){.exchange = exchange,
                              .sandbox = entry->sandbox,
                              .job = {.output = on_output, .finished = on_finished}};
        wish.spec.user = wish.user;
        wish.spec.directory = wish.directory;
        wish.spec.input = span_of(cJSON_IsString(wish.input) ? wish.input->valuestring : "");
        id_generate(call->id);
        exchange_bind(exchange, &hooks, call);
        job_run_command(&call->job, entry->sandbox, call->id, &wish.spec);
    }
    command_spec_free(&wish.spec);
    free(wish.user);
    free(wish.directory);
}

const struct route command_routes[] = {
    {.method = "POST", "/v1/sandboxes/*/commands", run_command, FOR_TENANTS},
    {0},
};

void commands_supervise(struct registry *registry)
{
}
