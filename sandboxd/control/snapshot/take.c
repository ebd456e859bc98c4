/* Taking a snapshot: a clone of the disk, or the last one again if nothing has changed. */
#include <stdio.h>
#include <sys/param.h>

#include "catalog.h"
#include "tenant/tenant.h"

struct taking {
    struct snapshot *snapshot;
    const char *bound; /* the tenant whose ceiling holds, or NULL */
    char disk_id[ID_LENGTH + 1], unless_layer[ID_LENGTH + 1];
    uint64_t disk_size;
    struct making copy;
};

static int keep_layer(const struct taking *taking, struct err *e)
{
    struct snapshot *snapshot = taking->snapshot;
    struct snapshots *snapshots = catalog_of(snapshot);
    const struct entry *entry = registry_find(snapshots->registry, NULL, snapshot->sandbox);
    const char *layer = taking->copy.layer;

    if (strcmp(layer, taking->unless_layer) == 0)
        return err_set(e, SNAPSHOT_NEEDLESS, "nothing has changed");
    /* By now its true size is counted. */
    if (strcmp(layer, taking->copy.id) == 0 &&
        tenants_check_disk(snapshots->pins.tenants, taking->bound, 0, e) < 0)
        return -1;
    catalog_add_layer(snapshot, layer);
    snapshot->image.top_disk = taking->disk_size;
    if (entry && strcmp(entry->sandbox->disk_id, taking->disk_id) == 0)
        sandbox_set_base(entry->sandbox, layer);
    return 0;
}

static void on_copied(struct making *making, const struct err *failure)
{
    auto_free struct taking *taking = CONTAINER_OF(making, struct taking, copy);
    struct err e = failure ? *failure : (struct err){0};

    if (failure || keep_layer(taking, &e) < 0) {
        err_wrap(&e, "cannot take the snapshot");
        catalog_give_up(taking->snapshot, &e);
    } else {
        catalog_publish(taking->snapshot);
    }
    making_end(&taking->copy);
}

static int check_source(const struct sandbox *sandbox, struct err *e)
{
    const struct image *image = &sandbox->image;

    if (making_check_source(sandbox, e) < 0)
        return -1;
    if (image->layers.count - image->top_is_seed < LAUNCHER_MAX_LAYERS)
        return 0;
    return err_set(e, EBUSY,
                   "the sandbox lies on %d layers, which leaves none for a snapshot; use an image "
                   "with fewer, or migrate it",
                   LAUNCHER_MAX_LAYERS);
}

/* Overwritten blocks show only once the clone is made, so this is the least that it adds. */
static uint64_t bytes_expected(const struct layer_pins *pins, const struct sandbox *sandbox)
{
    uint64_t bytes = sandbox_disk_used(sandbox) + sandbox_disk_unwritten(sandbox);

    if (sandbox->host->launches.copies_disks || !layer_pin_is_kept(pins, sandbox->facts.base))
        return bytes;
    return 0;
}

int snapshot_take(struct snapshots *snapshots, const struct entry *source,
                  const struct snapshot_order *order, struct err *e)
{
    const struct sandbox *sandbox = source->sandbox;
    struct layer_pins *pins = &snapshots->pins;
    bool is_bound = !order->is_unbound && order->kind != SNAPSHOT_TEMPORARY;
    uint64_t bytes = bytes_expected(pins, sandbox);

    if (check_source(sandbox, e) < 0 ||
        tenants_check_disk(pins->tenants, is_bound ? order->tenant : NULL, bytes, e) < 0 ||
        tenants_admit_bytes(pins->tenants, is_bound ? order->tenant : NULL,
                            sandbox->host->launches.copies_disks ? bytes : 0, e) < 0)
        return -1;

    struct snapshot *snapshot = catalog_reserve(snapshots, order, e);
    if (!snapshot)
        return -1;
    catalog_set_image(snapshot, &sandbox->image);
    snapshot->sandbox = mem_strdup(sandbox->id);
    snapshot->policy_name = mem_strdup(source->policy_name);
    snapshot->policy = policy_copy(sandbox->policy);
    mem_replace(&snapshot->policy->startup.command, NULL);

    struct taking *taking = mem_new(struct taking);
    *taking = (struct taking){.snapshot = snapshot,
                              .bound = is_bound ? snapshot->tenant : NULL,
                              .disk_size = sandbox->policy->resources.disk,
                              .copy.done = on_copied};
    memcpy(taking->disk_id, sandbox->disk_id, sizeof taking->disk_id);
    snprintf(taking->unless_layer, sizeof taking->unless_layer, "%s", order->unless_layer ?: "");
    making_start(
        &taking->copy, pins,
        &(struct making_order){.tenant = snapshot->tenant,
                               .bytes = is_bound || order->is_unbound ? bytes : 0,
                               .request = making_copy(pins, sandbox->disk_id, sandbox->facts.base),
                               .sandbox = source});
    return 0;
}
