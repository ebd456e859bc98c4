/*
 * A copy is one of the launcher's directories, a sandbox's or a layer pin's, that the store can
 * make again. One thing happens to it at a time: a download, or its eviction.
 */
#include <stdio.h>

#include "parts.h"

/* For a layer that another host is still uploading. */
#define UPLOAD_POLL_MS 250
#define UPLOAD_PATIENCE_MS 60000

struct copy {
    struct fleet *fleet;
    char id[ID_LENGTH + 1];
    char sandbox[ID_LENGTH + 1]; /* empty for a layer pin */
    bool is_present;             /* false: unknown until the depot looks */
    uint64_t used_at, bytes;
    LIST_HEAD(, need) needs;
    char object[ID_LENGTH + 1];
    struct strings layers;
    struct strings layer_objects; /* as the depot was last asked */
    uint32_t snapshot_layers;
    bool wants_rows;
    struct depot_call fetching;
    struct launch evicting;
    struct timer timer;
};

static struct copy *copy_of(struct fleet *fleet, const char *id)
{
    struct copy *copy = map_get(&fleet->copies, id);

    if (!copy) {
        copy = mem_new(struct copy);
        copy->fleet = fleet;
        snprintf(copy->id, sizeof copy->id, "%s", id);
        map_put(&fleet->copies, id, copy);
    }
    return copy;
}

static void set_presence(struct copy *copy, bool is_present)
{
    if (copy->is_present == is_present)
        return;
    copy->is_present = is_present;
    if (!*copy->sandbox) {
        pool_note_layers(copy->fleet->services->pool);
        membership_refresh(copy->fleet);
    }
}

static struct need *first_unmet(const struct copy *copy)
{
    struct need *need;

    LIST_FOREACH (need, &copy->needs, link)
        if (!need->is_met)
            break;
    return need;
}

static void advance(struct timer *timer);

static void conclude(struct copy *copy, const struct err *failure)
{
    for (struct need *need; (need = first_unmet(copy));) {
        need->is_met = true;
        need->met(need, failure);
    }
    timer_start(&copy->timer, 0, advance);
}

/* A change of the key moves each to a new object, and deletes the old one. */
static bool has_moved_in_store(struct copy *copy)
{
    const char *object = json_get_text(stored_get(copy->fleet, copy->sandbox), "object");

    if (*copy->object && object && strcmp(object, copy->object) != 0) {
        snprintf(copy->object, sizeof copy->object, "%s", object);
        return true;
    }
    for (size_t i = 0; i < copy->layers.count; i++)
        if (strcmp(layer_object(copy->fleet, copy->layers.items[i]),
                   copy->layer_objects.items[i]) != 0)
            return true;
    return false;
}

static void check_sources(const struct copy *copy)
{
    if (*copy->sandbox)
        checks_read_all_of(copy->fleet, copy->sandbox);
    for (size_t i = 0; i < copy->layers.count; i++)
        checks_read_all_of(copy->fleet, copy->layers.items[i]);
}

static void on_fetched(struct depot_call *call, struct wire_frame *reply, const struct err *failure)
{
    struct copy *copy = CONTAINER_OF(call, struct copy, fetching);
    struct fleet *fleet = copy->fleet;
    const struct entry *entry = registry_find(fleet->registry, NULL, copy->sandbox);
    struct err e = failure ? *failure : (struct err){0};

    if (e.code == LAYER_NOT_STORED && loop_now() < copy->used_at + UPLOAD_PATIENCE_MS) {
        timer_start(&copy->timer, UPLOAD_POLL_MS, advance);
        return;
    }
    if (object_is_damaged(&e) && has_moved_in_store(copy)) {
        timer_start(&copy->timer, 0, advance);
        return;
    }
    if (object_is_damaged(&e))
        check_sources(copy);
    if (failure) {
        if (e.code == LAYER_NOT_STORED)
            err_recode(&e, STORE_UNAVAILABLE);
        /* A missing or malformed object must not look like a mistake in the request. */
        if (e.code == OBJECT_MISSING || e.code == EINVAL)
            err_recode(&e, OBJECT_CORRUPT);
        log_error(NULL, "cannot fetch from the store", .sandbox = entry ? copy->sandbox : NULL,
                  .error = e.text);
    } else if (entry && copy->wants_rows) {
        session_rows_import(entry, wire_get_text(reply));
        known_set(fleet, KIND_SANDBOX, copy->sandbox, KNOWN_HERE, NULL);
    }
    if (entry && !failure)
        only_stored_note(fleet->services->only_stored, copy->sandbox, NULL);
    set_presence(copy, !failure);
    cache_trim_soon(fleet);
    conclude(copy, failure ? &e : NULL);
}

