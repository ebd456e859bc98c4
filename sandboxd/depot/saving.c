/* Uploading a disk: the chunks that the store lacks, as one pack, and then the manifest. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/units.h"
#include "depot.h"
#include "state/extents.h"
#include "state/layers.h"
#include "state/permits.h"
#include "state/sandbox_dir.h"

/* Longer than a tick of the clock that dates files. */
#define TICK_US 20000
#define NO_PACK UINT32_MAX
/* Their manifest still fits a frame. */
#define MAX_CHUNKS (COURIER_MAX_FRAME / 128)

struct order {
    const char *kind, *id, *object, *key;
    const char *base_kind, *base_id, *base;
    struct span session_rows;
};

static int read_chunk(int disk, uint64_t offset, char *bytes, struct err *e)
{
    ssize_t got = pread(disk, bytes, CHUNK_SIZE, (off_t)offset);

    if (got < 0)
        return err_sys(e, "read the disk");
    memset(bytes + got, 0, CHUNK_SIZE - (size_t)got);
    return 0;
}

/* What need not be read: a base's chunks by offset, and where the disk differs from that base. */
struct shortcut {
    struct buf chunks, changes;
    const struct extent *change;
};

static int chunks_by_offset(const void *a, const void *b)
{
    const struct chunk *first = a, *second = b;

    return (first->offset > second->offset) - (first->offset < second->offset);
}

static void shortcut_free(struct shortcut *shortcut)
{
    buf_free(&shortcut->chunks);
    buf_free(&shortcut->changes);
}

/* A layer never changes, so its file here is just what its manifest lists. */
static void find_shortcut(const struct worker *worker, const struct order *order, int disk,
                          const struct manifest *base, struct shortcut *shortcut)
{
    bool is_layer = base->count && strcmp(order->base_kind, STORED_LAYER) == 0;
    auto_fd file = is_layer ? layer_open_disk(worker->layers, order->base_id) : -1;

    if (file < 0 || extents_changed(disk, file, &shortcut->changes) < 0)
        return;
    buf_add(&shortcut->chunks, base->chunks, base->count * sizeof *base->chunks);
    qsort(shortcut->chunks.data, base->count, sizeof *base->chunks, chunks_by_offset);
    shortcut->change = extents_begin(&shortcut->changes);
}

/* Chunks have to come in the order of their offsets. */
static bool take_shortcut(struct shortcut *shortcut, struct chunk *chunk)
{
    const struct extent *end = extents_end(&shortcut->changes);

    if (!shortcut->chunks.size)
        return false;
    while (shortcut->change < end && shortcut->change->end <= chunk->offset)
        shortcut->change++;
    if (shortcut->change < end && shortcut->change->start < chunk->offset + CHUNK_SIZE)
        return false;

    const struct chunk *old =
        bsearch(chunk, shortcut->chunks.data, shortcut->chunks.size / sizeof *old, sizeof *old,
                chunks_by_offset);
    if (old)
        memcpy(chunk->digest, old->digest, sizeof chunk->digest);
    return old != NULL;
}

static int list_chunks(int disk, struct shortcut *shortcut, struct manifest *manifest,
                       struct err *e)
{
    auto_free char *bytes = mem_zeroed(CHUNK_SIZE);
    const struct span whole = {bytes, CHUNK_SIZE};
    auto_buf struct buf chunks = {0};

    for (off_t at = 0; (at = lseek(disk, at, SEEK_DATA)) >= 0; at += (off_t)CHUNK_SIZE) {
        at -= at % (off_t)CHUNK_SIZE;

        struct chunk chunk = {.offset = (uint64_t)at, .pack = NO_PACK};
        if (!take_shortcut(shortcut, &chunk)) {
            if (read_chunk(disk, chunk.offset, bytes, e) < 0)
                return -1;
            if (is_zeroes(whole))
                continue;
            crypto_sha256(whole, chunk.digest);
        }
        if (chunks.size == MAX_CHUNKS * sizeof chunk)
            return err_set(e, EFBIG, "the disk holds more than the %s that can be stored",
                           size_format(MAX_CHUNKS * CHUNK_SIZE).text);
        buf_add(&chunks, &chunk, sizeof chunk);
    }
    if (errno != ENXIO)
        return err_sys(e, "read the disk");
    buf_reserve(&chunks, sizeof(struct chunk));
    manifest->size = (uint64_t)lseek(disk, 0, SEEK_END);
    manifest->count = chunks.size / sizeof(struct chunk);
    manifest->chunks = (struct chunk *)buf_take(&chunks).data;
    return 0;
}

static int by_offset(const void *a, const void *b)
{
    return (*(struct chunk *const *)a)->offset < (*(struct chunk *const *)b)->offset ? -1 : 1;
}

