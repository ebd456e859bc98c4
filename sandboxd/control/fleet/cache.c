/* Keeps the local copies within `store.cache`, by dropping the least recently used. */
#include <sys/param.h>

#include "parts.h"

#define GATHERING_MS 200
/* So that a host with many sandboxes spends little of its time on this. */
#define REST_FACTOR 20

struct cache {
    struct fleet *fleet;
    struct depot_call surveying;
    struct timer timer;
    bool is_due;
    uint64_t began_at, not_before;
};

struct holding {
    const char *id;
    enum depot_holding kind;
    uint64_t bytes, used_ms;
    bool is_kept;
    const char *sandbox; /* whose disk it is, or NULL */
    const cJSON *layers; /* layers that evicting it may free, and perhaps more */
};

static void survey(struct timer *timer)
{
    struct cache *cache = CONTAINER_OF(timer, struct cache, timer);
    struct buf request = {0};

    if (!fleet_serves(cache->fleet) || copies_are_being_evicted(cache->fleet))
        return;
    cache->is_due = false;
    cache->began_at = loop_now();
    wire_begin(&request, DEPOT_SURVEY);
    depot_start(&cache->fleet->depot, &cache->surveying, LANE_BRIEF, &request);
}

void cache_trim_soon(struct fleet *fleet)
{
    struct cache *cache = fleet->cache;

    cache->is_due = true;
    if (!cache->surveying.link)
        timer_ensure(&cache->timer, MAX(cache->not_before, loop_now() + GATHERING_MS) - loop_now(),
                     survey);
}

static bool is_sound(struct fleet *fleet, const char *id)
{
    return stored_kind(fleet, id) == KIND_LAYER
               ? layer_is_safe(fleet, id)
               : stored_get(fleet, id) && !stored_damage(fleet, id);
}

/* Tests each stored copy that would replace this local one. It goes on after a failure. */
static bool all_pass(struct fleet *fleet, const struct holding *holding,
                     bool (*test)(struct fleet *fleet, const char *id))
{
    bool passes = test(fleet, holding->sandbox ?: holding->id);
    const cJSON *layer;

    cJSON_ArrayForEach (layer, holding->layers) {
        if (strcmp(layer->valuestring, holding->id) == 0)
            break;
        passes &= test(fleet, layer->valuestring);
    }
    return passes;
}

/* Marks the layers that local sandboxes need, and returns the stopped sandboxes' bytes. */
static uint64_t weigh_sandboxes(struct fleet *fleet, const struct map *holdings)
{
    const struct entry *entry;
    uint64_t bytes = 0;

    TAILQ_FOREACH (entry, &fleet->registry->entries, link) {
        const struct sandbox *sandbox = entry->sandbox;
        struct holding *own = map_get(holdings, sandbox->disk_id);
        bool is_stopped = sandbox->state == SANDBOX_STOPPED && !sandbox_is_deleting(sandbox);

        for (size_t i = 0; (own || !is_stopped) && i < sandbox->image.layers.count; i++) {
            struct holding *layer = map_get(holdings, sandbox->image.layers.items[i]);

            if (layer)
                layer->is_kept = true;
        }
        if (!own)
            continue;
        own->kind = HOLDS_DISK;
        own->sandbox = sandbox->id;
        own->layers =
            json_get(directory_get(fleet->directory, KIND_SANDBOX, sandbox->id), "layers");
        own->used_ms = sandbox->facts.idle_since_ms ?: 1;
        own->is_kept = !is_stopped || !owned_is_stored(fleet, entry) || sandbox_in_use(sandbox);
        bytes += is_stopped ? own->bytes : 0;
    }
    return bytes;
}

