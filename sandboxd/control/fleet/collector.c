/*
 * Deleting the objects that nothing refers to. The directory names an object before its upload
 * begins, and never names it again once it has stopped. So one that was listed, and that a copy of
 * the directory from after the listing lacks, is garbage for good: no lock and no grace time is
 * needed, and any number of hosts may collect at once, however slowly.
 */
#include "parts.h"

#define MAX_DELETIONS 40 /* etcd takes 128 steps in a change */
#define REMOVALS_AT_ONCE 500
#define NOTICES_KEPT_MS (400 * 24 * 3600 * 1000ULL)

struct request {
    fleet_done *done;
    void *owner;
    STAILQ_ENTRY(request) link;
};

STAILQ_HEAD(requests, request);

struct collector {
    struct fleet *fleet;
    bool is_running;
    struct requests served, waiting;
    struct change change;
    struct depot_call call;
    struct strings names; /* those that were listed, and then the garbage among them */
    struct timer timer;
};

static void keep_all(struct map *kept, const cJSON *ids)
{
    const cJSON *id;

    cJSON_ArrayForEach (id, ids)
        map_put(kept, id->valuestring, (cJSON *)ids);
}

static void keep(struct map *kept, const char *id)
{
    if (id)
        map_put(kept, id, kept);
}

static void keep_layers(const char *name, const cJSON *entry, void *kept)
{
    keep_all(kept, json_get(entry, "layers"));
    keep_all(kept, json_get(json_get(entry, "save"), "layers"));
}

void collector_find_layers(const struct fleet *fleet, struct map *layers)
{
    directory_each(fleet->directory, KIND_SANDBOX, keep_layers, layers);
    directory_each(fleet->directory, KIND_SNAPSHOT, keep_layers, layers);
    directory_each(fleet->directory, KIND_PLACEMENT, keep_layers, layers);
    directory_each(fleet->directory, KIND_IMAGE, keep_layers, layers);
}

static void keep_object(struct map *kept, const char *object, const char *suffix)
{
    auto_free char *name = object ? mem_printf("%s%s", object, suffix) : NULL;

    keep(kept, name);
}

static void keep_objects(const char *name, const cJSON *entry, void *kept)
{
    const cJSON *save = json_get(entry, "save"), *pack;
    const char *whole = json_get_text(entry, "next") ?: json_get_text(entry, "object");

    keep_object(kept, whole, MANIFEST_SUFFIX);
    keep_object(kept, whole, PACK_SUFFIX);
    if (!json_is_true(entry, "stored"))
        keep_object(kept, whole, PACK_SUFFIX UPLOAD_MARKER_SUFFIX);
    keep_object(kept, json_get_text(save, "object"), MANIFEST_SUFFIX);
    keep_object(kept, json_get_text(entry, "next_checkpoint"), MANIFEST_SUFFIX);
    cJSON_ArrayForEach (pack, json_get(save ?: entry, "packs"))
        keep_object(kept, pack->valuestring, PACK_SUFFIX);
}

static void begin(struct timer *timer);
static void on_period(struct timer *timer);

static void finish(struct collector *collector, const struct err *failure)
{
    if (failure)
        log_warning(NULL, "cannot collect the store's garbage", .error = failure->text);
    strings_free(&collector->names);
    collector->is_running = false;
    for (struct request *request; (request = STAILQ_FIRST(&collector->served)); free(request)) {
        STAILQ_REMOVE_HEAD(&collector->served, link);
        request->done(request->owner, failure);
    }
    if (STAILQ_EMPTY(&collector->waiting))
        timer_start(&collector->timer, collector->fleet->collect_every_ms, on_period);
    else
        timer_start(&collector->timer, 0, begin);
}

static void remove_some(struct depot_call *call, struct wire_frame *reply,
                        const struct err *failure)
{
    struct collector *collector = CONTAINER_OF(call, struct collector, call);
    struct strings *names = &collector->names;
    auto_strings struct strings batch = {0};
    struct buf request = {0};

    if (failure || !names->count) {
        finish(collector, failure);
        return;
    }
    while (names->count && batch.count < REMOVALS_AT_ONCE)
        strings_take(&batch, names->items[--names->count]);
    wire_begin(&request, COURIER_REMOVE);
    wire_put_strings(&request, &batch);
    call->done = remove_some;
    depot_ask_store(&collector->fleet->depot, call, &request);
}

static void on_safe(struct change *change, const struct err *failure)
{
    struct err e = {0};

    err_set(&e, FLEET_UNAVAILABLE, "the directory's backup is behind; the log says why");
    remove_some(&CONTAINER_OF(change, struct collector, change)->call, NULL,
                failure && failure->code == DIRECTORY_CONFLICT ? &e : failure);
}

/* Whatever else lies in the folder is not this module's. */
static bool is_garbage(const struct map *kept, const char *name)
{
    const char *slash = strchr(name, '/');
    auto_free char *file = slash ? mem_copy(slash + 1, strcspn(slash + 1, " ")) : mem_strdup("");
    auto_free char *object = mem_copy(file, strcspn(file, "."));
    const char *suffix = file + strlen(object);

    return id_valid(object) && !map_get(kept, file) &&
           (!strcmp(suffix, MANIFEST_SUFFIX) || !strcmp(suffix, PACK_SUFFIX) ||
            !strcmp(suffix, PACK_SUFFIX UPLOAD_MARKER_SUFFIX));
}

