/* Uploading a sandbox that is at rest, under the name that its record has announced. */
#include <stdio.h>

#include "base/backoff.h"
#include "owned_sandbox.h"

#define FIRST_RETRY_MS 250U
#define LAYERS_POLL_MS 50

void owned_cancel_upload(struct owned_sandbox *owned)
{
    launch_abandon(&owned->trimming);
    db_abandon(&owned->reading);
    buf_free(&owned->rows);
    depot_abandon(&owned->uploading);
    cJSON_Delete(owned->upload);
    owned->upload = NULL;
}

static void put_off(struct owned_sandbox *owned, const struct err *why)
{
    log_error(NULL, "cannot store the workspace, and will try again", .sandbox = owned->id,
              .error = why->text);
    owned_cancel_upload(owned);
    /* The kernel may write to a mounted disk before the next try. */
    if (sandbox_is_live(owned->entry->sandbox))
        owned_spoil_upload(owned->reconciler.fleet, owned->id);
    owned->not_before = loop_now() + backoff_ms(FIRST_RETRY_MS, owned->failures++, 7);
}

static void on_uploaded(struct depot_call *call, struct wire_frame *reply,
                        const struct err *failure)
{
    struct owned_sandbox *owned = CONTAINER_OF(call, struct owned_sandbox, uploading);
    auto_strings struct strings packs = {0};

    if (failure) {
        put_off(owned, failure);
    } else {
        wire_get_strings(reply, &packs);
        cJSON_AddItemToObject(owned->upload, "packs", json_from_texts(&packs));
        owned->failures = 0;
    }
    reconciler_poke(&owned->reconciler);
}

static void send_disk(struct owned_sandbox *owned)
{
    struct fleet *fleet = owned->reconciler.fleet;
    const cJSON *last = json_get(directory_get(fleet->directory, KIND_SANDBOX, owned->id), "save");
    const char *disk_id = owned->entry->sandbox->disk_id;
    const char *key = json_get_text(owned->upload, "key");
    bool has_base =
        json_text_is(last, "key", key) && !json_get(last, "damaged") && !*owned->base.layer;
    struct buf request = {0};

    wire_begin(&request, DEPOT_SAVE_DISK);
    stored_put_place(fleet, &request);
    wire_put_text(&request, disk_id);
    wire_put_text(&request, json_get_text(owned->upload, "object"));
    if (has_base) {
        wire_put_text(&request, STORED_DISK);
        wire_put_text(&request, json_get_text(last, "record"));
        wire_put_text(&request, json_get_text(last, "object"));
    } else {
        upload_base_put(&owned->base, &request);
    }
    wire_put_text(&request, key);
    wire_put_bytes(&request, buf_span(&owned->rows));
    buf_free(&owned->rows);
    owned->uploading.done = on_uploaded;
    depot_start(&fleet->depot, &owned->uploading, LANE_BACKGROUND, &request);
}

/* The members of both answers become one JSON object, which is stored with the disk. */
static void on_rows(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct owned_sandbox *owned = CONTAINER_OF(wait, struct owned_sandbox, reading);

    if (failure) {
        put_off(owned, failure);
    } else if (json_get(rows->child, "commands")) {
        json_set_count(owned->upload, "commands", json_get_count(rows->child, "count", 0));
        buf_printf(&owned->rows, "{\"commands\":%s", json_get_text(rows->child, "commands"));
        session_rows_export(owned->entry, wait);
    } else {
        buf_printf(&owned->rows, ",%s", json_get_text(rows->child, "rows") + strlen("{"));
        send_disk(owned);
    }
    reconciler_poke(&owned->reconciler);
}

/* If trimming fails, a stopped disk is uploaded anyway. A mounted one may lack writes. */
static void on_trimmed(struct launch *launch, enum launcher_verb verb, const struct err *failure,
                       const struct launcher_reply *reply, struct io_fds *handles)
{
    struct owned_sandbox *owned = CONTAINER_OF(launch, struct owned_sandbox, trimming);

    if (failure && sandbox_is_live(owned->entry->sandbox))
        put_off(owned, failure);
    else if (failure)
        log_warning(NULL, "cannot clear the data of deleted files before an upload",
                    .sandbox = owned->id, .error = failure->text);
    reconciler_poke(&owned->reconciler);
}

static void trim(struct owned_sandbox *owned, const char *object)
{
    snprintf(owned->trimmed, sizeof owned->trimmed, "%s", object);
    owned->trimming.done = on_trimmed;
    launch_start(&owned->trimming, &owned->reconciler.fleet->registry->host.launches,
                 launch_request(LAUNCHER_TRIM, owned->entry->sandbox->disk_id), NULL);
}

/* For a disk that has no stored copy yet: what it was cloned from. Damage may lie in that too. */
static const char *base_layer(const struct sandbox *sandbox, const cJSON *last)
{
    return json_text_is(last, "record", sandbox->disk_id) ? "" : sandbox->facts.base;
}

void owned_upload(struct owned_sandbox *owned, const cJSON *record, bool is_awaited)
{
    struct fleet *fleet = owned->reconciler.fleet;
    const struct entry *entry = owned->entry;
    const char *next = json_get_text(record, "next");
    const char *base = base_layer(entry->sandbox, json_get(record, "save"));

    if (owned->upload && (!next || !json_text_is(owned->upload, "object", next))) {
        if (json_is_true(record, "current"))
            log_info(NULL, "workspace stored", .sandbox = owned->id,
                     .session = entry->sandbox->session);
        owned_cancel_upload(owned);
        cache_trim_soon(fleet);
    }
    if (owned->upload && !json_text_is(owned->upload, "key", fleet_key_id(fleet))) {
        owned_spoil_upload(fleet, owned->id);
        reconciler_poke(&owned->reconciler);
        return;
    }
    if (is_awaited)
        depot_hurry(&owned->uploading);
    if (!next || owned->upload || owned->trimming.verb || !sandbox_is_at_rest(entry->sandbox) ||
        entry->sandbox->image.top_is_seed || copy_is_needed(fleet, entry->sandbox->disk_id))
        return;
    if (loop_now() < owned->not_before) {
        reconciler_poke_later(&owned->reconciler, owned->not_before - loop_now());
    } else if (strcmp(owned->trimmed, next) != 0) {
        trim(owned, next);
    } else if (!layers_are_stored(fleet, json_get(record, "layers")) ||
               upload_base_is_coming(fleet, base)) {
        layers_store(fleet, json_get(record, "layers"), is_awaited);
        reconciler_poke_later(&owned->reconciler,
                              is_awaited ? LAYERS_POLL_MS : 20 * LAYERS_POLL_MS);
    } else {
        owned->upload = record_describe_save(entry, &entry->sandbox->image);
        owned->base = upload_base_of_layer(fleet, base);
        json_set_text(owned->upload, "object", next);
        json_set_text(owned->upload, "key", fleet_key_id(fleet));
        owned->reading.done = on_rows;
        ended_commands_export(entry->sandbox, &owned->reading);
    }
}