static bool repeats_the_last(const struct manifest *manifest, size_t i)
{
    return i > 0 && chunks_by_digest(&manifest->chunks[i - 1], &manifest->chunks[i]) == 0;
}

/* The base's chunks are in the order of their digests, as those of every manifest are. */
static const struct chunk *find(const struct manifest *base, const struct chunk *chunk)
{
    return base->count ? bsearch(chunk, base->chunks, base->count, sizeof *chunk, chunks_by_digest)
                       : NULL;
}

/*
 * Makes room for one more pack by giving up the least useful. The next goes too while it is no
 * larger than those before it together, so that no chunk is sent again often.
 */
static void merge_small_packs(uint32_t useful[DEPOT_MAX_PACKS])
{
    for (uint64_t merged = 0;;) {
        uint32_t *least = NULL;
        size_t count = 0;

        for (uint32_t *it = useful; it < useful + DEPOT_MAX_PACKS; it++) {
            count += *it != 0;
            least = *it && (!least || *it < *least) ? it : least;
        }
        if (!least || (count<DEPOT_MAX_PACKS && * least> merged))
            return;
        merged += *least;
        *least = 0;
    }
}

/* A pack that is mostly of no use is left behind, so the store holds at most twice the disk. */
static void reuse(struct manifest *manifest, const struct manifest *base)
{
    uint32_t useful[DEPOT_MAX_PACKS] = {0}, renumbered[DEPOT_MAX_PACKS];

    for (size_t i = 0; i < manifest->count; i++) {
        const struct chunk *old = find(base, &manifest->chunks[i]);

        if (old && !repeats_the_last(manifest, i))
            useful[old->pack]++;
    }
    memset(renumbered, 0xff, sizeof renumbered);
    for (size_t i = 0; i < base->packs.count; i++)
        useful[i] = 2ULL * useful[i] < base->pack_sizes[i] ? 0 : useful[i];
    merge_small_packs(useful);
    for (size_t i = 0; i < base->packs.count; i++) {
        if (!useful[i])
            continue;
        renumbered[i] = (uint32_t)manifest->packs.count;
        manifest->pack_sizes[renumbered[i]] = base->pack_sizes[i];
        strings_add(&manifest->packs, base->packs.items[i]);
    }
    for (size_t i = 0; i < manifest->count; i++) {
        const struct chunk *old = find(base, &manifest->chunks[i]);

        if (old)
            chunk_copy_place(&manifest->chunks[i], old, renumbered[old->pack]);
    }
}

static int send_chunks(struct worker *worker, int disk, const char *object, const char *key,
                       struct chunk **fresh, size_t count, struct err *e)
{
    auto_free char *bytes = mem_zeroed(CHUNK_SIZE);

    if (pack_begin(worker, &worker->store, object, key, count, e) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (read_chunk(disk, fresh[i]->offset, bytes, e) < 0 ||
            pack_add(&worker->store, (struct span){bytes, CHUNK_SIZE}, e) < 0)
            return -1;
    return pack_end(&worker->store, fresh, count, e);
}

static int send_pack(struct worker *worker, int disk, const char *object, struct manifest *manifest,
                     struct err *e)
{
    auto_free struct chunk **fresh = mem_resize(NULL, manifest->count + 1, sizeof(struct chunk *));
    const uint32_t pack = (uint32_t)manifest->packs.count;
    size_t count = 0;

