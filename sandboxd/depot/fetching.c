/* Downloading disks. A file gets its name only once every chunk has matched a signed manifest. */
#include <fcntl.h>
#include <sys/file.h>

#include "depot.h"
#include "protocol/launcher.h"
#include "state/layers.h"
#include "state/permits.h"
#include "state/sandbox_dir.h"

/* So that the sync at the end has little left to do. */
#define WRITE_OUT_EVERY 16

struct download {
    int disk;
    size_t chunks;
};

/* Pages of zeroes stay holes. */
static int write_chunk(int disk, uint64_t offset, struct span bytes)
{
    for (size_t start = 0, end; start < bytes.size; start = end + PAGE) {
        for (end = start; end < bytes.size && !is_zeroes((struct span){bytes.data + end, PAGE});)
            end += PAGE;
        if (end > start && (lseek(disk, (off_t)(offset + start), SEEK_SET) < 0 ||
                            io_write_all(disk, bytes.data + start, end - start) < 0))
            return -1;
    }
    return 0;
}

static int take_chunk(void *context, const struct chunk *chunk, struct span bytes, struct err *e)
{
    struct download *download = context;

    if (write_chunk(download->disk, chunk->offset, bytes) < 0)
        return err_sys(e, "write the disk");
    if (++download->chunks % WRITE_OUT_EVERY == 0)
        sync_file_range(download->disk, 0, 0, SYNC_FILE_RANGE_WRITE);
    return 0;
}

static int fetch_disk(struct worker *worker, struct manifest *manifest, struct disk_file place,
                      bool may_pool, struct err *e)
{
    auto_fd disk = disk_file_draft(place, may_pool);

    if (disk < 0 || ftruncate(disk, (off_t)manifest->size) < 0)
        return err_sys(e, "make the disk");
    manifest_sort_by_place(manifest);
    if (packs_read(worker, manifest, take_chunk, &(struct download){.disk = disk}, e) < 0)
        return -1;
    if (fsync(disk) < 0 || disk_file_link(disk, place) < 0 || fsync(disk) < 0 ||
        fsync(place.dir) < 0)
        return err_sys(e, "save the disk");
    return 0;
}

/* An image's layers stay out of the pool, which `sandboxd run` does not open. */
static int fetch_layer(struct worker *worker, const char *user, const char *layer,
                       const char *object, bool is_of_image, struct err *e)
{
    auto_manifest struct manifest manifest = {0};
    auto_fd dir = layer_found(worker->layers, layer, user);
    const struct disk_file disk = disk_file_at(dir, POOLED_LAYER, layer);

    if (dir < 0 || (!disk_file_exists(disk) && flock(dir, LOCK_EX) < 0))
        return err_sys(e, "make room for layer %s", layer);
    if (disk_file_exists(disk))
        return 0;
    if (!*object)
        return err_set(e, LAYER_NOT_STORED,
                       "layer %s is only on another host, which has yet to upload it; try again, "
                       "or see `sandboxd hosts`",
                       layer);
    if (manifest_fetch(worker, object, STORED_LAYER, layer, &manifest, e) < 0)
        return -1;
    return fetch_disk(worker, &manifest, disk, !is_of_image, e);
}

static int fetch_own(struct worker *worker, const struct sandbox_dir *sandbox, const char *object,
                     struct buf *reply, struct err *e)
{
    auto_manifest struct manifest manifest = {0};

    if (manifest_fetch(worker, object, STORED_DISK, sandbox->id, &manifest, e) < 0)
        return -1;
    wire_put_bytes(reply, buf_span(&manifest.session_rows));
    if (sandbox_dir_has_disk(sandbox))
        return 0;
    if (manifest.permits.size &&
        sandbox_dir_write(sandbox, PERMITS_FILE, O_TRUNC, buf_span(&manifest.permits)) < 0)
        return err_sys(e, "note the sandbox's permits");
    return sandbox_dir_sync(sandbox, e)
               ?: fetch_disk(worker, &manifest, sandbox_dir_disk(sandbox), true, e);
}

static bool are_ids(const struct strings *list, bool may_be_empty)
{
    for (size_t i = 0; i < list->count; i++)
        if (!id_valid(list->items[i]) && (*list->items[i] || !may_be_empty))
            return false;
    return list->count > 0 && list->count <= LAUNCHER_MAX_LAYERS;
}

static bool lists_all(const struct sandbox_dir *sandbox, const struct strings *layers)
{
    auto_strings struct strings listed = {0};

    return sandbox_dir_get_layers(sandbox, &listed, &(struct err){0}) == 0 &&
           listed.count == layers->count;
}

int fetch(struct worker *worker, struct wire_frame *request, struct buf *reply, struct err *e)
{
    auto_sandbox_dir struct sandbox_dir sandbox = SANDBOX_DIR_CLOSED;
    auto_strings struct strings layers = {0};
    auto_strings struct strings objects = {0};

    worker->area = wire_get_text(request);

    const char *id = wire_get_text(request), *object = wire_get_text(request);
    bool wants_rows = wire_get_u32(request);
    wire_get_strings(request, &layers);
    wire_get_strings(request, &objects);

    uint32_t snapshot_layers = wire_get_u32(request);
    if (request->bad || !are_ids(&layers, false) || !are_ids(&objects, true) ||
        objects.count != layers.count || !id_valid(id) ||
        (*object ? !id_valid(object) : strcmp(id, layers.items[layers.count - 1]) != 0))
        return refuse_request("id", e);
    if (sandbox_dir_open(&sandbox, worker->sandboxes, id, SANDBOX_DIR_CREATE, e) < 0)
        return -1;

    /* The disk comes last, so a directory that has one is whole. */
    if (sandbox_dir_has_disk(&sandbox))
        return wants_rows && *object ? fetch_own(worker, &sandbox, object, reply, e) : 0;
    if (!lists_all(&sandbox, &layers) && sandbox_dir_list_layers(&sandbox, &layers, e) < 0)
        return -1;
    for (size_t i = 0; i < layers.count; i++)
        if (fetch_layer(worker, id, layers.items[i], objects.items[i],
                        i + snapshot_layers < layers.count, e) < 0)
            return -1;
    return *object ? fetch_own(worker, &sandbox, object, reply, e) : sandbox_dir_sync(&sandbox, e);
}

int fetch_rows(struct worker *worker, struct wire_frame *request, struct buf *reply, struct err *e)
{
    auto_manifest struct manifest manifest = {0};

    worker->area = wire_get_text(request);

    const char *id = wire_get_text(request), *object = wire_get_text(request);
    if (request->bad || !id_valid(id) || !id_valid(object))
        return refuse_request("id", e);
    if (manifest_fetch(worker, object, STORED_DISK, id, &manifest, e) < 0)
        return -1;
    wire_put_bytes(reply, buf_span(&manifest.session_rows));
    return 0;
}
