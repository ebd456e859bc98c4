/* Keeping track of layer pins, and deleting those that nothing uses. */
#include <stdio.h>

#include "base/log.h"
#include "layer_pin.h"
#include "tenant/tenant.h"

#define RETRY_MS 1000

static void sweep(struct timer *timer);

static void sweep_soon(struct layer_pins *pins)
{
    pins->is_due = true;
    timer_start(&pins->sweeping, 0, sweep);
}

static void end_waits(struct layer_pins *pins)
{
    for (struct layer_pins_wait *wait; !pins->deleting && (wait = LIST_FIRST(&pins->waits));) {
        LIST_REMOVE(wait, link);
        wait->done(wait);
    }
}

static void forget(struct layer_pin *pin)
{
    db_run(pin->pins->registry->db, NULL, DB_PROCESS_SAFE, "DELETE FROM holders WHERE id = ?", "t",
           pin->id);
    map_remove(&pin->pins->by_id, pin->id);
    LIST_REMOVE(pin, link);
    tenants_note_snapshots(pin->pins->tenants, pin->tenant);
    free(pin->tenant);
    free(pin);
}

/* Any request about a sandbox thaws its disk, and this one does nothing else. */
static void ask_launcher(struct layer_pin *pin)
{
    pin->pins->deleting++;
    launch_start(&pin->launch, &pin->pins->registry->host.launches,
                 *pin->frozen ? launch_request(LAUNCHER_ATTACH, pin->frozen)
                              : launch_request(LAUNCHER_DELETE, pin->id),
                 NULL);
}

static void on_launched(struct launch *launch, enum launcher_verb verb, const struct err *failure,
                        const struct launcher_reply *reply, struct io_fds *handles)
{
    struct layer_pin *pin = CONTAINER_OF(launch, struct layer_pin, launch);
    struct layer_pins *pins = pin->pins;

    pins->deleting--;
    if (!failure)
        io_fds_close(handles);
    if (verb == LAUNCHER_ATTACH && (!failure || failure->code == SANDBOX_NOT_RUNNING)) {
        *pin->frozen = '\0';
        ask_launcher(pin);
    } else if (!failure) {
        forget(pin);
    } else {
        log_error(NULL, "cannot clear a layer away, and will try again", .error = failure->text);
        timer_ensure(&pins->sweeping, RETRY_MS, sweep);
    }
    if (!pins->is_due)
        end_waits(pins);
}

static void note_use(struct layer_pins *pins, const char *id)
{
    struct layer_pin *pin = map_get(&pins->by_id, id);

    if (pin)
        pin->in_use = true;
}

static void sweep(struct timer *timer)
{
    struct layer_pins *pins = CONTAINER_OF(timer, struct layer_pins, sweeping);
    const struct entry *entry;
    struct layer_pin *pin;

    pins->is_due = false;
    TAILQ_FOREACH (entry, &pins->registry->entries, link) {
        const struct image *image = &entry->sandbox->image;

        note_use(pins, entry->sandbox->disk_id);
        /* No watch hears when a seed is dropped. */
        if (image->top_is_seed && sandbox_is_live(entry->sandbox))
            timer_ensure(timer, RETRY_MS, sweep);
        for (size_t i = 1; i <= image->snapshot_layers; i++)
            note_use(pins, image->layers.items[image->layers.count - i]);
    }
    LIST_FOREACH (pin, &pins->all, link) {
        bool was_leaving = pin->leaving;

        pin->leaving = !pin->in_use && !pin->holds;
        pin->in_use = false;
        if (pin->leaving && !was_leaving) {
            lineage_leave(pin);
            tenants_note_snapshots(pins->tenants, pin->tenant);
        }
        if (pin->leaving && !pin->launch.verb)
            ask_launcher(pin);
    }
    end_waits(pins);
}

static void on_changed(struct registry_watch *watch, struct entry *entry)
{
    struct layer_pins *pins = CONTAINER_OF(watch, struct layer_pins, watch);
    const struct sandbox *sandbox = entry->sandbox;

    if (sandbox->state == SANDBOX_DELETED &&
        (sandbox->image.snapshot_layers || sandbox->facts.has_shared ||
         map_get(&pins->by_id, sandbox->disk_id)))
        sweep_soon(pins);
}

static struct layer_pin *add(struct layer_pins *pins, const char *id, const char *tenant)
{
    struct layer_pin *pin = mem_new(struct layer_pin);

    *pin =
        (struct layer_pin){.pins = pins, .tenant = mem_strdup(tenant), .launch.done = on_launched};
    snprintf(pin->id, sizeof pin->id, "%s", id);
    map_put(&pins->by_id, id, pin);
    LIST_INSERT_HEAD(&pins->all, pin, link);
    return pin;
}

