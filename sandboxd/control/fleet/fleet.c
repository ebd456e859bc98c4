/* Opens the fleet's parts, and tells each of the changes in the directory that concern it. */
#include "parts.h"

static void note_sandbox(struct fleet *fleet, const char *id, const cJSON *old, const cJSON *next)
{
    tallies_note_record(fleet, id, old, next);
    if (record_is_mine(fleet, next) || map_get(&fleet->owned, id))
        owned_poke(fleet, id);
    if (!next)
        removals_poke(fleet);
}

static void note_stored_copy(struct fleet *fleet, const char *id, const cJSON *old,
                             const cJSON *next)
{
    if (stored_awaits_its_host(fleet, id))
        checks_note_damage(fleet, id);
    if (stored_in(next) && stored_is_outdated(fleet, id))
        rewrites_poke(fleet);
    if (json_is_true(old, "stored") && next && !stored_in(next))
        layer_resume_upload(fleet, id);
}

/* Call it when the key in use, or the set of hosts that are up, may have changed. */
static void reconsider_key(struct fleet *fleet)
{
    key_change_poke(fleet);
    rewrites_poke(fleet);
}

static void note_host(struct fleet *fleet, const char *host, const cJSON *old, const cJSON *next)
{
    if (!cJSON_Compare(json_get(old, "key"), json_get(next, "key"), true))
        reconsider_key(fleet);
    if (!old == !next && json_is_true(old, "draining") == json_is_true(next, "draining"))
        return;
    tallies_note_host(fleet, host);
    layers_poke_all(fleet);
    volumes_poke_all(fleet);
    agents_reconsider(fleet->services->agents);
    reconsider_key(fleet);
    if (fleet->is_draining)
        owned_poke_all(fleet);
}

/* Of an entry that is named "HOST/REST": the rest, if it is for this host. */
static const char *addressed_here(const struct fleet *fleet, const char *name)
{
    return strncmp(name, fleet->host, ID_LENGTH) == 0 && name[ID_LENGTH] == '/'
               ? name + ID_LENGTH + 1
               : NULL;
}

static void on_changed(struct directory *directory, enum kind kind, const char *name,
                       const cJSON *old, const cJSON *next)
{
    struct fleet *fleet = directory->owner;

    if (kind == KIND_SANDBOX)
        note_sandbox(fleet, name, old, next);
    else if (kind == KIND_HOST)
        note_host(fleet, name, old, next);
    else if (kind == KIND_MEMBER)
        tallies_note_host(fleet, name);
    else if (kind == KIND_EVICTION && addressed_here(fleet, name))
        owned_poke(fleet, addressed_here(fleet, name));
    else if (kind == KIND_HANDOVER && map_get(&fleet->owned, name))
        owned_poke(fleet, name);
    else if (kind == KIND_LAYER)
        layers_poke_all(fleet);
    else if (kind == KIND_PLACEMENT)
        placement_poke(fleet, name);
    else if (kind == KIND_REMOVAL)
        removals_poke(fleet);
    else
        shares_note_change(fleet, kind, name);
    if (kind == KIND_SANDBOX || kind == KIND_HOST || kind == KIND_HANDOVER)
        claims_poke_all(fleet);
    if (kind == KIND_SANDBOX || kind == KIND_LAYER)
        note_stored_copy(fleet, name, old, next);
    if (kind == KIND_MARK && strcmp(name, MARK_AREA) == 0 && directory->is_loaded) {
        membership_refresh(fleet);
        reconsider_key(fleet);
    }
    if (directory_is_outdated(directory, kind, name))
        key_change_poke(fleet);
    if (kind == KIND_PLACEMENT)
        agents_reconsider(fleet->services->agents);
    if (kind == KIND_IMAGE)
        pool_note_layers(fleet->services->pool);
    if (kind == KIND_LAYER || kind == KIND_IMAGE || kind == KIND_SNAPSHOT)
        cache_trim_soon(fleet);
}

static void on_progress(struct directory *directory)
{
    struct fleet *fleet = directory->owner;

    if (fleet_serves(fleet))
        cache_trim_soon(fleet);
    else
        membership_refresh(fleet);
}

void fleet_resume(struct fleet *fleet)
{
    struct entry *entry;

    TAILQ_FOREACH (entry, &fleet->registry->entries, link) {
        fleet_note_sandbox(fleet, entry);
        sandbox_reconsider(entry->sandbox);
    }
    owned_poke_all(fleet);
    shares_poke_all(fleet);
    volumes_poke_all(fleet);
    claims_poke_all(fleet);
    removals_poke(fleet);
    reconcilers_resume(&fleet->reconcilers);
    take_over_orphans(fleet);
    reconsider_key(fleet);
    checks_begin(fleet, false);
    only_stored_warn(fleet->services->only_stored);
    cache_trim_soon(fleet);
    agents_reconsider(fleet->services->agents);
}

void fleet_reconfigure(struct fleet *fleet, const struct settings *settings)
{
    fleet->cache_limit = settings->store.cache;
    key_change_reload(fleet);
    membership_refresh(fleet);
    cache_trim_soon(fleet);
}

struct fleet *fleet_open(const struct services *services, int depot, struct err *e)
{
    struct registry *registry = services->registry;
    struct settings *settings = services->settings;
    struct fleet *fleet = mem_new(struct fleet);
    struct keyring keys;

    *fleet = (struct fleet){.registry = registry,
                            .settings = settings->fleet,
                            .store_url = mem_strdup(settings->store.url),
                            .cache_limit = settings->store.cache,
                            .collect_every_ms = settings->store.collect_every_ms,
                            .services = services};
    services->only_stored->area = fleet->area;
    settings->fleet = (struct fleet_settings){0};
    TAILQ_INIT(&fleet->reconcilers.pending);
    if (known_open(fleet, e) < 0 || depot_open(&fleet->depot, depot, &keys, e) < 0)
        return NULL;
    fleet->directory = fleet_is_lone_host(fleet)
                           ? lone_directory_open(registry->db, &fleet->depot, fleet->host, e)
                           : etcd_directory_open(&fleet->settings);
    if (!fleet->directory)
        return NULL;
    fleet->directory->keys = keys;
    fleet->directory->owner = fleet;
    fleet->directory->changed = on_changed;
    fleet->directory->progressed = on_progress;
    membership_open(fleet);
    cache_open(fleet);
    collector_open(fleet);
    removals_open(fleet);
    key_change_open(fleet);
    rewrites_open(fleet);
    checks_open(fleet);
    return shares_open(fleet, e) < 0 ? NULL : fleet;
}

/* One that has never started has nothing to move. */
static bool has_any_to_give(const struct fleet *fleet)
{
    const struct entry *entry;

    TAILQ_FOREACH (entry, &fleet->registry->entries, link)
        if (entry->sandbox->facts.has_disk ||
            directory_get(fleet->directory, KIND_SANDBOX, entry->sandbox->id))
            return true;
    return false;
}

bool fleet_drain(struct fleet *fleet)
{
    if (!fleet->is_draining) {
        fleet->is_draining = true;
        membership_refresh(fleet);
        owned_poke_all(fleet);
    }
    if (!fleet_serves(fleet) || !TAILQ_EMPTY(&fleet->reconcilers.pending) || fleet->uploads.count ||
        !volumes_are_stored(fleet) || checks_left(fleet) ||
        fleet->directory->safe_revision < fleet->directory->revision)
        return false;
    return hosts_choose(fleet, "") ? !has_any_to_give(fleet) : !fleet_count_unsaved(fleet);
}