static void ask_depot(struct copy *copy)
{
    struct buf request = {0};

    wire_begin(&request, DEPOT_FETCH);
    wire_put_text(&request, copy->fleet->area);
    wire_put_text(&request, copy->id);
    wire_put_text(&request, copy->object);
    wire_put_u32(&request, copy->wants_rows);
    wire_put_strings(&request, &copy->layers);
    strings_free(&copy->layer_objects);
    for (size_t i = 0; i < copy->layers.count; i++)
        strings_add(&copy->layer_objects, layer_object(copy->fleet, copy->layers.items[i]));
    wire_put_strings(&request, &copy->layer_objects);
    wire_put_u32(&request, copy->snapshot_layers);
    copy->fetching.done = on_fetched;
    depot_start(&copy->fleet->depot, &copy->fetching, LANE_AWAITED, &request);
}

static void advance(struct timer *timer)
{
    struct copy *copy = CONTAINER_OF(timer, struct copy, timer);
    struct fleet *fleet = copy->fleet;
    struct err e = {0};

    if (!first_unmet(copy))
        depot_abandon(&copy->fetching);
    if (copy->evicting.verb || copy->fetching.link)
        return;
    if (first_unmet(copy)) {
        if (copy->bytes && tenants_admit_bytes(fleet->services->tenants, NULL, copy->bytes, &e) < 0)
            conclude(copy, &e);
        else
            ask_depot(copy);
    } else if (!copy->is_present && LIST_EMPTY(&copy->needs)) {
        map_remove(&fleet->copies, copy->id);
        strings_free(&copy->layers);
        strings_free(&copy->layer_objects);
        free(copy);
    }
}

static void hold(struct copy *copy, struct need *need, bool is_met)
{
    fleet_need_end(need);
    need->copy = copy;
    need->is_met = is_met;
    copy->used_at = loop_now();
    LIST_INSERT_HEAD(&copy->needs, need, link);
}

static void fetch(struct copy *copy, const char *object, const struct image *image)
{
    if (copy->fetching.link)
        return;
    snprintf(copy->object, sizeof copy->object, "%s", object);
    strings_free(&copy->layers);
    strings_add_all(&copy->layers, &image->layers);
    copy->snapshot_layers = (uint32_t)image->snapshot_layers;
    timer_start(&copy->timer, 0, advance);
}

/* With no up-to-date stored copy, nothing is fetched. The launcher finds the disk, or fails. */
bool fleet_need_disk(struct fleet *fleet, struct need *need, const struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    const cJSON *record = directory_get(fleet->directory, KIND_SANDBOX, sandbox->id),
                *save = json_get(record, "save");
    struct copy *copy = copy_of(fleet, sandbox->disk_id);

    memcpy(copy->sandbox, sandbox->id, sizeof copy->sandbox);
    copy->wants_rows =
        strcmp(known_get(fleet, KIND_SANDBOX, sandbox->id) ?: "", KNOWN_WITHOUT_ROWS) == 0;
    copy->bytes = json_get_count(save, "bytes", 0);
    owned_spoil_upload(fleet, sandbox->id);
    hold(copy, need,
         (copy->is_present && !copy->wants_rows) || !record_is_mine(fleet, record) ||
             !json_is_true(record, "current") || !record_save_matches(save, entry));
    if (!need->is_met)
        fetch(copy, json_get_text(save, "object"), &sandbox->image);
    return need->is_met;
}

