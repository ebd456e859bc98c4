/* Follows the services of one run, with one request open to the runner. */
#include "service_watch.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"
#include "sandbox/capture.h"
#include "sandbox/channel.h"
#include "users.h"

/* Between requests, so that no runner keeps the daemon busy. */
#define REST_MS 50
#define AWAITED_REST_MS 1
#define RETRY_MS 1000
#define MAX_OUTPUT (2 * KiB)
#define QUOTED_OUTPUT 400
/* After that many, only every power of two, or a crash loop would push all else out of the log. */
#define FAILURES_ALL_REPORTED 8

struct service_watch {
    struct sandbox *sandbox;
    struct channel *question;
    struct timer rest;
    struct job plain_entry;
    uint64_t number; /* of the runner's last answer */
    bool is_awaited;
    size_t count;
    struct service_status all[RUNNER_MAX_SERVICES];
};

const char *service_state_name(enum service_state state)
{
    static const char *const names[] = {
        [SERVICE_STARTING] = "starting",     [SERVICE_RUNNING] = "running",
        [SERVICE_RESTARTING] = "restarting", [SERVICE_EXITED] = "exited",
        [SERVICE_FAILED] = "failed",         [SERVICE_STOPPED] = "stopped",
        [SERVICE_UNKNOWN] = "unknown"};

    return names[state];
}

const char *service_health_name(enum service_health health)
{
    static const char *const names[] = {
        [HEALTH_STARTING] = "starting", [HEALTH_GOOD] = "healthy", [HEALTH_BAD] = "unhealthy"};

    return names[health];
}

size_t sandbox_service_count(const struct sandbox *sandbox)
{
    if (sandbox->services && sandbox->services->count)
        return sandbox->services->count;
    return services_count_wanted(sandbox);
}

struct service_status sandbox_service(const struct sandbox *sandbox, size_t index)
{
    const struct service_watch *watch = sandbox->services;
    struct service_status status = {.state = SERVICE_STOPPED, .exit_status = -1};

    if (watch && watch->count)
        return watch->all[index];
    if (watch || sandbox->state == SANDBOX_STARTING)
        status.state = sandbox->is_inherited ? SERVICE_UNKNOWN : SERVICE_STARTING;
    snprintf(status.name, sizeof status.name, "%s", services_wanted_name(sandbox, index));
    return status;
}

static void read_ending(struct span frame, struct service_status *status)
{
    struct job_outcome outcome = {0};
    struct wire_frame last;
    struct err e = {0};

    status->exit_status = -1;
    if (wire_next(frame, MAX_OUTPUT, &last) <= 0 || !job_read_outcome(&last, &outcome))
        return;
    status->exit_status = job_exit_status(&outcome);
    if (job_outcome_check(&outcome, &e) < 0)
        status->trouble = mem_strdup(e.text);
}

bool service_status_read(struct span bytes, struct service_status *status, struct buf *output)
{
    struct wire_frame fields = {.rest = bytes};
    const char *name = command_id_of(wire_get_text(&fields)) ?: "";
    uint32_t state = wire_get_u32(&fields), health = wire_get_u32(&fields);
    uint32_t wait = wire_get_u32(&fields);

    *status = (struct service_status){.state = MIN(state, SERVICE_UNKNOWN),
                                      .health = MIN(health, HEALTH_BAD),
                                      .wait = MIN(wait, WAIT_FAILED)};
    status->restarts = wire_get_u32(&fields);
    status->failures = wire_get_u32(&fields);

    struct span ending = wire_get_bytes(&fields);
    for (int stream = 0; stream < 2; stream++) {
        struct span end = wire_get_bytes(&fields);

        utf8_add_repaired(output, (struct span){end.data, MIN(end.size, MAX_OUTPUT)});
    }
    name += text_starts_with(name, SERVICE_ID_PREFIX) ? strlen(SERVICE_ID_PREFIX) : 0;
    if (fields.bad || !name_valid(name))
        return false;
    snprintf(status->name, sizeof status->name, "%s", name);
    read_ending(ending, status);
    return true;
}

static void report(struct sandbox *sandbox, const struct service_status *was,
                   const struct service_status *now, const char *output)
{
    void (*tell)(struct sandbox *, const struct service_report *) = sandbox->host->service_changed;
    uint32_t failures = now->failures;

    if (!tell)
        return;
    if (failures != was->failures &&
        (failures <= FAILURES_ALL_REPORTED || (failures & (failures - 1)) == 0))
        tell(sandbox, &(struct service_report){"service.failed", now->name,
                                               now->trouble ?: "it ended", output});
    if (now->health != was->health && now->health == HEALTH_BAD)
        tell(sandbox, &(struct service_report){"service.unhealthy", now->name,
                                               "its check does not succeed", output});
    if (now->health != was->health && now->health == HEALTH_GOOD)
        tell(sandbox, &(struct service_report){.event = "service.healthy", .name = now->name});
}