static void on_caught_up(struct change *change, const struct err *failure)
{
    struct collector *collector = CONTAINER_OF(change, struct collector, change);
    auto_strings struct strings listed = collector->names;
    struct map kept = {0};
    struct err e = {0};

    collector->names = (struct strings){0};
    if (failure || fleet_check(collector->fleet, &e) < 0) {
        finish(collector, failure ?: &e);
        return;
    }
    directory_each(change->directory, KIND_SANDBOX, keep_objects, &kept);
    directory_each(change->directory, KIND_LAYER, keep_objects, &kept);
    directory_each(change->directory, KIND_REWRITE, keep_objects, &kept);
    for (size_t i = 0; i < listed.count; i++)
        if (text_starts_with(listed.items[i], collector->fleet->area) &&
            is_garbage(&kept, listed.items[i]))
            strings_add(&collector->names, listed.items[i]);
    map_clear(&kept, NULL);
    if (!collector->names.count) {
        finish(collector, NULL);
        return;
    }
    *change = (struct change){change->directory, on_safe, .awaits_safety = true};
    change_commit(change);
}

static void on_listed(struct depot_call *call, struct wire_frame *reply, const struct err *failure)
{
    struct collector *collector = CONTAINER_OF(call, struct collector, call);

    if (failure) {
        finish(collector, failure);
        return;
    }
    wire_get_strings(reply, &collector->names);
    collector->change = (struct change){collector->fleet->directory, .done = on_caught_up};
    change_commit(&collector->change);
}

static size_t delete_stale_entries(struct collector *collector)
{
    struct change *change = &collector->change;
    auto_strings struct strings layers = {0};
    auto_strings struct strings notices = {0};
    struct map referred = {0};
    size_t count = 0;

    collector_find_layers(collector->fleet, &referred);
    directory_list(change->directory, KIND_LAYER, "", &layers);
    directory_list(change->directory, KIND_NOTICE, "", &notices);
    for (size_t i = 0; i < layers.count && count < MAX_DELETIONS; i++) {
        if (map_get(&referred, layers.items[i]))
            continue;
        if (count++ == 0)
            change_expect(change, KIND_MARK, "anchor");
        change_delete(change, KIND_LAYER, layers.items[i]);
    }
    for (size_t i = 0; i < notices.count && count < MAX_DELETIONS; i++) {
        const cJSON *notice = directory_get(change->directory, KIND_NOTICE, notices.items[i]);

        if (json_get_count(notice, "made_ms", 0) + NOTICES_KEPT_MS > clock_wall_ms())
            continue;
        count++;
        change_expect(change, KIND_NOTICE, notices.items[i]);
        change_delete(change, KIND_NOTICE, notices.items[i]);
    }
    map_clear(&referred, NULL);
    return count;
}

static void prune(struct change *change, const struct err *failure)
{
    struct collector *collector = CONTAINER_OF(change, struct collector, change);
    struct buf request = {0};

    if (failure && failure->code != DIRECTORY_CONFLICT) {
        finish(collector, failure);
    } else if (delete_stale_entries(collector)) {
        change_commit(change);
    } else {
        wire_begin(&request, COURIER_LIST);
        wire_put_text(&request, collector->fleet->area);
        collector->call.done = on_listed;
        depot_ask_store(&collector->fleet->depot, &collector->call, &request);
    }
}

static void begin(struct timer *timer)
{
    struct collector *collector = CONTAINER_OF(timer, struct collector, timer);
    struct err e = {0};

    collector->is_running = true;
    STAILQ_CONCAT(&collector->served, &collector->waiting);
    collector->change = (struct change){collector->fleet->directory, .done = prune};
    if (fleet_check(collector->fleet, &e) < 0)
        finish(collector, &e);
    else
        change_commit(&collector->change);
}

static void on_period(struct timer *timer)
{
    struct fleet *fleet = CONTAINER_OF(timer, struct collector, timer)->fleet;

    timer_start(timer, fleet->collect_every_ms, on_period);
    if (!fleet_serves(fleet))
        return;
    take_over_orphans(fleet);
    if (strcmp(hosts_choose(fleet, "collector") ?: "", fleet->host) == 0)
        timer_start(timer, 0, begin);
}

void collector_run(struct fleet *fleet, fleet_done *done, void *owner)
{
    struct collector *collector = fleet->collector;
    struct request *request = mem_new(struct request);

    *request = (struct request){.done = done, .owner = owner};
    STAILQ_INSERT_TAIL(&collector->waiting, request, link);
    if (!collector->is_running)
        timer_start(&collector->timer, 0, begin);
}

void collector_open(struct fleet *fleet)
{
    struct collector *collector = fleet->collector = mem_new(struct collector);

    collector->fleet = fleet;
    STAILQ_INIT(&collector->served);
    STAILQ_INIT(&collector->waiting);
    timer_start(&collector->timer, fleet->collect_every_ms, on_period);
}
