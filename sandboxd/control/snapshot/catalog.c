/* Snapshots by name and id. */
#include "catalog.h"

#include <stdio.h>
#include <sys/param.h>

#include "row.h"

#define MAX_PER_TENANT 10000
#define TENANT_REMOVAL "the tenant is being removed"

struct catalog_item {
    struct snapshot snapshot;
    struct snapshots *snapshots;
    struct snapshot_order order;
    bool is_ready;    /* it can be found */
    bool is_unwanted; /* its tenant was removed while it was being made */
    struct db_wait saving;
    TAILQ_ENTRY(catalog_item) link;
};

struct deletion {
    struct catalog_item *item;
    struct db_wait saving;
    struct layer_pins_wait clearing;
    void (*done)(void *owner);
    void *owner;
};

static struct catalog_item *item_of(const struct snapshot *snapshot)
{
    return CONTAINER_OF(snapshot, struct catalog_item, snapshot);
}

struct snapshots *catalog_of(const struct snapshot *snapshot)
{
    return item_of(snapshot)->snapshots;
}

void catalog_record(const struct snapshot *snapshot, const char *kind)
{
    activity_record(catalog_of(snapshot)->registry->activity,
                    &(struct activity_event){.kind = kind,
                                             .tenant = snapshot->tenant,
                                             .snapshot = snapshot->id,
                                             .detail = snapshot->name});
}

/* No event may name a sandbox that has been deleted meanwhile. */
static void record_making(const struct snapshot *snapshot)
{
    const struct registry *registry = catalog_of(snapshot)->registry;

    if (!snapshot->sandbox) {
        catalog_record(snapshot, "snapshot.imported");
        return;
    }
    activity_record(
        registry->activity,
        &(struct activity_event){
            .kind = snapshot->kind == SNAPSHOT_FORK ? "sandbox.forked" : "snapshot.created",
            .sandbox = registry_find(registry, NULL, snapshot->sandbox) ? snapshot->sandbox : NULL,
            .tenant = snapshot->tenant,
            .snapshot = snapshot->id,
            .detail = snapshot->name});
}

void catalog_set_image(struct snapshot *snapshot, const struct image *image)
{
    image_copy(image, &snapshot->image);
    image_drop_seed(&snapshot->image, NULL);
    layer_pins_hold_image(&catalog_of(snapshot)->pins, &snapshot->image);
}

void catalog_add_layer(struct snapshot *snapshot, const char *layer)
{
    strings_add(&snapshot->image.layers, layer);
    snapshot->image.snapshot_layers++;
    layer_pins_hold(&catalog_of(snapshot)->pins, layer);
}

/* No name looks like an id, so one map holds both. NULL removes the key. */
static void set_key(struct snapshots *snapshots, const char *tenant, const char *word,
                    struct catalog_item *item)
{
    auto_free char *key = word ? mem_printf("%s/%s", tenant, word) : NULL;

    if (key && item)
        map_put(&snapshots->by_key, key, item);
    else if (key)
        map_remove(&snapshots->by_key, key);
}

static struct catalog_item *look_up(const struct snapshots *snapshots, const char *tenant,
                                    const char *word)
{
    auto_free char *key = mem_printf("%s/%s", tenant, word);

    return map_get(&snapshots->by_key, key);
}

/* Two hosts may give out one name at the same moment. On both, it then means the older snapshot. */
static void give_name(struct catalog_item *item)
{
    const struct snapshot *snapshot = &item->snapshot;
    const struct catalog_item *rival =
        snapshot->name ? look_up(item->snapshots, snapshot->tenant, snapshot->name) : NULL;

    item->snapshots->has_had_namesakes |= rival && rival != item;
    if (!rival || rival->snapshot.created_us > snapshot->created_us)
        set_key(item->snapshots, snapshot->tenant, snapshot->name, item);
}

static struct catalog_item *add(struct snapshots *snapshots, const char *id, const char *tenant,
                                const char *name, uint64_t created_us)
{
    struct catalog_item *item = mem_new(struct catalog_item),
                        *older = TAILQ_LAST(&snapshots->items, catalog_items);

    item->snapshots = snapshots;
    item->snapshot = (struct snapshot){.tenant = mem_strdup(tenant),
                                       .name = name ? mem_strdup(name) : NULL,
                                       .created_us = created_us};
    snprintf(item->snapshot.id, sizeof item->snapshot.id, "%s", id);
    snapshots->last_created_us = MAX(snapshots->last_created_us, created_us);
    set_key(snapshots, tenant, id, item);
    give_name(item);
    while (older && older->snapshot.created_us > created_us)
        older = TAILQ_PREV(older, catalog_items, link);
    if (older)
        TAILQ_INSERT_AFTER(&snapshots->items, older, item, link);
    else
        TAILQ_INSERT_HEAD(&snapshots->items, item, link);
    return item;
}

