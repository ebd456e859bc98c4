/*
 * A volume's placement: its entry in the directory, which says which host has its disk, and which
 * layer is its stored copy. As with a sandbox, it stops being `current` before anything mounts it.
 */
#include <stdio.h>

#include "base/units.h"
#include "parts.h"

#define COPY_EVERY_MS 60000
#define RETRY_MS 5000
#define POLL_MS 100
/* For another host that has just stopped using it. */
#define UPLOAD_PATIENCE_MS 60000

struct placement {
    struct reconciler reconciler;
    char id[ID_LENGTH + 1];
    bool is_cleared;  /* the directory knows that it is in use here */
    bool is_doubted;  /* a write has failed, and may yet land */
    bool is_fetching; /* for `store fetch` */
    uint64_t waiting_since;
    struct making copying;
    bool is_copied; /* and `copying.layer` is on its way to the store */
    bool is_final;  /* nothing has mounted the disk since that copy began */
    uint64_t copied_at_ms, next_copy_at, not_before;
};

static const char *stored_layer(const cJSON *entry)
{
    return layers_top(json_get(json_get(entry, "save"), "layers"));
}

static bool has_users(const struct volume *volume)
{
    for (const struct entry *entry = NULL; (entry = volume_next_user(volume, entry));)
        if (entry->sandbox->state != SANDBOX_STOPPED)
            return true;
    return false;
}

static void end_copy(struct placement *placement)
{
    making_end(&placement->copying);
    placement->is_copied = false;
}

static void on_copied(struct making *making, const struct err *failure)
{
    struct placement *placement = CONTAINER_OF(making, struct placement, copying);

    placement->is_copied = !failure;
    if (failure) {
        log_error(NULL, "cannot copy a volume, and will try again", .reason = placement->id,
                  .error = failure->text);
        end_copy(placement);
        placement->not_before = loop_now() + RETRY_MS;
    }
    reconciler_poke(&placement->reconciler);
}

static void start_copy(struct placement *placement, const struct volume *volume)
{
    struct layer_pins *pins = snapshots_pins(placement->reconciler.fleet->services->snapshots);

    if (loop_now() < placement->not_before) {
        reconciler_poke_later(&placement->reconciler, placement->not_before - loop_now());
        return;
    }
    placement->is_final = !has_users(volume);
    placement->copied_at_ms = clock_wall_ms();
    placement->copying.done = on_copied;
    making_start(&placement->copying, pins,
                 &(struct making_order){.tenant = volume->tenant,
                                        .is_free = true,
                                        .request = making_copy(pins, volume->disk, volume->copy)});
}

static void put(struct placement *placement, const cJSON *old, cJSON *entry)
{
    struct change *change = &placement->reconciler.change;

    if (!cJSON_Compare(json_get(old, "layers"), json_get(entry, "layers"), true) &&
        json_get(entry, "layers"))
        layers_anchor(change);
    placement->is_cleared &= json_is_true(entry, "in_use");
    change_expect(change, KIND_PLACEMENT, placement->id);
    change_put(change, KIND_PLACEMENT, placement->id, entry);
}

/* `save` may be NULL. */
static cJSON *describe(const struct fleet *fleet, const cJSON *save, bool in_use, bool is_current)
{
    cJSON *entry = cJSON_CreateObject();

    json_set_text(entry, "host", fleet->host);
    cJSON_AddBoolToObject(entry, "in_use", in_use);
    cJSON_AddBoolToObject(entry, "current", is_current);
    if (save)
        cJSON_AddItemToObject(entry, "save", cJSON_Duplicate(save, true));
    return entry;
}

/* Another host has gone on from the stored copy. What that lacks must not be lost. */
static void let_go(struct placement *placement, struct volume *volume)
{
    bool is_mounted = false;

    for (const struct entry *entry = NULL; (entry = volume_next_user(volume, entry));) {
        if (!entry->sandbox->device_count && !entry->sandbox->launch.verb &&
            !entry->sandbox->recovering)
            continue;
        sandbox_kill(entry->sandbox, "because another host has taken its volume over");
        is_mounted = true;
    }
    if (is_mounted || (placement->is_copied && !placement->is_final)) {
        end_copy(placement);
        reconciler_poke_later(&placement->reconciler, POLL_MS);
    } else if (!placement->copying.pin) {
        start_copy(placement, volume);
        placement->is_final = true;
    } else if (placement->is_copied) {
        if (strcmp(placement->copying.layer, volume->copy) == 0) {
            log_info(NULL, "volume moved", .reason = volume->name);
            volume_drop_disk(volume);
        } else {
            log_warning(NULL,
                        "another host went on from an older copy of a volume; this host's files "
                        "are now another volume",
                        .reason = volume_set_aside(volume)->name);
        }
        end_copy(placement);
        reconciler_poke(&placement->reconciler);
    }
}

