#include "owned_sandbox.h"

#include <stdio.h>

static const cJSON *eviction_of(const struct fleet *fleet, const char *id)
{
    auto_free char *name = mem_printf("%s/%s", fleet->host, id);

    return directory_get(fleet->directory, KIND_EVICTION, name);
}

const cJSON *owned_eviction(const struct owned_sandbox *owned)
{
    return eviction_of(owned->reconciler.fleet, owned->id);
}

static uint64_t record_revision(const struct owned_sandbox *owned)
{
    auto_free char *key = directory_key(KIND_SANDBOX, owned->id);

    return directory_revision_of(owned->reconciler.fleet->directory, key);
}

bool owned_is_in_doubt(const struct owned_sandbox *owned)
{
    return owned && owned->doubted && owned->doubted == record_revision(owned);
}

static void end_start(struct owned_sandbox *owned)
{
    fleet_need_end(&owned->files);
    owned->start = START_NONE;
}

static void fail_start(struct owned_sandbox *owned, const struct err *why)
{
    struct err e = *why;

    if (owned->start == START_NONE || owned->start == START_CLEARED)
        return;
    end_start(owned);
    err_wrap(&e, "cannot start the sandbox");
    sandbox_stop_because(owned->entry->sandbox, &e);
}

static void forget(struct owned_sandbox *owned)
{
    struct fleet *fleet = owned->reconciler.fleet;

    known_set(fleet, KIND_SANDBOX, owned->id, NULL, NULL);
    map_remove(&fleet->owned, owned->id);
    reconciler_close(&owned->reconciler);
    db_abandon(&owned->forgetting);
    depot_abandon(&owned->fetching);
    owned_checkpoint_close(owned);
    free(owned->deletion_notice);
    free(owned->session);
    free(owned);
}

static void on_files(struct need *need, const struct err *failure)
{
    struct owned_sandbox *owned = CONTAINER_OF(need, struct owned_sandbox, files);

    if (failure)
        fail_start(owned, failure);
    else
        owned->start = START_ASKING;
    reconciler_poke(&owned->reconciler);
}

/* Fetch before marking the record live, so that a failed download leaves it `current`. */
static void gather_files(struct owned_sandbox *owned)
{
    struct fleet *fleet = owned->reconciler.fleet;
    const struct entry *entry = owned->entry;

    if (owned->start != START_FETCHING || owned->files.copy)
        return;
    if (entry->sandbox->facts.has_disk
            ? fleet_need_disk(fleet, &owned->files, entry)
            : fleet_need_layers(fleet, &owned->files, entry->tenant, &entry->sandbox->image))
        owned->start = START_ASKING;
}

static void reconcile_own(struct owned_sandbox *owned, const cJSON *record)
{
    struct fleet *fleet = owned->reconciler.fleet;
    struct sandbox *sandbox = owned->entry->sandbox;

    if (owned->is_being_given)
        claims_poke_all(fleet);
    owned->is_being_given = false;
    /* An earlier daemon's upload is resumed, unless the disk is mounted and may differ. */
    if (!*owned->trimmed && record_is_live(record))
        owned_spoil_upload(fleet, owned->id);
    if (!*owned->trimmed)
        snprintf(owned->trimmed, sizeof owned->trimmed, "%s",
                 json_get_text(record, "next") ?: "none");
    gather_files(owned);
    if (!record && !sandbox->facts.has_disk && owned->start < START_ASKING)
        return;
    if (!known_get(fleet, KIND_SANDBOX, owned->id))
        known_set(fleet, KIND_SANDBOX, owned->id, KNOWN_HERE, NULL);
    if (sandbox->recovering || owned_publish(owned, record))
        return;
    if (owned->may_be_current && !json_is_true(record, "current"))
        sandbox_reconsider(sandbox);
    owned->may_be_current = json_is_true(record, "current");
    if (owned->start == START_ASKING) {
        owned->start = START_CLEARED;
        sandbox_reconsider(sandbox);
    }
    if (record_is_live(record) && claim_is_granted(fleet, sandbox->session) &&
        directory_get(fleet->directory, KIND_NOTICE, sandbox->session)) {
        change_delete(&owned->reconciler.change, KIND_NOTICE, sandbox->session);
        return;
    }

    const char *next_owner = owned_next_owner(owned);
    owned_upload(owned, record, next_owner && !fleet->is_draining);
    if (next_owner)
        owned_give(owned, record, next_owner);
}

static bool reconcile(struct reconciler *reconciler)
{
    struct owned_sandbox *owned = CONTAINER_OF(reconciler, struct owned_sandbox, reconciler);
    const cJSON *record = directory_get(reconciler->fleet->directory, KIND_SANDBOX, owned->id);
    bool is_mine = record_is_mine(reconciler->fleet, record);

    owned->written_over = record_revision(owned);
    if (owned_eviction(owned) || (owned->entry && record && !is_mine)) {
        owned_leave(owned, record);
    } else if (owned->entry) {
        if (!sandbox_is_deleting(owned->entry->sandbox))
            reconcile_own(owned, record);
    } else if (is_mine && known_get(reconciler->fleet, KIND_SANDBOX, owned->id)) {
        owned_withdraw(owned, record); /* it was here and is gone, so it has been deleted */
    } else if (is_mine && record_is_of_a_failed_start(reconciler->fleet, owned->id, record)) {
        record_remove(&reconciler->change, owned->id, record);
    } else if (is_mine) {
        owned_adopt(owned, record); /* it has not been here yet */
    } else if (!owned->is_copying) {
        forget(owned);
        return false;
    }
    return true;
}