static void forget(struct catalog_item *item)
{
    struct snapshot *snapshot = &item->snapshot;
    struct catalog_item *other;

    layer_pins_release_image(&item->snapshots->pins, &snapshot->image);
    set_key(item->snapshots, snapshot->tenant, snapshot->id, NULL);
    set_key(item->snapshots, snapshot->tenant, snapshot->name, NULL);
    TAILQ_REMOVE(&item->snapshots->items, item, link);
    if (item->snapshots->has_had_namesakes)
        TAILQ_FOREACH (other, &item->snapshots->items, link)
            give_name(other);
    image_free(&snapshot->image);
    policy_free(snapshot->policy);
    free(snapshot->tenant);
    free(snapshot->name);
    free(snapshot->call);
    free(snapshot->previous);
    free(snapshot->sandbox);
    free(snapshot->policy_name);
    free(item);
}

static size_t count_items(const struct snapshots *snapshots, const char *tenant, bool manual_only)
{
    const struct catalog_item *item;
    size_t count = 0;

    TAILQ_FOREACH (item, &snapshots->items, link)
        count += strcmp(item->snapshot.tenant, tenant) == 0 &&
                 (!manual_only || item->snapshot.kind == SNAPSHOT_MANUAL);
    return count;
}

static int check_order(const struct snapshots *snapshots, const struct snapshot_order *order,
                       struct err *e)
{
    if (order->name && !name_valid(order->name))
        return err_set(e, EINVAL, "\"%.100s\" cannot be a snapshot's name; use " NAME_RULE,
                       order->name);
    if (order->name && id_valid(order->name))
        return err_set(e, EINVAL, "the name \"%s\" looks like an id; choose another", order->name);
    if (order->name && look_up(snapshots, order->tenant, order->name))
        return err_set(e, EEXIST,
                       "a snapshot is already named \"%s\", and snapshots never change; choose "
                       "another name, or remove that one",
                       order->name);
    if (order->kind == SNAPSHOT_MANUAL &&
        count_items(snapshots, order->tenant, true) >= MAX_PER_TENANT)
        return err_set(e, TENANT_FULL, "a tenant may have %d snapshots at most; remove some",
                       MAX_PER_TENANT);
    return 0;
}

struct snapshot *catalog_reserve(struct snapshots *snapshots, const struct snapshot_order *order,
                                 struct err *e)
{
    char id[ID_LENGTH + 1];

    if (check_order(snapshots, order, e) < 0)
        return NULL;
    id_generate(id);

    struct catalog_item *item = add(snapshots, id, order->tenant, order->name,
                                    MAX(clock_wall_us(), snapshots->last_created_us + 1));
    item->order = (struct snapshot_order){.done = order->done, .owner = order->owner};
    item->snapshot.kind = order->kind;
    mem_replace(&item->snapshot.call, order->call);
    mem_replace(&item->snapshot.previous, order->previous);
    return &item->snapshot;
}

void catalog_give_up(struct snapshot *snapshot, const struct err *why)
{
    const struct snapshot_order order = item_of(snapshot)->order;

    forget(item_of(snapshot));
    order.done(order.owner, NULL, why);
}

static void on_published(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct catalog_item *item = CONTAINER_OF(wait, struct catalog_item, saving);
    struct snapshot *snapshot = &item->snapshot;

    if (failure) {
        catalog_give_up(snapshot, failure);
        return;
    }
    if (item->is_unwanted) {
        item->order.done(item->order.owner, NULL, err_new(EBUSY, TENANT_REMOVAL));
        snapshot_delete(snapshot, NULL, NULL);
        return;
    }
    item->is_ready = true;
    if (snapshot->kind != SNAPSHOT_CHECKPOINT)
        record_making(snapshot);
    item->snapshots->pins.hooks->changed(snapshot->tenant, snapshot->id);
    item->order.done(item->order.owner, snapshot, NULL);
    if (snapshot->kind == SNAPSHOT_FORK) {
        strings_free(&snapshot->policy->requested.env);
        snapshot_row_write(snapshot, NULL);
    }
    if (item->is_ready)
        retention_consider(snapshot);
}