static void explain_unready(const struct service_status *status, struct span output, struct err *e)
{
    while (output.size && isspace((unsigned char)output.data[output.size - 1]))
        output.size--;

    size_t size = MIN(output.size, QUOTED_OUTPUT);
    err_set(e, SANDBOX_HOOK_FAILED, "the service \"%s\" did not become ready: %s", status->name,
            status->trouble ?: "its \"ready\" command did not succeed within \"ready_timeout\"");
    if (size)
        err_remedy(e, "its output ends: %.*s", (int)size, output.data + output.size - size);
}

/* What the last daemon has seen is no news. `failure` is for the users that are waiting. */
static void take_states(struct service_watch *watch, struct wire_frame *states, struct err *failure)
{
    bool is_news = watch->count || !watch->sandbox->is_inherited;

    watch->number = wire_get_u64(states);
    watch->is_awaited = false;
    for (size_t i = 0; i < RUNNER_MAX_SERVICES && states->rest.size; i++) {
        struct service_status now, *known = &watch->all[i];
        auto_buf struct buf output = {0};

        if (!service_status_read(wire_get_bytes(states), &now, &output))
            return;
        if (is_news)
            report(watch->sandbox, known, &now, buf_text(&output));
        if (is_news && now.wait == WAIT_FAILED && known->wait == WAIT_PENDING)
            explain_unready(&now, buf_span(&output), failure);
        watch->is_awaited |= now.wait == WAIT_PENDING;
        watch->count = MAX(watch->count, i + 1);
        free(known->trouble);
        *known = now;
    }
}

static void ask(struct timer *timer);

static void on_plain_entry_ended(struct job *job, const struct job_outcome *outcome)
{
}

static void on_answer(void *owner, struct wire_frame *frame)
{
    struct service_watch *watch = owner;
    struct sandbox *sandbox = watch->sandbox;
    bool was_awaited = watch->is_awaited;
    struct err failure = {0};

    channel_close(&watch->question);
    if (frame && frame->type == RUNNER_DONE) {
        take_states(watch, &(struct wire_frame){.rest = wire_get_bytes(frame)}, &failure);
        timer_start(&watch->rest, watch->is_awaited ? AWAITED_REST_MS : REST_MS, ask);
    } else if (frame && sandbox->is_inherited) {
        watch->is_awaited = false;
        watch->plain_entry =
            (struct job){.started = job_close, .finished = on_plain_entry_ended, .unnoticed = true};
        services_start_entry_plainly(&watch->plain_entry, sandbox);
    } else if (frame) {
        watch->is_awaited = false;
        wire_get_u32(frame);
        err_set(&failure, SANDBOX_HOOK_FAILED, "cannot start the services: %s",
                wire_get_text(frame));
    } else {
        timer_start(&watch->rest, RETRY_MS, ask);
    }
    if (was_awaited != watch->is_awaited)
        sandbox_reconsider(sandbox);
    if (failure.code && sandbox_is_usable(sandbox) && !sandbox->hook)
        users_turn_away_waiting(sandbox, &failure);
}

static void ask(struct timer *timer)
{
    static const struct channel_handlers handlers = {.frame = on_answer};
    struct service_watch *watch = CONTAINER_OF(timer, struct service_watch, rest);
    struct buf request = {0};

    request_begin(&request, RUNNER_SERVICES);
    wire_put_u64(&request, watch->number);
    if (watch->number)
        wire_put_u32(&request, 0);
    else
        services_put(&request, watch->sandbox);
    watch->question = channel_open(watch->sandbox, &request, &handlers, watch);
}

void services_tend(struct sandbox *sandbox)
{
    if (sandbox->has_begun_services || sandbox->state == SANDBOX_STARTING ||
        sandbox->woke_despite_budget || sandbox->is_spent)
        return;
    sandbox->has_begun_services = true;
    if (services_count_wanted(sandbox) == 0)
        return;

    struct service_watch *watch = sandbox->services = mem_new(struct service_watch);
    watch->sandbox = sandbox;
    watch->is_awaited = true;
    ask(&watch->rest);
}

bool services_are_awaited(const struct sandbox *sandbox)
{
    return sandbox->services && sandbox->services->is_awaited;
}

void services_end_run(struct sandbox *sandbox)
{
    struct service_watch *watch = sandbox->services;

    sandbox->has_begun_services = sandbox->is_inherited = false;
    if (!watch)
        return;
    channel_close(&watch->question);
    timer_stop(&watch->rest);
    job_close(&watch->plain_entry);
    for (size_t i = 0; i < watch->count; i++)
        free(watch->all[i].trouble);
    free(watch);
    sandbox->services = NULL;
}
