/*
 * Sandboxes that move to or from this host. Whoever changes a sandbox's owner also writes an
 * eviction for the old one, which that host removes once it has deleted its local copy.
 */
#include <inttypes.h>

#include "owned_sandbox.h"

#define YIELD_POLL_MS 100
#define FETCH_RETRY_MS 1000
#define COPY_RETRY_MS 10000
#define MOVED "because it has moved to another host"

const char *owned_next_owner(const struct owned_sandbox *owned)
{
    const struct fleet *fleet = owned->reconciler.fleet;
    const char *asker =
        json_get_text(directory_get(fleet->directory, KIND_HANDOVER, owned->id), "host");

    if (asker && strcmp(asker, fleet->host) != 0 && host_is_up(fleet, asker))
        return asker;
    if (!fleet->is_draining)
        return NULL;

    const cJSON *record = directory_get(fleet->directory, KIND_SANDBOX, owned->id);
    return volumes_choose_host(fleet, json_get(record, "volumes"))
               ?: hosts_choose(fleet, owned->id);
}

/* It stops the sandbox only for a hand-over request. In a drain, agents/agents.c does that. */
void owned_give(struct owned_sandbox *owned, const cJSON *record, const char *next_owner)
{
    struct fleet *fleet = owned->reconciler.fleet;
    struct sandbox *sandbox = owned->entry->sandbox;
    struct change *change = &owned->reconciler.change;
    bool is_asked_for = directory_get(fleet->directory, KIND_HANDOVER, owned->id) != NULL;

    if (claim_exists(fleet, sandbox->session)) {
        if (is_asked_for) {
            agents_yield_session(fleet->services->agents, sandbox->session, false);
            reconciler_poke_later(&owned->reconciler, YIELD_POLL_MS);
        }
    } else if (sandbox->state != SANDBOX_STOPPED) {
        if (is_asked_for && sandbox_is_usable(sandbox))
            sandbox_retire(sandbox, RETIRE_STOP, "to move it to another host");
    } else if (json_is_true(record, "current") && !sandbox_in_use(sandbox) &&
               !sandbox->kept_stopped && !copy_is_needed(fleet, sandbox->disk_id)) {
        owned->is_being_given = true;
        change_expect(change, KIND_SANDBOX, owned->id);
        change_put(change, KIND_SANDBOX, owned->id, record_pass_on(record, next_owner));
        change_delete(change, KIND_HANDOVER, owned->id);
        record_evict(change, owned->id, record, KEEP_NEVER);
    }
}

static void on_copied(void *owner, const struct snapshot *snapshot, const struct err *failure)
{
    struct owned_sandbox *owned = owner;

    if (failure)
        log_error(
            NULL,
            "cannot keep the files that another host's copy has superseded, and will try again",
            .sandbox = owned->id, .error = failure->text);
    else
        log_warning(NULL,
                    "another host went on from an older copy; this host's files are now a snapshot",
                    .sandbox = owned->id, .reason = snapshot->name);
    owned->is_copying = false;
    owned->is_copied = !failure;
    owned->not_before = failure ? loop_now() + COPY_RETRY_MS : 0;
    reconciler_poke(&owned->reconciler);
}

/* Not if the sandbox, or its tenant, has been deleted meanwhile. */
static bool is_worth_keeping(const struct owned_sandbox *owned, const cJSON *record)
{
    const struct directory *directory = owned->reconciler.fleet->directory;
    const struct sandbox *sandbox = owned->entry->sandbox;
    const cJSON *eviction = owned_eviction(owned);
    auto_free char *removal =
        mem_printf("%s/%s", owned->reconciler.fleet->host, owned->entry->tenant);
    auto_free char *name = sandbox->session ? name_key(NULL, sandbox->session, true) : NULL;

    if (json_is_true(eviction, "unless_asleep") && sandbox->state == SANDBOX_PAUSED &&
        sandbox->facts.is_asleep)
        return false;
    return (!eviction || json_is_true(eviction, "keeps")) && !owned->is_copied &&
           sandbox->facts.has_disk && !sandbox_is_deleting(sandbox) &&
           !directory_get(directory, KIND_REMOVAL, removal) &&
           (record || directory_get(directory, KIND_NAME, name) ||
            directory_get(directory, KIND_NOTICE, sandbox->session));
}

static void keep_as_snapshot(struct owned_sandbox *owned)
{
    auto_free char *name = mem_printf("superseded-%s-%" PRIu64, owned->id, clock_wall_ms() / 1000);
    const struct snapshot_order order = {owned->entry->tenant, name, .is_unbound = true,
                                         .done = on_copied, .owner = owned};
    struct err e = {0};

    sandbox_kill(owned->entry->sandbox, MOVED);
    if (owned->entry->sandbox->state != SANDBOX_STOPPED)
        return;
    if (loop_now() < owned->not_before) {
        reconciler_poke_later(&owned->reconciler, owned->not_before - loop_now());
        return;
    }
    owned->is_copying = true;
    if (snapshot_take(owned->reconciler.fleet->services->snapshots, owned->entry, &order, &e) < 0)
        on_copied(owned, NULL, &e);
}