struct layer_pin *layer_pin_claim(struct layer_pins *pins, const char *id, const char *tenant,
                                  struct db_wait *wait)
{
    struct layer_pin *pin = add(pins, id, tenant);

    pin->holds = 1;
    db_run(pins->registry->db, wait, DB_POWER_SAFE,
           "INSERT OR IGNORE INTO holders (id, tenant) VALUES (?, ?)", "tt", id, tenant);
    return pin;
}

int layer_pins_open(struct layer_pins *pins, struct err *e)
{
    auto_json cJSON *rows = db_load(pins->registry->db, "SELECT * FROM holders", e);
    const cJSON *row;

    if (!rows)
        return -1;
    pins->watch.changed = on_changed;
    cJSON_ArrayForEach (row, rows) {
        struct layer_pin *pin = add(pins, json_get_text(row, "id"), json_get_text(row, "tenant"));

        pin->bytes = json_get_count(row, "bytes", 0);
        pin->added = json_get_count(row, "added", 0);
        snprintf(pin->base, sizeof pin->base, "%s", json_text_or(row, "base", ""));
    }
    registry_watch(pins->registry, &pins->watch);
    sweep_soon(pins);
    return 0;
}

void layer_pins_hold(struct layer_pins *pins, const char *id)
{
    struct layer_pin *pin = map_get(&pins->by_id, id);

    if (pin)
        pin->holds++;
}

void layer_pins_release(struct layer_pins *pins, const char *id)
{
    struct layer_pin *pin = map_get(&pins->by_id, id);

    if (pin && --pin->holds == 0)
        sweep_soon(pins);
}

void layer_pins_hold_image(struct layer_pins *pins, const struct image *image)
{
    for (size_t i = 1; i <= image->snapshot_layers; i++)
        layer_pins_hold(pins, image->layers.items[image->layers.count - i]);
}

void layer_pins_release_image(struct layer_pins *pins, const struct image *image)
{
    for (size_t i = 1; i <= image->snapshot_layers; i++)
        layer_pins_release(pins, image->layers.items[image->layers.count - i]);
}

void layer_pins_adopt(struct layer_pins *pins, const struct entry *entry)
{
    const char *record = entry->sandbox->disk_id;

    if (map_get(&pins->by_id, record))
        layer_pins_hold(pins, record);
    else
        layer_pin_claim(pins, record, entry->tenant, NULL);
}

void layer_pins_learn(struct layer_pins *pins, const char *id, const char *tenant, uint64_t bytes,
                      const char *base, uint64_t added)
{
    if (map_get(&pins->by_id, id))
        return;

    /* A base that came later could close a circle, in which nobody pays for what all share. */
    bool has_base = layer_pin_is_kept(pins, base);
    struct layer_pin *pin = add(pins, id, tenant);
    pin->bytes = bytes;
    db_run(pins->registry->db, NULL, DB_PROCESS_SAFE,
           "REPLACE INTO holders (id, tenant) VALUES (?, ?)", "tt", id, tenant);
    lineage_set(pin, has_base ? base : "", added);
    tenants_note_snapshots(pins->tenants, tenant);
}

void layer_pins_await(struct layer_pins *pins, struct layer_pins_wait *wait)
{
    LIST_INSERT_HEAD(&pins->waits, wait, link);
    sweep_soon(pins);
}

bool layer_pin_is_a_source(const struct layer_pins *pins, const char *id)
{
    const struct layer_pin *pin;

    LIST_FOREACH (pin, &pins->all, link)
        if (pin->making &&
            (strcmp(pin->making->source, id) == 0 || strcmp(pin->making->seed, id) == 0 ||
             strcmp(pin->making->base, id) == 0))
            return true;
    return false;
}

uint64_t layer_pin_bytes(const struct layer_pins *pins, const char *id)
{
    const struct layer_pin *pin = map_get(&pins->by_id, id);

    return pin ? pin->bytes : 0;
}

struct unfinished_layers layer_pins_unfinished(const struct layer_pins *pins)
{
    struct unfinished_layers layers = {0};
    const struct layer_pin *pin;

    LIST_FOREACH (pin, &pins->all, link) {
        layers.count += pin->making != NULL;
        layers.bytes += pin->making && !pin->making->takes_no_room ? pin->bytes : 0;
    }
    return layers;
}

size_t layer_pins_leaving(const struct layer_pins *pins, const char *tenant)
{
    const struct layer_pin *pin;
    size_t count = 0;

    LIST_FOREACH (pin, &pins->all, link)
        count += pin->leaving && strcmp(pin->tenant, tenant) == 0;
    return count;
}
