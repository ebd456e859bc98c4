/* Moving a sandbox to another image: the layer tool fills the new disk from the backup. */
#include "replacement.h"
#include "tenant/tenant.h"
#include "transfers.h"

static int carry(struct replacement *replacement, const struct snapshot *backup, struct err *e)
{
    const struct image *old = &backup->image;
    int working_directory = io_memory_file(span_of(old->directory ?: ""));

    if (working_directory < 0)
        return err_sys(e, "make a file for the layer tool");

    struct launcher_request *request = making_tool("carry", &replacement->other.image,
                                                   image_top(old), replacement->other.disk_size);
    memcpy(request->base, request->source, sizeof request->base);
    request->base_layers = (uint32_t)(old->layers.count - old->snapshot_layers);
    request->stays_disk = true;
    making_start(&replacement->making, &replacement->snapshots->pins,
                 &(struct making_order){.tenant = replacement->tenant,
                                        .request = request,
                                        .layers = {&replacement->other.image},
                                        .input = &working_directory});
    return 0;
}

static void on_ended(struct replacement *replacement)
{
    transfer_leave(replacement->snapshots, replacement->tenant);
}

static const struct replacement_kind migration = {
    "migrate the sandbox", "to move it to another image",
    "sandbox.migrated",    SNAPSHOT_MANUAL,
    "before-migration",    carry,
    .ended = on_ended};

/* For a while there is the old disk's snapshot, and a new one with what is carried from all layers.
 */
static uint64_t room_needed(const struct layer_pins *pins, const struct sandbox *sandbox)
{
    const struct image *image = &sandbox->image;
    uint64_t bytes = 2 * (sandbox_disk_used(sandbox) + sandbox_disk_unwritten(sandbox));

    for (size_t i = 1; i <= image->snapshot_layers; i++)
        bytes += layer_pin_bytes(pins, image->layers.items[image->layers.count - i]);
    return bytes;
}

int migration_begin(struct snapshots *snapshots, struct entry *entry, const char *image,
                    bool is_unbound, replacement_done *done, void *owner, struct err *e)
{
    struct image target;

    if (replacement_check(snapshots, entry->sandbox, e) < 0 ||
        tenants_admit_bytes(snapshots->pins.tenants, is_unbound ? NULL : entry->tenant,
                            room_needed(&snapshots->pins, entry->sandbox), e) < 0 ||
        entry->registry->hooks->load_image(entry->tenant, image, &target, e) < 0)
        return -1;
    if (transfer_admit(snapshots, entry->tenant, e) < 0) {
        image_free(&target);
        return -1;
    }

    struct disk_and_image *other =
        &replacement_begin(&migration, snapshots, entry, &target, is_unbound, done, owner)->other;
    mem_replace(&other->policy_image, image);
    mem_replace(&other->policy_snapshot, NULL);
    return 0;
}