static void on_forgotten(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct owned_sandbox *owned = CONTAINER_OF(wait, struct owned_sandbox, forgetting);

    owned->is_forgotten = !failure;
    reconciler_poke_later(&owned->reconciler, failure ? 1000 : 0);
}

static void remove_eviction(struct owned_sandbox *owned)
{
    struct fleet *fleet = owned->reconciler.fleet;
    auto_free char *name = mem_printf("%s/%s", fleet->host, owned->id);

    if (owned->is_forgotten) {
        owned->is_forgotten = owned->is_being_given = owned->is_copied = false;
        change_delete(&owned->reconciler.change, KIND_EVICTION, name);
    } else if (!owned->forgetting.pending) {
        if (owned->session && !registry_find_session(fleet->registry, owned->session) &&
            !claim_is_granted(fleet, owned->session))
            session_rows_forget(fleet->registry->db, owned->session);
        owned->forgetting.done = on_forgotten;
        known_set(fleet, KIND_SANDBOX, owned->id, NULL, &owned->forgetting);
    }
}

void owned_leave(struct owned_sandbox *owned, const cJSON *record)
{
    struct fleet *fleet = owned->reconciler.fleet;
    struct entry *entry = owned->entry;

    if (owned->is_copying)
        return;
    if (!entry) {
        remove_eviction(owned);
        return;
    }
    /* Until it has been recovered, it is unknown whether it is still asleep. */
    if (entry->sandbox->recovering && json_is_true(owned_eviction(owned), "unless_asleep"))
        return;
    owned_cancel_upload(owned);
    if (entry->sandbox->session && !owned->session)
        owned->session = mem_strdup(entry->sandbox->session);
    if (claim_is_granted(fleet, owned->session))
        agents_yield_session(fleet->services->agents, owned->session, true);
    if (is_worth_keeping(owned, record)) {
        keep_as_snapshot(owned);
    } else {
        entry->has_moved = true;
        sandbox_kill(entry->sandbox, MOVED);
        sandbox_delete(entry->sandbox, "here " MOVED);
    }
}

static void on_commands(struct depot_call *call, struct wire_frame *reply,
                        const struct err *failure)
{
    struct owned_sandbox *owned = CONTAINER_OF(call, struct owned_sandbox, fetching);

    if (!failure)
        ended_commands_import(owned->reconciler.fleet->registry->db, owned->id,
                              wire_get_text(reply));
    /* A damaged copy must not keep the sandbox from being listed, or deleted. */
    owned->has_commands = !failure || failure->code != STORE_UNAVAILABLE;
    owned->not_before = owned->has_commands ? 0 : loop_now() + FETCH_RETRY_MS;
    reconciler_poke(&owned->reconciler);
}

/* Callers may ask for the results of its last commands without waking it. */
static void fetch_commands(struct owned_sandbox *owned, const cJSON *save)
{
    struct fleet *fleet = owned->reconciler.fleet;
    struct buf request = {0};

    if (loop_now() < owned->not_before) {
        reconciler_poke_later(&owned->reconciler, owned->not_before - loop_now());
    } else if (!owned->fetching.link) {
        wire_begin(&request, DEPOT_FETCH_ROWS);
        wire_put_text(&request, fleet->area);
        wire_put_text(&request, json_get_text(save, "record"));
        wire_put_text(&request, json_get_text(save, "object"));
        owned->fetching.done = on_commands;
        depot_start(&fleet->depot, &owned->fetching, LANE_BRIEF, &request);
    }
}

void owned_adopt(struct owned_sandbox *owned, const cJSON *record)
{
    struct fleet *fleet = owned->reconciler.fleet;
    struct err e = {0};

    if (json_get_count(json_get(record, "save"), "commands", 0) && !owned->has_commands) {
        fetch_commands(owned, json_get(record, "save"));
        return;
    }
    owned->has_commands = false;

    struct entry *entry = record_to_entry(fleet, record, &e);
    if (!entry) {
        log_error(NULL, "cannot take the sandbox over", .sandbox = owned->id, .error = e.text);
        return;
    }
    if (fleet->restored_at && record_is_from_a_backup(fleet, owned->id))
        takeover_note_backup(&owned->reconciler.change, record);
    registry_adopt(fleet->registry, entry);
    known_set(fleet, KIND_SANDBOX, owned->id,
              entry->sandbox->session ? KNOWN_WITHOUT_ROWS : KNOWN_HERE, NULL);
    previews_import(fleet->services->previews, entry, json_get(record, "previews"));
    log_info(NULL, "sandbox taken over", .sandbox = owned->id, .session = entry->sandbox->session);
}

void owned_withdraw(struct owned_sandbox *owned, const cJSON *record)
{
    const char *deletion_notice =
        owned->deletion_notice
            ?: "[This session's earlier workspace is gone: it was deleted. "
               "This one is new and holds none of the earlier files.]";

    if (record_remove(&owned->reconciler.change, owned->id, record) && *deletion_notice)
        record_leave_notice(&owned->reconciler.change, record, deletion_notice, false);
}
