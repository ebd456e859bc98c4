/*
 * Shares the host's slots out between the queues, and tells sessions what befalls
 * their sandboxes.
 */
#include <fcntl.h>
#include <sys/param.h>

#include "base/io.h"
#include "lease.h"
#include "session.h"
#include "state/state.h"

#define HOUSEKEEPING_MS (24 * 3600 * 1000ULL)
/* Sessions that wait with their sandboxes stopped take no slot, but each has a stream open. */
#define MAX_WAITING_SESSIONS 2000
/* A host that cannot start sandboxes would fail every session that it took from the others. */
#define TOLERATED_START_FAILURES 3
#define RECUPERATION_MS 15000

static bool is_for(const struct queue *queue, const char *tenant)
{
    return !tenant || strcmp(queue->tenant, tenant) == 0;
}

/* With no tenant, by all. */
static int64_t slots_taken(const struct agents *agents, const char *tenant)
{
    const struct session *session;
    const struct queue *queue;
    const struct lease *lease;
    int64_t taken = 0;

    TAILQ_FOREACH (session, &agents->sessions, link)
        taken += is_for(session->queue, tenant) && session_needs_slot(session);
    if (!tenant)
        taken = MAX(taken, (int64_t)agents->sessions_by_id.count - MAX_WAITING_SESSIONS);
    TAILQ_FOREACH (queue, &agents->queues, link) {
        if (!is_for(queue, tenant))
            continue;
        taken += api_is_busy(&queue->polling);
        TAILQ_FOREACH (lease, &queue->leases, link)
            taken += lease->session_id && !lease->session && lease->state != LEASE_STOPPING;
    }
    return taken;
}

int64_t agents_free_slots(const struct queue *queue)
{
    const struct agents *agents = queue->agents;
    int64_t on_host = agents->settings->max_sandboxes - slots_taken(agents, NULL) -
                      registry_slots_outside_sessions(agents->registry);
    int64_t in_ceilings = tenants_session_room(agents->tenants, queue->tenant, queue->policy) -
                          slots_taken(agents, queue->tenant);

    return agents->hooks->suits(queue->tenant, queue->policy) ? MIN(on_host, in_ceilings) : 0;
}

static void on_recuperated(struct timer *timer)
{
    struct agents *agents = CONTAINER_OF(timer, struct agents, recuperating);

    agents->start_failures = TOLERATED_START_FAILURES - 1;
    agents_reconsider(agents);
}

void agents_note_start_failure(struct agents *agents)
{
    agents->start_failures++;
    agents->counters.start_failures++;
}

bool agents_take_work(struct agents *agents)
{
    if (agents->draining || agents->hooks->check(&(struct err){0}) < 0)
        return false;
    if (agents->start_failures < TOLERATED_START_FAILURES)
        return true;
    if (!timer_is_set(&agents->recuperating)) {
        log_error(NULL, "taking no work for a while", .reason = "sandboxes fail to start");
        timer_start(&agents->recuperating, RECUPERATION_MS, on_recuperated);
    }
    return false;
}

static bool is_released(const struct agents *agents, const struct sandbox *sandbox)
{
    if (!sandbox->session)
        return !sandbox_in_use(sandbox) || sandbox->state == SANDBOX_PAUSED;
    return !map_get(&agents->sessions_by_id, sandbox->session) &&
           !lease_exists_for(agents, sandbox->session);
}

static void retire_released_sandboxes(struct agents *agents)
{
    struct entry *entry;

    TAILQ_FOREACH (entry, &agents->registry->entries, link)
        if (sandbox_is_usable(entry->sandbox) && is_released(agents, entry->sandbox))
            sandbox_retire(entry->sandbox, RETIRE_STOP, "because the host is being drained");
}

/* A work item cannot be handed back, so each poll needs a free slot. */
static void poll_queues(struct timer *timer)
{
    struct agents *agents = CONTAINER_OF(timer, struct agents, reconsidering);
    bool takes_work = agents_take_work(agents);

    if (agents->draining)
        retire_released_sandboxes(agents);
    TAILQ_FOREACH_SAFE (queue, &agents->queues, link) {
        if (!queue_can_poll(queue))
            continue;
        if (!takes_work || agents_free_slots(queue) <= 0) {
            queue_watch_depth(queue);
            continue;
        }
        queue_poll(queue);
        TAILQ_REMOVE(&agents->queues, queue, link);
        TAILQ_INSERT_TAIL(&agents->queues, queue, link);
    }
}

