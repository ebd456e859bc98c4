#include "hooks.h"

#include "fleet/fleet.h"

struct services parts;

static int admit(const struct entry *entry, struct err *e)
{
    if (only_stored_check(parts.only_stored, entry->sandbox->id, e) < 0 ||
        (parts.fleet && fleet_admit(parts.fleet, entry, e) < 0))
        return -1;
    return tenants_admit(parts.tenants, entry, e);
}

static bool may_launch(struct entry *entry)
{
    return volumes_may_launch(parts.volumes, entry) &&
           (!parts.fleet || fleet_may_launch(parts.fleet, entry));
}

static bool may_serve(const struct entry *entry)
{
    return !checkpoints_hold_back(parts.snapshots, entry->sandbox) &&
           (!parts.fleet || fleet_may_serve(parts.fleet, entry));
}

static int check_room(const struct entry_spec *spec, uint32_t count, struct err *e)
{
    return tenants_check_room(parts.tenants, spec, count, e);
}

static void offer(struct sandbox *sandbox)
{
    pool_offer(parts.pool, sandbox);
}

static void edited(struct entry *entry)
{
    if (parts.fleet)
        fleet_note_sandbox(parts.fleet, entry);
}

static void changed(struct entry *entry)
{
    tenants_note_sandbox(parts.tenants, entry);
    edited(entry);
}

static void describe(const struct entry *entry, cJSON *json)
{
    struct err e = {0};

    if (only_stored_check(parts.only_stored, entry->sandbox->id, &e) < 0)
        json_replace(json, "reason", cJSON_CreateString(e.text));
    if (parts.fleet)
        fleet_describe_sandbox(parts.fleet, entry, json);
}

static int load_image(const char *tenant, const char *name, struct image *image, struct err *e)
{
    return parts.fleet ? fleet_load_image(parts.fleet, tenant, name, image, e)
                       : image_load(parts.registry->images, tenant, name, image, e);
}

static int load_snapshot(const char *tenant, const char *name, struct image *image, struct err *e)
{
    return snapshots_image(parts.snapshots, tenant, name, image, e);
}

static int check_volumes(const char *tenant, const struct policy *policy, struct err *e)
{
    return volumes_check(parts.volumes, tenant, policy, e);
}

static const char *find_volume(const struct sandbox *sandbox, const char *name)
{
    const struct volume *volume =
        volumes_find(parts.volumes, sandbox->tenant, name, &(struct err){0});

    return volume && *volume->disk ? volume->disk : NULL;
}

const struct registry_hooks registry_hooks = {
    admit,  may_launch, may_serve,  check_room,    offer,         changed,
    edited, describe,   load_image, load_snapshot, check_volumes, find_volume};

static uint64_t bytes_of_snapshots(const char *tenant)
{
    return snapshots_bytes(parts.snapshots, tenant);
}

static size_t count_of_snapshots(const char *tenant)
{
    return snapshots_count(parts.snapshots, tenant);
}

static struct unfinished_layers unfinished(void)
{
    return snapshots_unfinished(parts.snapshots);
}

static void cancel_unfinished(const char *tenant, const struct err *why)
{
    snapshots_cancel_unfinished(parts.snapshots, tenant, why);
}

static struct remote_holdings held_elsewhere(const char *tenant, bool with_idle)
{
    return parts.fleet ? fleet_held_elsewhere(parts.fleet, tenant, with_idle)
                       : (struct remote_holdings){0};
}

static void keys_changed(void)
{
    if (parts.fleet)
        fleet_note_keys(parts.fleet);
}

static uint64_t bytes_of_layer(const char *layer)
{
    return layer_pin_bytes(snapshots_pins(parts.snapshots), layer);
}

static uint64_t bytes_of_volumes(const char *tenant)
{
    return volumes_bytes(parts.volumes, tenant);
}

static size_t count_of_volumes(const char *tenant)
{
    return volumes_count(parts.volumes, tenant);
}

static void work_changed(void)
{
    if (parts.fleet)
        fleet_note_images(parts.fleet);
}

const struct tenant_hooks tenant_hooks = {
    bytes_of_snapshots, count_of_snapshots, unfinished,       cancel_unfinished, held_elsewhere,
    keys_changed,       bytes_of_layer,     bytes_of_volumes, count_of_volumes,  work_changed};

static void snapshot_changed(const char *tenant, const char *id)
{
    if (parts.fleet && id)
        fleet_note_snapshot(parts.fleet, tenant, id);
    pool_note_layers(parts.pool);
}

static bool need(struct need *files, const struct entry *entry, const char *tenant,
                 const struct image *image)
{
    return !parts.fleet || (entry ? fleet_need_disk(parts.fleet, files, entry)
                                  : fleet_need_layers(parts.fleet, files, tenant, image));
}

static void need_end(struct need *files)
{
    if (parts.fleet)
        fleet_need_end(files);
}

static bool is_wanted_elsewhere(const struct snapshot *snapshot)
{
    return parts.fleet && fleet_wants_snapshot(parts.fleet, snapshot);
}

static void restored(const struct entry *entry)
{
    agents_note_restore(parts.agents, entry);
}

const struct snapshot_hooks snapshot_hooks = {snapshot_changed, need, need_end, is_wanted_elsewhere,
                                              restored};

static void volume_changed(const struct volume *volume)
{
    if (parts.fleet)
        fleet_note_volume(parts.fleet, volume);
}

static enum volume_access acquire(struct volume *volume)
{
    if (!parts.fleet)
        return VOLUME_IS_LOCAL;
    return fleet_acquire_volume(parts.fleet, volume) ? VOLUME_IS_HERE : VOLUME_IS_AWAITED;
}

static const char *user_elsewhere(const struct volume *volume)
{
    return parts.fleet ? fleet_find_volume_user(parts.fleet, volume) : NULL;
}

const struct volume_hooks volume_hooks = {volume_changed, acquire, user_elsewhere};

bool has_layers(const char *tenant, const struct image *image)
{
    return fleet_has_layers(parts.fleet, tenant, image);
}

static int check(struct err *e)
{
    return parts.fleet ? fleet_check(parts.fleet, e) : 0;
}

static struct claim *claim(const char *session, const struct claim_hooks *hooks, void *owner)
{
    return parts.fleet ? fleet_claim(parts.fleet, session, hooks, owner) : NULL;
}

static bool suits(const char *tenant, const struct policy *policy)
{
    return !parts.fleet || fleet_suits(parts.fleet, tenant, policy);
}

const struct agents_hooks agents_hooks = {give_up, check, claim, fleet_release, suits};