/* True for a layer pin that belongs to no snapshot here, and that nothing uses. */
static bool weigh_layer_pin(struct fleet *fleet, struct holding *holding,
                            const struct map *referred)
{
    bool is_foreign = !snapshots_have_layer_pin(fleet->services->snapshots, holding->id);

    holding->layers = map_get(referred, holding->id);
    holding->used_ms = copy_last_used(fleet, holding->id);
    if (holding->kind == HOLDS_LAYERS)
        copy_note_presence(fleet, holding->id, true);
    if (holding->is_kept)
        return false;
    if (is_foreign && (holding->kind == HOLDS_PART || !map_get(referred, holding->id)))
        return true;
    holding->is_kept = holding->kind == HOLDS_PART;
    return false;
}

static int by_age(const void *first, const void *second)
{
    const struct holding *a = first, *b = second;

    return (a->used_ms > b->used_ms) - (a->used_ms < b->used_ms);
}

static void trim(struct fleet *fleet, struct holding *holdings, size_t count, uint64_t total)
{
    struct map by_id = {0}, whole = {0}, referred = {0};

    for (size_t i = 0; i < count; i++) {
        map_put(&by_id, holdings[i].id, &holdings[i]);
        if (holdings[i].kind != HOLDS_PART)
            map_put(&whole, holdings[i].id, &holdings[i]);
    }
    prefetch_note_survey(fleet, &whole);
    map_clear(&whole, NULL);
    collector_find_layers(fleet, &referred);
    copies_note_survey(fleet, &by_id);
    total += weigh_sandboxes(fleet, &by_id);
    for (struct holding *holding = holdings; holding < holdings + count; holding++) {
        holding->is_kept |= copy_is_needed(fleet, holding->id) ||
                            volumes_keep_layer(fleet->services->volumes, holding->id);
        /* A disk that is no sandbox's is a volume's or a replacement's, and never this module's to
         * delete. */
        if (holding->kind == HOLDS_DISK) {
            holding->is_kept |= !holding->used_ms;
        } else if (weigh_layer_pin(fleet, holding, &referred)) {
            copy_evict(fleet, holding->id);
            holding->is_kept = true;
        }
    }
    map_clear(&by_id, NULL);
    map_clear(&referred, NULL);
    qsort(holdings, count, sizeof *holdings, by_age);
    for (size_t i = 0; i < count && total > fleet->cache_limit && !fleet->prefetch; i++) {
        if (holdings[i].is_kept || !all_pass(fleet, &holdings[i], is_sound) ||
            snapshots_are_reading(fleet->services->snapshots, holdings[i].id))
            continue;
        /* One that is being checked counts as gone, or a newer one would go in its place. */
        if (all_pass(fleet, &holdings[i], checks_have_passed))
            copy_evict(fleet, holdings[i].id);
        total -= MIN(total, holdings[i].bytes);
    }
}

static void on_surveyed(struct depot_call *call, struct wire_frame *reply,
                        const struct err *failure)
{
    struct cache *cache = CONTAINER_OF(call, struct cache, surveying);
    auto_buf struct buf holdings = {0};

    if (failure) {
        log_error(NULL, "cannot measure the local copies", .error = failure->text);
    } else if (fleet_serves(cache->fleet)) {
        uint64_t layer_bytes = wire_get_u64(reply);

        buf_reserve(&holdings, sizeof(struct holding));
        while (reply->rest.size && !reply->bad) {
            struct holding holding = {.id = wire_get_text(reply)};

            holding.kind = wire_get_u32(reply);
            holding.bytes = wire_get_u64(reply);
            buf_add(&holdings, &holding, sizeof holding);
        }
        trim(cache->fleet, (struct holding *)holdings.data, holdings.size / sizeof(struct holding),
             layer_bytes);
    }
    uv_update_time(uv_default_loop());
    cache->not_before = loop_now() + REST_FACTOR * MIN(loop_now() - cache->began_at, 1000);
    if (cache->is_due)
        cache_trim_soon(cache->fleet);
}

void cache_open(struct fleet *fleet)
{
    fleet->cache = mem_new(struct cache);
    *fleet->cache = (struct cache){.fleet = fleet, .surveying.done = on_surveyed};
}