void agents_reconsider(struct agents *agents)
{
    timer_start(&agents->reconsidering, 0, poll_queues);
}

char *agents_tell_of_deletion(const struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;

    if (!sandbox->facts.has_disk || entry->session_deleted || entry->has_moved)
        return NULL;
    return mem_printf("[This session's earlier workspace is gone: %s. This one is new and "
                      "holds none of the earlier files.]",
                      sandbox->reason->text);
}

static char *news_of(const struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;

    if (!sandbox->facts.has_disk || !sandbox->reason || entry->session_deleted)
        return NULL;
    if (sandbox->state == SANDBOX_DELETING)
        return agents_tell_of_deletion(entry);
    if (sandbox->state == SANDBOX_STOPPING && sandbox->reason->code == SANDBOX_DIED)
        return mem_strdup(
            "[The sandbox ended unexpectedly, as when its host restarts. Its "
            "processes are gone, and files written just before that may be missing.]");
    return NULL;
}

void agents_note_restore(struct agents *agents, const struct entry *entry)
{
    if (!entry->sandbox->session)
        return;

    struct session *session = map_get(&agents->sessions_by_id, entry->name);
    memory_note_restore(agents->db, entry->sandbox->id);
    journal_leave_notice(agents->db, session ? &session->journal : NULL, entry->name,
                         "[This workspace was restored from a snapshot. Later changes to its files "
                         "are undone, and its processes are gone.]");
}

static void on_room_changed(struct registry_watch *watch)
{
    agents_reconsider(CONTAINER_OF(watch, struct agents, watch));
}

static void on_sandbox_changed(struct registry_watch *watch, struct entry *entry)
{
    struct agents *agents = CONTAINER_OF(watch, struct agents, watch);
    const struct sandbox *sandbox = entry->sandbox;

    agents_reconsider(agents);
    if (!sandbox->session)
        return;

    struct session *session = map_get(&agents->sessions_by_id, entry->name);
    auto_free char *news = news_of(entry);

    if (news)
        journal_leave_notice(agents->db, session ? &session->journal : NULL, entry->name, news);
    if (session && (sandbox->state == SANDBOX_STOPPING || sandbox->state == SANDBOX_DELETING))
        session_note_shells_lost(session, sandbox);

    if (sandbox->state == SANDBOX_DELETED)
        memory_forget_sandbox(agents->db, sandbox->id);
    if (sandbox->state == SANDBOX_RUNNING) {
        agents->start_failures = 0;
        timer_stop(&agents->recuperating);
    } else if (sandbox->state == SANDBOX_STOPPING && !sandbox->facts.has_disk && sandbox->reason &&
               sandbox->reason->code != SANDBOX_ASKED_TO_STOP &&
               sandbox->reason->code != SANDBOX_HOOK_FAILED &&
               sandbox->reason->code != TENANT_FULL) {
        agents_note_start_failure(agents);
    }
}

void agents_prepare_exit(struct agents *agents)
{
    journal_seal_all(agents->db);
}

static void keep_house(struct timer *timer)
{
    struct agents *agents = CONTAINER_OF(timer, struct agents, housekeeping);

    journal_expire(agents->db);
    timer_start(timer, HOUSEKEEPING_MS, keep_house);
}

struct agents *agents_start(struct registry *registry, struct tenants *tenants,
                            const struct settings *settings, const struct agents_hooks *hooks,
                            struct err *e)
{
    auto_json cJSON *leases = lease_load_all(registry->db, e);
    const cJSON *row;

    if (!leases)
        return NULL;