static void tell_of_loss(const struct volume *volume, const cJSON *save)
{
    auto_free char *text =
        mem_printf("the host that had the volume \"%s\" is down, so this is its "
                   "copy from %s, and later changes are missing",
                   volume->name, time_format(json_get_count(save, "at_ms", 0)).text);

    log_warning(NULL, "taking a volume whose newest files are on a host that is down",
                .reason = text);
    for (const struct entry *entry = NULL; (entry = volume_next_user(volume, entry));)
        registry_record(entry, (struct activity_event){.kind = "warning", .detail = text});
}

static void take(struct placement *placement, const struct volume *volume, const cJSON *entry)
{
    struct fleet *fleet = placement->reconciler.fleet;
    const char *host = json_get_text(entry, "host");
    const cJSON *save = json_get(entry, "save");
    bool is_up = host_is_up(fleet, host), is_current = json_is_true(entry, "current");

    placement->waiting_since = placement->waiting_since ?: loop_now();
    if (is_current || (!is_up && save)) {
        if (!is_current)
            tell_of_loss(volume, save);
        change_expect(&placement->reconciler.change, KIND_HOST, host);
        put(placement, entry, describe(fleet, save, false, true));
    } else if (is_up && !json_is_true(entry, "in_use") &&
               loop_now() < placement->waiting_since + UPLOAD_PATIENCE_MS) {
        reconciler_poke_later(&placement->reconciler, POLL_MS);
        return;
    } else {
        placement->is_fetching = false;
        volume_refuse_users(
            volume, is_up ? err_new(EBUSY,
                                    "it is in use on %s, and only sandboxes on one host can share "
                                    "it; stop those that mount it there",
                                    host_label(fleet, host))
                          : err_new(FLEET_HOST_DOWN,
                                    "its files are only on %s, which is down; wait for that host",
                                    host_label(fleet, host)));
    }
    placement->waiting_since = 0;
}

/* The entry that this host's disk calls for. It starts a copy if one is due. */
static cJSON *tend_copy(struct placement *placement, struct volume *volume, const cJSON *old,
                        bool in_use)
{
    struct fleet *fleet = placement->reconciler.fleet;
    const char *stored = stored_layer(old), *layer = placement->copying.layer;
    bool is_current = !in_use && json_is_true(old, "current");

    placement->is_final &= !in_use;
    if (placement->is_copied && stored && strcmp(stored, layer) == 0 &&
        is_current == placement->is_final) {
        volume_set_copy(volume, layer);
        end_copy(placement);
        placement->next_copy_at = loop_now() + COPY_EVERY_MS;
    }
    /* The directory may have gone back to a backup, or the copy may have been found damaged. */
    is_current &= stored && strcmp(stored, volume->copy) == 0;
    if (!placement->copying.pin && !is_current) {
        placement->next_copy_at = placement->next_copy_at ?: loop_now() + COPY_EVERY_MS;
        if (!in_use || loop_now() >= placement->next_copy_at)
            start_copy(placement, volume);
        else
            reconciler_poke_later(&placement->reconciler, placement->next_copy_at - loop_now());
    }
    if (!placement->is_copied)
        return describe(fleet, json_get(old, "save"), in_use, is_current);

    auto_json cJSON *save = json_wrap("layers", cJSON_CreateStringArray(&layer, 1));
    if (*layer_object(fleet, layer)) {
        json_set_count(save, "at_ms", placement->copied_at_ms);
        return describe(fleet, save, in_use, placement->is_final);
    }

    cJSON *entry = describe(fleet, json_get(old, "save"), in_use, false);
    cJSON_AddItemToObject(entry, "layers", cJSON_CreateStringArray(&layer, 1));
    if (cJSON_Compare(json_get(old, "layers"), json_get(entry, "layers"), true))
        layers_store(fleet, json_get(entry, "layers"), false);
    reconciler_poke_later(&placement->reconciler, POLL_MS);
    return entry;
}

