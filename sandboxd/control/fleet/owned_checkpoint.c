/*
 * A sandbox that runs cannot be uploaded, but its checkpoints are. Once one is in the store, a
 * manifest with the same chunks makes it the sandbox's stored copy.
 */
#include "owned_sandbox.h"

#define RETRY_MS 5000
#define LAYERS_POLL_MS 250

static void forget(struct owned_checkpoint *own)
{
    depot_abandon(&own->call);
    cJSON_Delete(own->save);
    own->save = NULL;
}

void owned_checkpoint_close(struct owned_sandbox *owned)
{
    forget(&owned->checkpoint);
}

/* The newest one that is in the store, if the stored copy is older. */
static const struct snapshot *choose(struct owned_sandbox *owned, const cJSON *record)
{
    const struct fleet *fleet = owned->reconciler.fleet;
    const struct snapshots *snapshots = fleet->services->snapshots;
    uint64_t saved_ms = json_get_count(json_get(record, "save"), "at_ms", 0);

    for (const struct snapshot *it = NULL;
         (it = snapshots_previous(snapshots, it)) && it->created_us / 1000 > saved_ms;) {
        if (it->kind != SNAPSHOT_CHECKPOINT || strcmp(it->sandbox, owned->id) != 0)
            continue;
        if (layer_is_safe(fleet, image_top(&it->image)))
            return it;
        reconciler_poke_later(&owned->reconciler, LAYERS_POLL_MS);
    }
    return NULL;
}

static cJSON *describe_save(const struct owned_sandbox *owned, const struct snapshot *checkpoint)
{
    const cJSON *layer = stored_get(owned->reconciler.fleet, image_top(&checkpoint->image));
    char object[ID_LENGTH + 1];
    struct image image;

    image_copy(&checkpoint->image, &image);
    image_fit_disk(&image, UINT64_MAX);
    image_drop_seed(&image, NULL);

    cJSON *save = record_describe_save(owned->entry, &image);
    image_free(&image);
    id_generate(object);
    json_replace(save, "ran_ms", NULL);
    json_replace(save, "at_ms", NULL);
    json_set_count(save, "at_ms", checkpoint->created_us / 1000);
    json_set_text(save, "object", object);
    json_set_text(save, "key", json_get_text(layer, "key"));
    return save;
}

static void on_saved(struct depot_call *call, struct wire_frame *reply, const struct err *failure)
{
    struct owned_sandbox *owned = CONTAINER_OF(call, struct owned_sandbox, checkpoint.call);
    auto_strings struct strings packs = {0};

    if (failure) {
        log_error(NULL, "cannot store the checkpoint, and will try again", .sandbox = owned->id,
                  .error = failure->text);
        forget(&owned->checkpoint);
        owned->checkpoint.not_before = loop_now() + RETRY_MS;
    } else {
        wire_get_strings(reply, &packs);
        cJSON_AddItemToObject(owned->checkpoint.save, "packs", json_from_texts(&packs));
    }
    reconciler_poke(&owned->reconciler);
}

static void send_manifest(struct owned_sandbox *owned)
{
    struct fleet *fleet = owned->reconciler.fleet;
    struct owned_checkpoint *own = &owned->checkpoint;
    struct buf request = {0};

    wire_begin(&request, DEPOT_SAVE_CHECKPOINT);
    stored_put_place(fleet, &request);
    wire_put_text(&request, json_get_text(own->save, "record"));
    wire_put_text(&request, json_get_text(own->save, "object"));
    upload_base_put(&own->base, &request);
    own->call.done = on_saved;
    depot_start(&fleet->depot, &own->call, LANE_BRIEF, &request);
}

/* Its packs are the layer's, so they are safe only while that is in the directory. */
static bool still_applies(const struct owned_sandbox *owned, const cJSON *record)
{
    const struct owned_checkpoint *own = &owned->checkpoint;

    return upload_base_holds(owned->reconciler.fleet, &own->base) &&
           !json_is_true(record, "current") &&
           json_text_is(own->save, "record", owned->entry->sandbox->disk_id) &&
           json_get_count(own->save, "at_ms", 0) >
               json_get_count(json_get(record, "save"), "at_ms", 0);
}

const cJSON *owned_checkpoint_tend(struct owned_sandbox *owned, const cJSON *record)
{
    struct owned_checkpoint *own = &owned->checkpoint;
    const struct sandbox *sandbox = owned->entry->sandbox;
    const struct snapshot *checkpoint;

    if (own->save &&
        json_text_is(json_get(record, "save"), "object", json_get_text(own->save, "object")))
        log_info(NULL, "checkpoint stored", .sandbox = owned->id, .reason = own->snapshot);
    if (own->save && !still_applies(owned, record))
        forget(own);
    if (!own->save && record && !json_is_true(record, "current") &&
        policy_has_checkpoints(sandbox->policy) && !sandbox_is_at_rest(sandbox)) {
        if (loop_now() < own->not_before) {
            reconciler_poke_later(&owned->reconciler, own->not_before - loop_now());
        } else if ((checkpoint = choose(owned, record))) {
            memcpy(own->snapshot, checkpoint->id, sizeof own->snapshot);
            own->save = describe_save(owned, checkpoint);
            own->base =
                upload_base_of_layer(owned->reconciler.fleet, image_top(&checkpoint->image));
        }
    }
    if (!own->save || !json_text_is(record, "next_checkpoint", json_get_text(own->save, "object")))
        return NULL;
    if (json_get(own->save, "packs"))
        return own->save;
    if (!own->call.link)
        send_manifest(owned);
    return NULL;
}