/* Requested variables may be credentials, so only the forks that `done` makes get them. */
void catalog_publish(struct snapshot *snapshot)
{
    struct catalog_item *item = item_of(snapshot);

    if (snapshot->kind == SNAPSHOT_TEMPORARY) {
        item->order.done(item->order.owner, snapshot, NULL);
        forget(item);
    } else if (snapshot->kind == SNAPSHOT_FORK) {
        on_published(&item->saving, NULL, NULL);
    } else {
        if (snapshot->policy)
            strings_free(&snapshot->policy->requested.env);
        item->saving.done = on_published;
        snapshot_row_write(snapshot, &item->saving);
    }
}

static void on_cleared(struct layer_pins_wait *wait)
{
    auto_free struct deletion *deletion = CONTAINER_OF(wait, struct deletion, clearing);

    if (deletion->done)
        deletion->done(deletion->owner);
}

/* It goes ahead after a failure too: it may be what frees the space that the database lacks. */
static void on_row_deleted(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct deletion *deletion = CONTAINER_OF(wait, struct deletion, saving);

    layer_pins_await(&deletion->item->snapshots->pins, &deletion->clearing);
    forget(deletion->item);
}

void snapshot_delete(const struct snapshot *snapshot, void (*done)(void *owner), void *owner)
{
    struct deletion *deletion = mem_new(struct deletion);

    *deletion = (struct deletion){
        item_of(snapshot), {on_row_deleted, NULL}, {.done = on_cleared}, done, owner};
    if (deletion->item->is_ready && snapshot->kind != SNAPSHOT_FORK)
        catalog_record(snapshot, "snapshot.deleted");
    deletion->item->is_ready = false;
    catalog_of(snapshot)->pins.hooks->changed(snapshot->tenant, snapshot->id);
    db_run(catalog_of(snapshot)->registry->db, &deletion->saving, DB_POWER_SAFE,
           "DELETE FROM snapshots WHERE id = ?", "t", snapshot->id);
}

void snapshots_delete_all(struct snapshots *snapshots, const char *tenant)
{
    struct catalog_item *item;

    TAILQ_FOREACH (item, &snapshots->items, link) {
        if (strcmp(item->snapshot.tenant, tenant) != 0)
            continue;
        item->is_unwanted = true;
        if (item->is_ready)
            snapshot_delete(&item->snapshot, NULL, NULL);
    }
    layer_pins_cancel(&snapshots->pins, tenant, true, err_new(EBUSY, TENANT_REMOVAL));
}

static struct snapshot *restore(struct snapshots *snapshots, const cJSON *row, struct err *e)
{
    struct catalog_item *item =
        add(snapshots, json_get_text(row, "id"), json_get_text(row, "tenant"),
            json_get_text(row, "name"), json_get_count(row, "created_us", 0));

    if (snapshot_row_read(row, &item->snapshot, e) < 0) {
        forget(item);
        return NULL;
    }
    item->is_ready = true;
    layer_pins_hold_image(&snapshots->pins, &item->snapshot.image);
    return &item->snapshot;
}

int snapshots_import_row(struct snapshots *snapshots, const cJSON *row, struct err *e)
{
    if (look_up(snapshots, json_get_text(row, "tenant"), json_get_text(row, "id")))
        return err_set(e, EBUSY, "it is still being deleted here");
    snapshot_row_learn_layer_pins(&snapshots->pins, row);

    const struct snapshot *snapshot = restore(snapshots, row, e);
    if (!snapshot)
        return -1;
    snapshot_row_write(snapshot, NULL);
    if (snapshot->kind != SNAPSHOT_MANUAL)
        retention_watch(snapshots);
    snapshots->pins.hooks->changed(snapshot->tenant, NULL);
    return 0;
}

bool snapshots_have_layer_pin(const struct snapshots *snapshots, const char *id)
{
    return map_get(&snapshots->pins.by_id, id) != NULL;
}

bool snapshots_are_reading(const struct snapshots *snapshots, const char *id)
{
    return layer_pin_is_a_source(&snapshots->pins, id);
}

