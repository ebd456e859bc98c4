/*
 * Uploading layers. A layer's entry names its object before the upload, and says `stored`
 * afterwards. A layer is never `stored` before the one beneath it.
 */
#include <stdio.h>

#include "base/backoff.h"
#include "parts.h"

#define FIRST_RETRY_MS 250U

struct upload {
    struct reconciler reconciler;
    char layer[ID_LENGTH + 1], beneath[ID_LENGTH + 1];
    char object[ID_LENGTH + 1]; /* that the depot is at, or has finished */
    char key[KEYRING_ID_LENGTH + 1];
    struct upload_base base;
    struct strings packs;
    bool is_awaited, is_gone, needs_no_base;
    struct depot_call call;
    uint64_t not_before;
    unsigned failures;
};

const char *layers_top(const cJSON *layers)
{
    return cJSON_GetStringValue(cJSON_GetArrayItem(layers, cJSON_GetArraySize(layers) - 1));
}

const char *layer_object(const struct fleet *fleet, const char *layer)
{
    const cJSON *entry = directory_get(fleet->directory, KIND_LAYER, layer);

    return json_is_true(entry, "stored") ? json_get_text(entry, "object") : "";
}

bool layer_is_safe(const struct fleet *fleet, const char *layer)
{
    return *layer_object(fleet, layer) && !stored_damage(fleet, layer) &&
           directory_is_safe(fleet->directory, KIND_LAYER, layer);
}

bool layers_are_failing(const struct fleet *fleet, const cJSON *layers)
{
    const cJSON *layer;

    cJSON_ArrayForEach (layer, layers) {
        const struct upload *upload = map_get(&fleet->uploads, layer->valuestring);

        if (upload && upload->failures)
            return true;
    }
    return false;
}

bool layers_are_stored(const struct fleet *fleet, const cJSON *layers)
{
    const cJSON *layer;

    cJSON_ArrayForEach (layer, layers)
        if (!*layer_object(fleet, layer->valuestring))
            return false;
    return true;
}

void layers_anchor(struct change *change)
{
    change_put(change, KIND_MARK, "anchor", NULL);
}

static void on_uploaded(struct depot_call *call, struct wire_frame *reply,
                        const struct err *failure)
{
    struct upload *upload = CONTAINER_OF(call, struct upload, call);

    upload->is_gone = failure && failure->code == LAYER_GONE;
    if (failure && !upload->is_gone)
        log_error(NULL, "cannot store a layer, and will try again", .reason = upload->layer,
                  .error = failure->text);
    if (failure) {
        *upload->object = '\0';
        upload->not_before = loop_now() + backoff_ms(FIRST_RETRY_MS, upload->failures++, 7);
    } else {
        strings_free(&upload->packs);
        wire_get_strings(reply, &upload->packs);
    }
    reconciler_poke(&upload->reconciler);
}

static const char *base_of(const struct upload *upload)
{
    struct snapshots *snapshots = upload->reconciler.fleet->services->snapshots;

    return upload->needs_no_base ? "" : layer_pin_base(snapshots_pins(snapshots), upload->layer);
}

static void send_layer(struct upload *upload, const char *object)
{
    struct fleet *fleet = upload->reconciler.fleet;
    struct buf request = {0};

    snprintf(upload->object, sizeof upload->object, "%s", object);
    snprintf(upload->key, sizeof upload->key, "%s", fleet_key_id(fleet));
    wire_begin(&request, DEPOT_SAVE_LAYER);
    stored_put_place(fleet, &request);
    wire_put_text(&request, upload->layer);
    wire_put_text(&request, object);
    upload->base = upload_base_of_layer(fleet, base_of(upload));
    upload_base_put(&upload->base, &request);
    wire_put_text(&request, upload->key);
    wire_put_text(&request, "");
    depot_start(&fleet->depot, &upload->call, upload->is_awaited ? LANE_AWAITED : LANE_BACKGROUND,
                &request);
}

cJSON *layer_describe_upload(const struct fleet *fleet, const char *object)
{
    cJSON *entry = cJSON_CreateObject();

    json_set_text(entry, "host", fleet->host);
    json_set_text(entry, "object", object);
    return entry;
}