    for (size_t i = 0; i < manifest->count; i++)
        if (manifest->chunks[i].pack == NO_PACK && !repeats_the_last(manifest, i))
            fresh[count++] = &manifest->chunks[i];
    if (!count)
        return 0;
    qsort(fresh, count, sizeof(struct chunk *), by_offset);
    if (send_chunks(worker, disk, object, manifest->key, fresh, count, e) < 0)
        return -1;
    strings_add(&manifest->packs, object);
    manifest->pack_sizes[pack] = (uint32_t)count;
    for (size_t i = 0; i < manifest->count; i++) {
        struct chunk *chunk = &manifest->chunks[i];

        if (chunk->pack == NO_PACK)
            chunk_copy_place(chunk, chunk - repeats_the_last(manifest, i), pack);
    }
    return 0;
}

static bool is_unchanged(int disk, const struct stat *before)
{
    struct stat now;

    return fstat(disk, &now) == 0 && now.st_size && now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

static int save(struct worker *worker, const struct order *order, int dir, struct buf *reply,
                struct err *e)
{
    auto_manifest struct manifest manifest = {
        .title = manifest_title(order->object, order->kind, order->id)};
    auto_manifest struct manifest base = {0};
    __attribute__((cleanup(shortcut_free))) struct shortcut shortcut = {0};
    auto_fd disk = open_local(worker, order->kind, order->id);
    struct stat before;

    if (disk < 0 || fstat(disk, &before) < 0)
        return err_sys(e, "open the disk");
    /* A loop device holds the lock. From the next tick on, any write through it changes the date.
     */
    if (flock(disk, LOCK_SH | LOCK_NB) < 0 || flock(disk, LOCK_UN) < 0)
        usleep(TICK_US);
    if (*order->base &&
        manifest_fetch(worker, order->base, order->base_kind, order->base_id, &base, e) < 0) {
        if (!object_is_damaged(e))
            return -1;
        manifest_free(&base);
    }
    /* A manifest and all its packs have one key. */
    if (strcmp(base.key, order->key) != 0)
        manifest_free(&base);
    snprintf(manifest.key, sizeof manifest.key, "%s", order->key);
    buf_add(&manifest.session_rows, order->session_rows.data, order->session_rows.size);
    find_shortcut(worker, order, disk, &base, &shortcut);
    if (permits_add_stored(&manifest.permits, dir, ".", e) < 0 ||
        list_chunks(disk, &shortcut, &manifest, e) < 0)
        return -1;
    manifest_sort_by_digest(&manifest);
    reuse(&manifest, &base);
    if (send_pack(worker, disk, order->object, &manifest, e) < 0)
        return -1;
    /* A pooled file is emptied as it is deleted. */
    if (lseek(disk, 0, SEEK_END) == 0 && strcmp(order->kind, STORED_LAYER) == 0)
        return err_set(e, LAYER_GONE, "layer %s is gone", order->id);
    if (!is_unchanged(disk, &before))
        return err_set(e, EBUSY, "the disk was written to during its upload");
    if (manifest_send(worker, order->object, &manifest, e) < 0)
        return -1;
    wire_put_strings(reply, &manifest.packs);
    return 0;
}

static int read_order(struct worker *worker, struct wire_frame *request, struct order *order,
                      struct err *e)
{
    if (store_enter(worker, request, e) < 0)
        return -1;
    order->id = wire_get_text(request);
    order->object = wire_get_text(request);
    order->base_kind = wire_get_text(request);
    order->base_id = wire_get_text(request);
    order->base = wire_get_text(request);
    if (request->type != DEPOT_SAVE_CHECKPOINT) {
        order->key = wire_get_text(request);
        order->session_rows = wire_get_bytes(request);
    }
    if (request->bad || !id_valid(order->id) || !id_valid(order->object) ||
        (*order->base && (!id_valid(order->base) || !id_valid(order->base_id))))
        return refuse_request("id", e);
    return 0;
}

int save_disk(struct worker *worker, struct wire_frame *request, struct buf *reply, struct err *e)
{
    auto_sandbox_dir struct sandbox_dir sandbox = SANDBOX_DIR_CLOSED;
    struct order order = {.kind = STORED_DISK, .key = ""};

    if (read_order(worker, request, &order, e) < 0 ||
        sandbox_dir_open(&sandbox, worker->sandboxes, order.id, SANDBOX_DIR_EXISTING, e) < 0)
        return -1;
    return save(worker, &order, sandbox.dir, reply, e);
}

int save_layer(struct worker *worker, struct wire_frame *request, struct buf *reply, struct err *e)
{
    struct order order = {.kind = STORED_LAYER, .key = ""};

    if (read_order(worker, request, &order, e) < 0)
        return -1;

    auto_fd dir = openat(worker->layers, order.id, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || !disk_file_exists(disk_file_at(dir, POOLED_LAYER, order.id)))
        return errno == ENOENT ? err_set(e, LAYER_GONE, "layer %s is gone", order.id)
                               : err_sys(e, "open layer %s", order.id);
    return save(worker, &order, dir, reply, e);
}

/* A session's rows would be newer than its files, so it gets none. */
int save_checkpoint(struct worker *worker, struct wire_frame *request, struct buf *reply,
                    struct err *e)
{
    auto_manifest struct manifest manifest = {0};
    struct order order = {0};

    if (read_order(worker, request, &order, e) < 0 ||
        manifest_fetch(worker, order.base, order.base_kind, order.base_id, &manifest, e) < 0)
        return -1;
    free(manifest.title);
    manifest.title = manifest_title(order.object, STORED_DISK, order.id);
    buf_add_text(&manifest.session_rows, "{}");
    if (permits_add_stored(&manifest.permits, worker->sandboxes, order.id, e) < 0 ||
        manifest_send(worker, order.object, &manifest, e) < 0)
        return -1;
    wire_put_strings(reply, &manifest.packs);
    return 0;
}