struct snapshots *snapshots_open(struct registry *registry, struct tenants *tenants,
                                 const struct snapshot_hooks *hooks, struct err *e)
{
    auto_json cJSON *rows = db_load(registry->db, "SELECT * FROM snapshots ORDER BY created_us", e);
    struct snapshots *snapshots = mem_new(struct snapshots);
    const cJSON *row;

    snapshots->registry = registry;
    snapshots->pins = (struct layer_pins){registry, tenants, .hooks = hooks};
    TAILQ_INIT(&snapshots->items);
    if (!rows || layer_pins_open(&snapshots->pins, e) < 0)
        return NULL;
    cJSON_ArrayForEach (row, rows)
        if (!restore(snapshots, row, e))
            return NULL;
    retention_open(snapshots);
    checkpoints_open(snapshots);
    return snapshots;
}

struct layer_pins *snapshots_pins(struct snapshots *snapshots)
{
    return &snapshots->pins;
}

const struct snapshot *snapshots_find(const struct snapshots *snapshots, const char *tenant,
                                      const char *snapshot, struct err *e)
{
    const struct catalog_item *item = look_up(snapshots, tenant, snapshot);

    if (item && item->is_ready)
        return &item->snapshot;
    err_set(e, ENOENT, "there is no snapshot \"%.200s\"; `sandboxd snapshot ls` lists them",
            snapshot);
    return NULL;
}

const struct snapshot *snapshots_next(const struct snapshots *snapshots,
                                      const struct snapshot *previous)
{
    const struct catalog_item *item =
        previous ? TAILQ_NEXT(item_of(previous), link) : TAILQ_FIRST(&snapshots->items);

    while (item && !item->is_ready)
        item = TAILQ_NEXT(item, link);
    return item ? &item->snapshot : NULL;
}

const struct snapshot *snapshots_previous(const struct snapshots *snapshots,
                                          const struct snapshot *next)
{
    const struct catalog_item *item = next ? TAILQ_PREV(item_of(next), catalog_items, link)
                                           : TAILQ_LAST(&snapshots->items, catalog_items);

    while (item && !item->is_ready)
        item = TAILQ_PREV(item, catalog_items, link);
    return item ? &item->snapshot : NULL;
}

uint64_t snapshot_added_bytes(const struct snapshot *snapshot)
{
    const char *top = image_top(&snapshot->image);

    /* Those of an unchanged sandbox share one layer, which counts for the oldest. */
    for (const struct snapshot *it = snapshot; (it = snapshots_previous(catalog_of(snapshot), it));)
        if (strcmp(image_top(&it->image), top) == 0)
            return 0;
    return layer_pin_charge(&catalog_of(snapshot)->pins, top);
}

uint64_t snapshot_bytes(const struct snapshot *snapshot)
{
    const struct image *image = &snapshot->image;
    uint64_t bytes = 0;

    for (size_t i = 1; i <= image->snapshot_layers; i++)
        bytes += layer_pin_bytes(&catalog_of(snapshot)->pins,
                                 image->layers.items[image->layers.count - i]);
    return bytes;
}

int snapshots_image(const struct snapshots *snapshots, const char *tenant, const char *snapshot,
                    struct image *image, struct err *e)
{
    const struct snapshot *found = snapshots_find(snapshots, tenant, snapshot, e);

    if (!found)
        return -1;
    image_copy(&found->image, image);
    return 0;
}

const struct policy *snapshots_policy(const struct snapshots *snapshots, const char *tenant,
                                      const char *snapshot, const char **policy_name)
{
    const struct snapshot *found = snapshots_find(snapshots, tenant, snapshot, &(struct err){0});

    if (!found || !found->policy)
        return NULL;
    *policy_name = found->policy_name;
    return found->policy;
}

uint64_t snapshots_bytes(const struct snapshots *snapshots, const char *tenant)
{
    return layer_pins_bytes(&snapshots->pins, tenant);
}

struct unfinished_layers snapshots_unfinished(const struct snapshots *snapshots)
{
    return layer_pins_unfinished(&snapshots->pins);
}

void snapshots_cancel_unfinished(struct snapshots *snapshots, const char *tenant,
                                 const struct err *why)
{
    layer_pins_cancel(&snapshots->pins, tenant, false, why);
}

size_t snapshots_count(const struct snapshots *snapshots, const char *tenant)
{
    return count_items(snapshots, tenant, false) + layer_pins_leaving(&snapshots->pins, tenant);
}
