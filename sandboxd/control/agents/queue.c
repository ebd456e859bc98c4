/* Polling one environment's work queue. */
#include "lease.h"

#define POLL_TIMEOUT_MS 30000
/* A poll waits about a second for work. Against a server that does not wait, this sets the pace. */
#define LEAST_EMPTY_POLL_MS 250
#define FAILED_COUNT_REST_MS 30000
#define EAGER_MS 5000
/* How long polls may fail, and items may wait for a full host, before it counts as unhealthy. */
#define TOLERATED_FAILING_MS 30000
#define TOLERATED_FULL_MS 600000
/* Items that could not be taken count against health once there are this many, for this long. */
#define TOLERATED_FAILED_CLAIMS 3
#define FAILED_CLAIMS_COUNT_MS 60000
/* Past this many in a row, stale entries are taken at the pace of empty polls. */
#define STALE_ENTRIES_AT_ONCE 200
#define KNOWN_TO_EXIST_MS 30000
#define DEPTH_INTERVAL_MS 3000

static void on_rested(struct timer *timer)
{
    agents_reconsider(CONTAINER_OF(timer, struct queue, resting)->agents);
}

/* Once a key has worked, a refusal may be temporary, and sessions may be under way. */
static void give_up_if_all_refused(const struct queue *refused)
{
    const struct queue *queue;
    struct err e = {0};

    TAILQ_FOREACH (queue, &refused->agents->queues, link)
        if (queue->has_worked || !queue->refusal || refused->agents->was_reconfigured)
            return;
    err_set(
        &e, EACCES,
        "the API refused to hand out work for environment %s: %s; check "
        "ANTHROPIC_ENVIRONMENT_KEY and ANTHROPIC_ENVIRONMENT_ID, or the settings' key_file and id",
        refused->account.environment, refused->refusal);
    refused->agents->hooks->refused(&e);
}

static void back_off(struct queue *queue, const struct api_reply *reply)
{
    timer_start(&queue->resting, backoff_next(&queue->backoff, reply), on_rested);
}

static void note_refusal(struct queue *queue, const struct api_reply *reply)
{
    free(queue->refusal);
    queue->refusal = mem_printf("%s (status %ld)", reply->message, reply->status);
    give_up_if_all_refused(queue);
}

static void read_stats(struct queue *queue, struct api_call *call)
{
    api_start(
        call, &queue->scope,
        &(struct api_request){.name = "stats", .method = "GET", .timeout_ms = POLL_TIMEOUT_MS},
        "%s/stats", queue->path);
}

/* The poll has consumed the entry, and live ones may wait behind it. */
static void pass_stale_entry(struct queue *queue)
{
    queue->backoff.failures = 0;
    timer_start(&queue->resting,
                ++queue->stale_entries > STALE_ENTRIES_AT_ONCE ? LEAST_EMPTY_POLL_MS : 0,
                on_rested);
}

static void on_checked(struct api_call *call, const struct api_reply *reply)
{
    struct queue *queue = CONTAINER_OF(call, struct queue, checking);

    if (reply->verdict == API_OK) {
        queue->known_to_exist_until = loop_now() + KNOWN_TO_EXIST_MS;
        pass_stale_entry(queue);
        return;
    }
    if (reply->verdict == API_REFUSED && reply->status == 404)
        note_refusal(queue, reply);
    back_off(queue, reply);
}

/* A 404 is either a stale entry in the queue or a wrong environment id. The stats tell which. */
static void on_poll_failed(struct queue *queue, const struct api_reply *reply)
{
    if (reply->status == 404)
        api_scope_fail(&queue->scope, "a poll got status 404", reply->message);
    if (reply->verdict == API_TRANSIENT) {
        back_off(queue, reply);
    } else if (reply->status != 404) {
        note_refusal(queue, reply);
        back_off(queue, reply);
    } else if (loop_now() < queue->known_to_exist_until) {
        pass_stale_entry(queue);
    } else {
        read_stats(queue, &queue->checking);
    }
}

static void on_polled(struct api_call *call, const struct api_reply *reply)
{
    struct queue *queue = CONTAINER_OF(call, struct queue, polling);
    uint64_t took_ms = loop_now() - queue->poll_began;
    uint64_t interval_ms = queue->agents->settings->poll_interval_ms;

    agents_reconsider(queue->agents);
    mem_replace(&queue->refusal, NULL);
    queue->last_polled = loop_now();
    if (reply->verdict == API_OK)
        queue->failing_since = 0;
    else if (!queue->failing_since)
        queue->failing_since = queue->poll_began;
    if (reply->verdict != API_OK) {
        on_poll_failed(queue, reply);
        return;
    }
    queue->stale_entries = 0;
    if (!queue->has_worked)
        sweep_start(queue);
    queue->has_worked = true;

    if (cJSON_IsNull(reply->json) || !reply->json->child) {
        queue->depth = 0;
        if (interval_ms && loop_now() >= queue->eager_until)
            timer_start(&queue->resting, interval_ms, on_rested);
        else if (took_ms < LEAST_EMPTY_POLL_MS)
            timer_start(&queue->resting, LEAST_EMPTY_POLL_MS - took_ms, on_rested);
    } else if (!queue->agents->hooks->suits(queue->tenant, queue->policy)) {
        /* A volume has moved during the poll. With no ack, the item is handed out again. */
    } else if (!lease_claim(queue, reply->json, reply->request_id)) {
        api_scope_fail(&queue->scope, "a work item is malformed", "it has no usable id");
        queue_note_failed_claim(queue, "it is malformed");
        back_off(queue, NULL);
        return;
    }
    queue->backoff.failures = 0;
}