bool fleet_has_layers(const struct fleet *fleet, const char *tenant, const struct image *image)
{
    const struct copy *copy = map_get(&fleet->copies, image_top(image));

    return (copy && copy->is_present) || image_is_own(fleet, tenant, image);
}

bool fleet_need_layers(struct fleet *fleet, struct need *need, const char *tenant,
                       const struct image *image)
{
    if (image_is_own(fleet, tenant, image))
        return true;

    struct copy *copy = copy_of(fleet, image_top(image));
    hold(copy, need, copy->is_present);
    if (!need->is_met)
        fetch(copy, "", image);
    return need->is_met;
}

void fleet_need_end(struct need *need)
{
    struct copy *copy = need->copy;

    if (!copy)
        return;
    LIST_REMOVE(need, link);
    need->copy = NULL;
    timer_start(&copy->timer, 0, advance);
    if (*copy->sandbox)
        owned_poke(copy->fleet, copy->sandbox);
    else
        cache_trim_soon(copy->fleet);
}

bool copy_is_needed(const struct fleet *fleet, const char *id)
{
    const struct copy *copy = map_get(&fleet->copies, id);

    return copy && !LIST_EMPTY(&copy->needs);
}

uint64_t copy_last_used(const struct fleet *fleet, const char *id)
{
    const struct copy *copy = map_get(&fleet->copies, id);

    return copy && copy->used_at ? clock_wall_ms() - (loop_now() - copy->used_at) : 0;
}

void copy_note_presence(struct fleet *fleet, const char *id, bool is_present)
{
    struct copy *copy = copy_of(fleet, id);

    set_presence(copy, is_present && !copy->evicting.verb);
    timer_start(&copy->timer, 0, advance);
}

static void note_absence(const char *id, void *value, void *present)
{
    struct copy *copy = value;

    if (!map_get(present, id)) {
        set_presence(copy, false);
        timer_start(&copy->timer, 0, advance);
    }
}

void copies_note_survey(struct fleet *fleet, const struct map *present)
{
    map_each(&fleet->copies, note_absence, (void *)present);
}

static void on_evicted(struct launch *launch, enum launcher_verb verb, const struct err *failure,
                       const struct launcher_reply *reply, struct io_fds *handles)
{
    struct copy *copy = CONTAINER_OF(launch, struct copy, evicting);

    if (failure)
        log_error(NULL, "cannot clear a local copy away", .error = failure->text);
    cache_trim_soon(copy->fleet);
    timer_start(&copy->timer, 0, advance);
}

void copy_evict(struct fleet *fleet, const char *id)
{
    struct copy *copy = copy_of(fleet, id);

    depot_abandon(&copy->fetching);
    set_presence(copy, false);
    copy->evicting.done = on_evicted;
    launch_start(&copy->evicting, &fleet->registry->host.launches,
                 launch_request(LAUNCHER_DELETE, id), NULL);
}

static void note_eviction(const char *id, void *copy, void *found)
{
    *(bool *)found |= ((struct copy *)copy)->evicting.verb != 0;
}

bool copies_are_being_evicted(const struct fleet *fleet)
{
    bool found = false;

    map_each(&fleet->copies, note_eviction, &found);
    return found;
}

static void add_layer(const char *id, void *value, void *layers)
{
    const struct copy *copy = value;

    if (copy->is_present && !*copy->sandbox)
        strings_add(layers, id);
}

void copies_list_layers(const struct fleet *fleet, struct strings *layers)
{
    map_each(&fleet->copies, add_layer, layers);
}