    struct agents *agents = mem_new(struct agents);
    *agents =
        (struct agents){.registry = registry,
                        .db = registry->db,
                        .settings = settings,
                        .tenants = tenants,
                        .hooks = hooks,
                        .watch = {.changed = on_sandbox_changed, .room_changed = on_room_changed}};
    http_client_init(&agents->http);
    status_reads_init(&agents->status_reads);
    status_reads_configure(&agents->status_reads, settings->max_idle_ms);
    TAILQ_INIT(&agents->queues);
    TAILQ_INIT(&agents->sessions);
    registry_watch(registry, &agents->watch);
    for (size_t i = 0; i < settings->environment_count; i++)
        queue_configure(agents, &settings->environments[i]);
    cJSON_ArrayForEach (row, leases) {
        struct queue *queue = queue_find(agents, json_get_text(row, "environment"));

        if (queue)
            lease_resume(queue, row);
        else
            lease_forget(agents->db, json_get_text(row, "environment"), json_get_text(row, "work"));
    }
    memory_forget_strays(registry);
    ended_sessions_start(&agents->ended_sessions);
    keep_house(&agents->housekeeping);
    if (access(STATE_DRAIN_MARK, F_OK) == 0)
        agents_drain(agents);
    agents_reconsider(agents);
    return agents;
}

void agents_reconfigure(struct agents *agents, const struct settings *settings)
{
    struct session *session;
    struct queue *queue;

    agents->settings = settings;
    agents->was_reconfigured = true;
    status_reads_configure(&agents->status_reads, settings->max_idle_ms);
    TAILQ_FOREACH (queue, &agents->queues, link)
        queue->retired = true;
    for (size_t i = 0; i < settings->environment_count; i++)
        queue_configure(agents, &settings->environments[i]);
    TAILQ_FOREACH (session, &agents->sessions, link)
        session_reconsider(session);
    /* The new settings have been tried on this host. */
    agents->start_failures = 0;
    agents_reconsider(agents);
}

void agents_wake(struct agents *agents, const char *environment)
{
    struct queue *queue = queue_find(agents, environment);

    if (queue)
        queue_wake(queue);
}

bool agents_stop_session(struct agents *agents, const char *id)
{
    struct session *session = map_get(&agents->sessions_by_id, id);

    if (session)
        session_stop(session);
    return session != NULL;
}

void agents_stop_tenant(struct agents *agents, const char *tenant)
{
    const struct entry *entry;

    TAILQ_FOREACH (entry, &agents->registry->entries, link)
        if (entry->sandbox->session && strcmp(entry->tenant, tenant) == 0)
            agents_stop_session(agents, entry->sandbox->session);
}

void agents_yield_session(struct agents *agents, const char *id, bool at_once)
{
    struct session *session = map_get(&agents->sessions_by_id, id);

    if (session)
        session_yield(session, at_once);
}

static void mark_drain(void)
{
    auto_fd mark = open(STATE_DRAIN_MARK, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (mark < 0)
        log_warning(NULL, "the drain will end if the control plane restarts",
                    .error = strerror(errno));
}

void agents_drain(struct agents *agents)
{
    struct session *session;

    agents_reconsider(agents);
    if (agents->draining)
        return;
    log_info(NULL, "draining");
    mark_drain();
    agents->draining = agents->registry->draining = true;
    TAILQ_FOREACH (session, &agents->sessions, link)
        session_reconsider(session);
}

bool agents_is_drained(const struct agents *agents)
{
    const struct queue *queue;

    TAILQ_FOREACH (queue, &agents->queues, link)
        if (api_is_busy(&queue->polling) || !TAILQ_EMPTY(&queue->leases))
            return false;
    return agents->draining && TAILQ_EMPTY(&agents->sessions) && agents->registry->slots_held == 0;
}

int agents_check_health(const struct agents *agents, struct err *e)
{
    const struct queue *queue;

    if (agents->draining)
        return err_set(e, HOST_FULL, "the host is being drained, and takes no work");
    if (agents->hooks->check(e) < 0)
        return -1;
    if (agents->start_failures >= TOLERATED_START_FAILURES)
        return err_set(e, EIO, "sandboxes fail to start; the log says why");
    TAILQ_FOREACH (queue, &agents->queues, link)
        if (queue_check_health(queue, e) < 0)
            return -1;
    return 0;
}