static void put(struct upload *upload, const char *object, bool is_stored)
{
    cJSON *entry = layer_describe_upload(upload->reconciler.fleet, object);

    cJSON_AddBoolToObject(entry, "stored", is_stored);
    if (is_stored) {
        json_set_text(entry, "key", upload->key);
        cJSON_AddItemToObject(entry, "packs", json_from_texts(&upload->packs));
        upload_base_expect(&upload->base, &upload->reconciler.change);
    }
    change_expect(&upload->reconciler.change, KIND_LAYER, upload->layer);
    change_put(&upload->reconciler.change, KIND_LAYER, upload->layer, entry);
}

static void proceed(struct upload *upload, const cJSON *entry)
{
    struct fleet *fleet = upload->reconciler.fleet;
    const char *object = json_get_text(entry, "object");
    char fresh[ID_LENGTH + 1];

    if (!json_text_is(entry, "host", fleet->host)) {
        depot_abandon(&upload->call);
        id_generate(fresh);
        if (!entry || !host_is_up(fleet, json_get_text(entry, "host")))
            put(upload, fresh, false);
    } else if (loop_now() < upload->not_before) {
        reconciler_poke_later(&upload->reconciler, upload->not_before - loop_now());
    } else if (strcmp(object, upload->object) != 0) {
        if (upload_base_is_coming(fleet, base_of(upload)))
            reconciler_poke_later(&upload->reconciler, FIRST_RETRY_MS);
        else
            send_layer(upload, object);
    } else if (strcmp(upload->key, fleet_key_id(fleet)) != 0 ||
               !upload_base_holds(fleet, &upload->base)) {
        depot_abandon(&upload->call);
        id_generate(fresh);
        put(upload, fresh, false);
    } else if (!upload->call.link && (!*upload->beneath || *layer_object(fleet, upload->beneath))) {
        put(upload, object, true);
    }
}

static bool reconcile(struct reconciler *reconciler)
{
    struct upload *upload = CONTAINER_OF(reconciler, struct upload, reconciler);
    struct fleet *fleet = reconciler->fleet;
    bool has_nothing_beneath = *upload->beneath && !*layer_object(fleet, upload->beneath) &&
                               !map_get(&fleet->uploads, upload->beneath);
    const cJSON *entry = directory_get(fleet->directory, KIND_LAYER, upload->layer);
    bool is_stored = json_is_true(entry, "stored");

    if (!is_stored && !upload->is_gone && !has_nothing_beneath) {
        proceed(upload, entry);
        return true;
    }
    /* This host lacks the layer. Dropping the entry lets a host that has it upload it. */
    if (!is_stored && json_text_is(entry, "host", fleet->host)) {
        change_expect(&reconciler->change, KIND_LAYER, upload->layer);
        change_delete(&reconciler->change, KIND_LAYER, upload->layer);
        return true;
    }
    map_remove(&fleet->uploads, upload->layer);
    depot_abandon(&upload->call);
    reconciler_close(reconciler);
    strings_free(&upload->packs);
    free(upload);
    layers_poke_all(fleet);
    return false;
}

void layers_store(struct fleet *fleet, const cJSON *layers, bool is_awaited)
{
    const char *beneath = "";
    const cJSON *layer;

    cJSON_ArrayForEach (layer, layers) {
        struct upload *upload = map_get(&fleet->uploads, layer->valuestring);

        if (!upload && !*layer_object(fleet, layer->valuestring)) {
            upload = mem_new(struct upload);
            reconciler_init(&upload->reconciler, fleet, reconcile);
            snprintf(upload->layer, sizeof upload->layer, "%s", layer->valuestring);
            snprintf(upload->beneath, sizeof upload->beneath, "%s", beneath);
            upload->call.done = on_uploaded;
            map_put(&fleet->uploads, upload->layer, upload);
            reconciler_poke(&upload->reconciler);
        }
        if (upload && is_awaited) {
            upload->is_awaited = true;
            depot_hurry(&upload->call);
        }
        beneath = layer->valuestring;
    }
}

void layer_resume_upload(struct fleet *fleet, const char *layer)
{
    const cJSON *entry = directory_get(fleet->directory, KIND_LAYER, layer);
    auto_json cJSON *layers = cJSON_CreateStringArray(&layer, 1);

    if (!json_text_is(entry, "host", fleet->host))
        return;
    layers_store(fleet, layers, false);

    /* It was found damaged, perhaps in a pack of its base's. */
    struct upload *upload = map_get(&fleet->uploads, layer);
    if (upload)
        upload->needs_no_base = true;
}

static void poke(const char *layer, void *upload, void *context)
{
    reconciler_poke(&((struct upload *)upload)->reconciler);
}

void layers_poke_all(struct fleet *fleet)
{
    map_each(&fleet->uploads, poke, NULL);
}
