/* Restoring a snapshot in place, and growing a disk, which is to restore its own at a new size. */
#include <sys/param.h>

#include "base/units.h"
#include "replacement.h"
#include "tenant/tenant.h"

#define BACKUPS_KEPT 10

static void make_disk(struct replacement *replacement)
{
    struct launcher_request *request = launch_request(LAUNCHER_MAKE_DISK, "");
    struct disk_and_image *other = &replacement->other;

    image_fit_disk(&other->image, other->disk_size);
    launch_set_image(request, &other->image);
    request->disk = other->disk_size;
    memcpy(request->source, replacement->entry->sandbox->disk_id, sizeof request->source);
    making_start(&replacement->making, &replacement->snapshots->pins,
                 &(struct making_order){.tenant = replacement->tenant,
                                        .request = request,
                                        .sandbox = replacement->entry,
                                        .layers = {&other->image}});
}

static void on_swapping(struct replacement *replacement)
{
    replacement->snapshots->pins.hooks->restored(replacement->entry);
}

static void on_ended(struct replacement *replacement)
{
    retention_trim(replacement->snapshots, replacement->sandbox, SNAPSHOT_BACKUP, BACKUPS_KEPT);
}

static const struct replacement_kind restoration = {
    "restore the sandbox", "to restore a snapshot", "sandbox.restored", SNAPSHOT_BACKUP,
    "before-restore",      .swapping = on_swapping, .ended = on_ended};

/* So that a request that cannot succeed leaves the sandbox running. */
static int check_room(struct snapshots *snapshots, const struct entry *entry, bool is_unbound,
                      uint64_t more, struct err *e)
{
    return tenants_check_disk(snapshots->pins.tenants, is_unbound ? NULL : entry->tenant, more, e)
               ?: tenants_admit_bytes(snapshots->pins.tenants, is_unbound ? NULL : entry->tenant, 0,
                                      e);
}

int restore_begin(struct entry *entry, const struct snapshot *snapshot, bool is_unbound,
                  replacement_done *done, void *owner, struct err *e)
{
    struct snapshots *snapshots = catalog_of(snapshot);
    const struct sandbox *sandbox = entry->sandbox;
    struct image image;

    if (replacement_check(snapshots, sandbox, e) < 0 ||
        check_room(snapshots, entry, is_unbound, 0, e) < 0)
        return -1;
    image_copy(&snapshot->image, &image);

    struct replacement *replacement =
        replacement_begin(&restoration, snapshots, entry, &image, is_unbound, done, owner);
    memcpy(replacement->origin, snapshot->id, sizeof replacement->origin);
    if (strcmp(snapshot->image.id, sandbox->image.id) != 0)
        mem_replace(&replacement->other.policy_image, snapshot->image.name);
    make_disk(replacement);
    return 0;
}

static int clone_larger(struct replacement *replacement, const struct snapshot *own, struct err *e)
{
    image_free(&replacement->other.image);
    image_copy(&own->image, &replacement->other.image);
    make_disk(replacement);
    return 0;
}

static const struct replacement_kind growth = {"grow the disk of the sandbox", "to grow its disk",
                                               "sandbox.grown", SNAPSHOT_TEMPORARY,
                                               .make_disk = clone_larger};

/* A stopped one is held to the ceiling too, or it could never start again. */
int growth_check(struct snapshots *snapshots, const struct entry *entry, uint64_t size,
                 bool is_unbound, struct err *e)
{
    const struct sandbox *sandbox = entry->sandbox;
    uint64_t old_size = sandbox->policy->resources.disk;

    if (size < old_size)
        return err_set(e, EINVAL, "a disk can only grow, and this one has %s already",
                       size_format(old_size).text);
    return replacement_check(snapshots, sandbox, e)
               ?: check_room(snapshots, entry, is_unbound,
                             size - (sandbox_is_live(sandbox)
                                         ? old_size
                                         : MIN(size, sandbox_disk_used(sandbox))),
                             e);
}

int growth_begin(struct snapshots *snapshots, struct entry *entry, uint64_t size, bool is_unbound,
                 replacement_done *done, void *owner, struct err *e)
{
    struct image image;

    if (growth_check(snapshots, entry, size, is_unbound, e) < 0)
        return -1;
    image_copy(&entry->sandbox->image, &image);
    replacement_begin(&growth, snapshots, entry, &image, is_unbound, done, owner)->other.disk_size =
        size;
    return 0;
}
