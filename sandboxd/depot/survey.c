/* What the state directory holds, for the sake of the cache's limit. */
#include <fcntl.h>
#include <sys/param.h>

#include "base/text.h"
#include "depot.h"
#include "state/disk_pool.h"
#include "state/extents.h"
#include "state/layers.h"
#include "state/sandbox_dir.h"

int open_local(const struct worker *worker, const char *kind, const char *id)
{
    if (strcmp(kind, STORED_LAYER) == 0)
        return layer_open_disk(worker->layers, id);

    auto_fd dir = openat(worker->sandboxes, id, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? -1 : disk_file_open(disk_file_at(dir, POOLED_DISK, id), O_RDONLY);
}

static uint64_t disk_bytes(const struct worker *worker, const char *kind, const char *id)
{
    auto_fd disk = open_local(worker, kind, id);

    return disk_file_size_on_host(disk);
}

static int by_place(const void *first, const void *second)
{
    const struct extent *a = first, *b = second;

    return (a->place > b->place) - (a->place < b->place);
}

/* Blocks that several share count once. */
static uint64_t distinct_bytes(struct buf *extents)
{
    uint64_t bytes = 0, covered = 0;

    if (extents->size)
        qsort(extents->data, extents->size / sizeof(struct extent), sizeof(struct extent),
              by_place);
    for (const struct extent *it = extents_begin(extents); it < extents_end(extents); it++) {
        uint64_t size = it->end - it->start, end = it->place + size;

        bytes += it->place ? end - MIN(end, MAX(covered, it->place)) : size;
        covered = it->place ? MAX(covered, end) : 0;
    }
    return bytes;
}

static uint64_t loose_layer_bytes(const struct worker *worker)
{
    auto_strings struct strings ids = {0};
    auto_buf struct buf extents = {0};
    uint64_t apart = 0;

    io_list_dir(worker->layers, ".", &ids);
    for (size_t i = 0; i < ids.count; i++) {
        auto_strings struct strings images = {0};
        auto_fd disk = layer_open_disk(worker->layers, ids.items[i]);

        layer_users(worker->layers, ids.items[i], LAYER_USER_IMAGE, &images);
        if (!images.count && ((disk_pool_root() >= 0 && !disk_file_is_pooled(disk)) ||
                              extents_read(disk, &extents) < 0))
            apart += io_space_taken(disk, "");
    }
    return apart + distinct_bytes(&extents);
}

/* With no lock, which an upload could hold for long. */
static enum depot_holding look_at(const struct worker *worker, const char *id, uint64_t *bytes)
{
    auto_sandbox_dir struct sandbox_dir sandbox = {
        .dir = openat(worker->sandboxes, id, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    auto_strings struct strings layers = {0};

    *bytes = disk_bytes(worker, STORED_DISK, id);
    if (*bytes)
        return HOLDS_DISK;
    if (sandbox_dir_get_layers(&sandbox, &layers, &(struct err){0}) < 0 || !layers.count ||
        strcmp(layers.items[layers.count - 1], id) != 0)
        return HOLDS_PART;
    for (size_t i = 0; i < layers.count; i++)
        if (!(*bytes = disk_bytes(worker, STORED_LAYER, layers.items[i])))
            return HOLDS_PART;
    return HOLDS_LAYERS;
}

int survey(struct worker *worker, struct wire_frame *request, struct buf *reply, struct err *e)
{
    auto_strings struct strings ids = {0};

    if (io_list_dir(worker->sandboxes, ".", &ids) < 0)
        return err_sys(e, "list the sandboxes");
    wire_put_u64(reply, loose_layer_bytes(worker));
    for (size_t i = 0; i < ids.count; i++) {
        uint64_t bytes;

        if (!id_valid(ids.items[i]))
            continue;
        wire_put_text(reply, ids.items[i]);
        wire_put_u32(reply, look_at(worker, ids.items[i], &bytes));
        wire_put_u64(reply, bytes);
    }
    return 0;
}