static void reconcile_own(struct placement *placement, struct volume *volume, const cJSON *old)
{
    bool in_use = has_users(volume);

    if (!*volume->disk) {
        if (!in_use && !placement->is_fetching)
            return;
        placement->is_fetching = false;
        if (old || volume->has_files)
            volume_make_disk(volume, stored_layer(old));
        else
            put(placement, old, describe(placement->reconciler.fleet, NULL, false, true));
        return;
    }
    placement->is_fetching = false;

    cJSON *entry = tend_copy(placement, volume, old, in_use);
    if (placement->is_doubted || !cJSON_Compare(entry, old, true)) {
        put(placement, old, entry);
        return;
    }
    cJSON_Delete(entry);
    placement->is_cleared = in_use;
    if (in_use)
        volume_admit_users(volume);
}

static struct volume *find_volume(const struct fleet *fleet, const char *id)
{
    struct volume *volume = NULL;

    while ((volume = volumes_next(fleet->services->volumes, volume)))
        if (strcmp(volume->id, id) == 0)
            break;
    return volume;
}

static bool reconcile(struct reconciler *reconciler)
{
    struct placement *placement = CONTAINER_OF(reconciler, struct placement, reconciler);
    struct fleet *fleet = reconciler->fleet;
    const cJSON *entry = directory_get(fleet->directory, KIND_PLACEMENT, placement->id);
    struct volume *volume = find_volume(fleet, placement->id);

    if (!volume) {
        end_copy(placement);
        map_remove(&fleet->placements, placement->id);
        reconciler_close(reconciler);
        free(placement);
        return false;
    }
    if (volume_is_busy(volume))
        return true;
    if (stored_layer(entry))
        volume_note_files(volume);
    if (!entry || json_text_is(entry, "host", fleet->host)) {
        reconcile_own(placement, volume, entry);
        return true;
    }
    placement->is_cleared = false;
    if (*volume->disk)
        let_go(placement, volume);
    else if (has_users(volume) || placement->is_fetching)
        take(placement, volume, entry);
    return true;
}

static void on_change_ended(struct reconciler *reconciler, const struct err *failure)
{
    struct placement *placement = CONTAINER_OF(reconciler, struct placement, reconciler);
    const struct volume *volume = find_volume(reconciler->fleet, placement->id);

    placement->is_doubted = failure != NULL;
    if (failure && volume)
        volume_refuse_users(volume, failure);
}

static struct placement *poke(struct fleet *fleet, const char *id)
{
    struct placement *placement = map_get(&fleet->placements, id);

    if (!placement) {
        placement = mem_new(struct placement);
        reconciler_init(&placement->reconciler, fleet, reconcile);
        placement->reconciler.ended = on_change_ended;
        snprintf(placement->id, sizeof placement->id, "%s", id);
        map_put(&fleet->placements, placement->id, placement);
    }
    reconciler_poke(&placement->reconciler);
    return placement;
}

void placement_poke(struct fleet *fleet, const char *id)
{
    if (id_valid(id))
        poke(fleet, id);
}

void placement_claim(const struct fleet *fleet, const struct volume *volume, struct change *change)
{
    if (!*volume->disk || directory_get(fleet->directory, KIND_PLACEMENT, volume->id))
        return;
    change_expect(change, KIND_PLACEMENT, volume->id);
    change_put(change, KIND_PLACEMENT, volume->id, describe(fleet, NULL, has_users(volume), false));
}

void placement_fetch(struct fleet *fleet, const struct volume *volume)
{
    poke(fleet, volume->id)->is_fetching = true;
}

bool placement_is_fetching(const struct fleet *fleet, const struct volume *volume)
{
    const struct placement *placement = map_get(&fleet->placements, volume->id);

    return (placement && placement->is_fetching) || volume_is_busy(volume);
}

bool fleet_acquire_volume(struct fleet *fleet, struct volume *volume)
{
    const struct placement *placement = map_get(&fleet->placements, volume->id);

    if (placement && placement->is_cleared)
        return true;
    poke(fleet, volume->id);
    return false;
}