static void on_change_ended(struct reconciler *reconciler, const struct err *failure)
{
    struct owned_sandbox *owned = CONTAINER_OF(reconciler, struct owned_sandbox, reconciler);

    owned_end_turn(owned);
    if (failure) {
        owned->doubted = owned->written_over;
        fail_start(owned, failure);
    }
}

static struct owned_sandbox *owned_of(struct fleet *fleet, const char *id)
{
    struct owned_sandbox *owned = map_get(&fleet->owned, id);

    if (!owned) {
        owned = mem_new(struct owned_sandbox);
        reconciler_init(&owned->reconciler, fleet, reconcile);
        owned->reconciler.ended = on_change_ended;
        owned->files.met = on_files;
        snprintf(owned->id, sizeof owned->id, "%s", id);
        map_put(&fleet->owned, owned->id, owned);
    }
    return owned;
}

void owned_poke(struct fleet *fleet, const char *id)
{
    if (id_valid(id))
        reconciler_poke(&owned_of(fleet, id)->reconciler);
}

static void poke(const char *id, void *owned, void *context)
{
    reconciler_poke(&((struct owned_sandbox *)owned)->reconciler);
}

void owned_poke_all(struct fleet *fleet)
{
    map_each(&fleet->owned, poke, NULL);
}

void fleet_note_sandbox(struct fleet *fleet, struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    struct owned_sandbox *owned = owned_of(fleet, sandbox->id);
    owned->entry = entry;
    if (sandbox->state != SANDBOX_STARTING)
        end_start(owned);
    if (!sandbox_is_at_rest(sandbox) || sandbox_is_deleting(sandbox))
        owned_spoil_upload(fleet, sandbox->id);
    if (sandbox->state == SANDBOX_DELETED) {
        free(owned->deletion_notice);
        owned->deletion_notice = agents_tell_of_deletion(entry) ?: mem_strdup("");
        owned->entry = NULL;
        copy_note_presence(fleet, sandbox->disk_id, false);
        cache_trim_soon(fleet);
        removals_poke(fleet);
    }
    membership_note_sandbox(fleet, entry);
    volumes_note_sandbox(fleet, entry);
    reconciler_poke(&owned->reconciler);
    if (sandbox->session)
        claims_poke_all(fleet);
}

bool owned_is_moving(const struct fleet *fleet, const char *id)
{
    const struct owned_sandbox *owned = map_get(&fleet->owned, id);
    const cJSON *record = directory_get(fleet->directory, KIND_SANDBOX, id);

    if (eviction_of(fleet, id))
        return true;
    if (!owned || !owned->entry)
        return record_is_mine(fleet, record);
    return owned->is_being_given || (record && !record_is_mine(fleet, record));
}

int fleet_admit(struct fleet *fleet, const struct entry *entry, struct err *e)
{
    if (fleet_is_joining(fleet))
        return 0;
    if (fleet_check(fleet, e) < 0)
        return -1;
    if (owned_is_moving(fleet, entry->sandbox->id))
        return err_set(e, FLEET_UNAVAILABLE, "the sandbox is moving to another host; try again");
    return 0;
}

bool fleet_may_launch(struct fleet *fleet, struct entry *entry)
{
    if (entry->sandbox->state == SANDBOX_DELETING)
        return true;

    struct owned_sandbox *owned = owned_of(fleet, entry->sandbox->id);
    if (entry->sandbox->state == SANDBOX_PAUSED)
        return !fleet_is_joining(fleet) && !owned->may_be_current &&
               !json_is_true(directory_get(fleet->directory, KIND_SANDBOX, owned->id), "current");
    if (owned->start == START_NONE) {
        owned->start = START_FETCHING;
        reconciler_poke(&owned->reconciler);
    }
    return owned->start == START_CLEARED;
}

/* True even when cut off, since membership.c then freezes the sandbox at once. */
bool fleet_may_serve(const struct fleet *fleet, const struct entry *entry)
{
    return entry->sandbox->wants_pause ||
           (!fleet_is_joining(fleet) && !owned_is_moving(fleet, entry->sandbox->id));
}

void owned_note_loose_ends(struct fleet *fleet, const char *id, bool has_any)
{
    owned_of(fleet, id)->ends = has_any ? ENDS_LOOSE : ENDS_TIED;
}

void owned_spoil_upload(struct fleet *fleet, const char *id)
{
    struct owned_sandbox *owned = owned_of(fleet, id);

    owned_cancel_upload(owned);
    snprintf(owned->spoiled, sizeof owned->spoiled, "%s",
             json_get_text(directory_get(fleet->directory, KIND_SANDBOX, id), "next") ?: "");
}

bool owned_is_stored(const struct fleet *fleet, const struct entry *entry)
{
    const char *id = entry->sandbox->id;
    const cJSON *record = directory_get(fleet->directory, KIND_SANDBOX, id);

    return sandbox_is_at_rest(entry->sandbox) && json_is_true(record, "current") &&
           record_save_matches(json_get(record, "save"), entry) &&
           directory_is_safe(fleet->directory, KIND_SANDBOX, id) &&
           !owned_is_in_doubt(map_get(&fleet->owned, id));
}

size_t fleet_count_unsaved(const struct fleet *fleet)
{
    const struct entry *entry;
    size_t count = 0;

    TAILQ_FOREACH (entry, &fleet->registry->entries, link)
        count += sandbox_is_at_rest(entry->sandbox) && entry->sandbox->facts.has_disk &&
                 !owned_is_stored(fleet, entry);
    return count;
}