struct queue *queue_find(const struct agents *agents, const char *environment)
{
    struct queue *queue;

    TAILQ_FOREACH (queue, &agents->queues, link)
        if (strcmp(queue->account.environment, environment) == 0)
            return queue;
    return NULL;
}

bool queue_can_poll(const struct queue *queue)
{
    return !queue->retired && !api_is_busy(&queue->polling) && !api_is_busy(&queue->checking) &&
           !timer_is_set(&queue->resting);
}

/* It does not cut short a rest that a failure imposed. */
void queue_wake(struct queue *queue)
{
    if (!queue->failing_since && loop_now() >= queue->eager_until)
        timer_stop(&queue->resting);
    queue->eager_until = loop_now() + EAGER_MS;
    agents_reconsider(queue->agents);
}

void queue_note_failed_claim(struct queue *queue, const char *why)
{
    queue->failed_claims.count++;
    queue->failed_claims.last_at = loop_now();
    queue->failed_claims.why = why;
}

int queue_check_health(const struct queue *queue, struct err *e)
{
    const char *environment = queue->account.environment;

    if (queue->retired)
        return 0;
    if (queue->refusal)
        return err_set(e, EACCES, "the API refuses polls for %s: %s", environment, queue->refusal);
    if (queue->failing_since && loop_now() - queue->failing_since >= TOLERATED_FAILING_MS)
        return err_set(e, EIO, "polls for %s are failing: %s", environment,
                       queue->scope.last_error);
    if (queue->failed_claims.count >= TOLERATED_FAILED_CLAIMS &&
        loop_now() - queue->failed_claims.last_at < FAILED_CLAIMS_COUNT_MS)
        return err_set(e, EIO, "items of %s cannot be taken: for the last, %s", environment,
                       queue->failed_claims.why);
    if (queue->depth > 0 && loop_now() - queue->last_polled >= TOLERATED_FULL_MS)
        return err_set(e, EBUSY, "items wait in %s, and no slot has come free for 10 minutes",
                       environment);
    return 0;
}

void queue_poll(struct queue *queue)
{
    timer_stop(&queue->count_timer);
    api_close(&queue->counting);
    queue->poll_began = loop_now();
    api_start(&queue->polling, &queue->scope,
              &(struct api_request){.name = "poll",
                                    .method = "GET",
                                    .worker_id = queue->agents->settings->worker_id,
                                    .timeout_ms = POLL_TIMEOUT_MS,
                                    .expected_status = 404,
                                    .may_be_empty = true},
              "%s/poll?block_ms=999", queue->path);
}

static void count(struct timer *timer)
{
    struct queue *queue = CONTAINER_OF(timer, struct queue, count_timer);

    if (queue->retired)
        return;
    read_stats(queue, &queue->counting);
}

static void on_counted(struct api_call *call, const struct api_reply *reply)
{
    struct queue *queue = CONTAINER_OF(call, struct queue, counting);

    queue->depth = (int64_t)json_get_count(reply->json, "depth", UINT64_MAX);
    timer_start(&queue->count_timer,
                reply->verdict == API_OK ? DEPTH_INTERVAL_MS : FAILED_COUNT_REST_MS, count);
}

void queue_watch_depth(struct queue *queue)
{
    if (!api_is_busy(&queue->counting))
        timer_ensure(&queue->count_timer, DEPTH_INTERVAL_MS / 3, count);
}

static struct queue *queue_new(struct agents *agents, const struct environment *environment)
{
    auto_free char *escaped = http_escape(environment->id);
    struct queue *queue = mem_new(struct queue);

    *queue = (struct queue){
        .agents = agents,
        .account = {.http = &agents->http,
                    .status_reads = &agents->status_reads,
                    .base_url = mem_strdup(agents->settings->base_url),
                    .environment = mem_strdup(environment->id)},
        .path = mem_printf("/v1/environments/%s/work", escaped),
        .last_polled = loop_now(),
        .polling.done = on_polled,
        .backoff = {.first_ms = 1000, .longest_ms = 60000},
        .checking.done = on_checked,
        .counting.done = on_counted,
        .depth = -1,
    };
    queue->scope = (struct api_scope){.account = &queue->account,
                                      .about.environment = queue->account.environment};
    TAILQ_INIT(&queue->leases);
    TAILQ_INSERT_TAIL(&agents->queues, queue, link);
    return queue;
}

void queue_configure(struct agents *agents, const struct environment *environment)
{
    struct queue *queue = queue_find(agents, environment->id);

    if (!queue)
        queue = queue_new(agents, environment);
    policy_free(queue->policy);
    mem_replace(&queue->account.key, environment->key);
    mem_replace(&queue->tenant, environment->tenant);
    mem_replace(&queue->policy_name, environment->policy);
    queue->policy = policy_copy(settings_policy(agents->settings, environment->policy));
    queue->retired = false;
    /* The key may be a new one. */
    queue->reads_dormant_sessions = false;
    queue->backoff.failures = 0;
    timer_stop(&queue->resting);
}
