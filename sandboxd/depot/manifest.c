#include "manifest.h"

#include <nettle/hmac.h>
#include <nettle/memops.h>

#include "launcher_protocol.h"

#define MAX_LATER_FORMAT 1000 /* a larger number is damage */

void chunk_digest(struct span bytes, uint8_t digest[SHA256_DIGEST_SIZE])
{
    struct sha256_ctx hash;

    sha256_init(&hash);
    sha256_update(&hash, bytes.size, (const uint8_t *)bytes.data);
    sha256_digest(&hash, SHA256_DIGEST_SIZE, digest);
}

void key_mac(const char *key, struct span bytes, uint8_t mac[SHA256_DIGEST_SIZE])
{
    struct hmac_sha256_ctx hash;

    hmac_sha256_set_key(&hash, strlen(key), (const uint8_t *)key);
    hmac_sha256_update(&hash, bytes.size, (const uint8_t *)bytes.data);
    hmac_sha256_digest(&hash, SHA256_DIGEST_SIZE, mac);
}

char *manifest_title(const char *object, const char *kind, const char *id)
{
    return mem_printf("%s %s %s", object, kind, id);
}

void manifest_encode(const struct manifest *manifest, const char *key, struct buf *out)
{
    size_t begun = wire_begin(out, MANIFEST_FORMAT);
    uint8_t mac[SHA256_DIGEST_SIZE];

    wire_put_text(out, manifest->title);
    wire_put_u64(out, manifest->size);
    wire_put_bytes(out, buf_span(&manifest->permits));
    wire_put_bytes(out, buf_span(&manifest->papers));
    wire_put_strings(out, &manifest->packs);
    for (size_t i = 0; i < manifest->packs.count; i++)
        wire_put_u32(out, manifest->pack_sizes[i]);
    for (size_t i = 0; i < manifest->count; i++) {
        const struct chunk *chunk = &manifest->chunks[i];

        wire_put_u64(out, chunk->offset);
        wire_put_bytes(out, (struct span){(const char *)chunk->digest, sizeof chunk->digest});
        wire_put_u32(out, chunk->pack);
        wire_put_u32(out, chunk->packed_size);
        wire_put_u64(out, chunk->packed_offset);
    }
    wire_end(out, begun);
    key_mac(key, span_after(buf_span(out), begun), mac);
    buf_add(out, mac, sizeof mac);
}

static bool read_chunk(struct wire_frame *frame, const struct manifest *manifest,
                       struct chunk *chunk)
{
    chunk->offset = wire_get_u64(frame);

    const struct span digest = wire_get_bytes(frame);
    if (digest.size != sizeof chunk->digest)
        return false;
    memcpy(chunk->digest, digest.data, digest.size);
    chunk->pack = wire_get_u32(frame);
    chunk->packed_size = wire_get_u32(frame);
    chunk->packed_offset = wire_get_u64(frame);
    return !frame->bad && chunk->offset < manifest->size && chunk->pack < manifest->packs.count;
}

static bool read_fields(struct wire_frame *frame, struct manifest *manifest)
{
    struct buf *const parts[] = {&manifest->permits, &manifest->papers};

    manifest->title = mem_strdup(wire_get_text(frame));
    manifest->size = wire_get_u64(frame);
    for (size_t i = 0; i < COUNT(parts); i++) {
        const struct span bytes = wire_get_bytes(frame);

        buf_add(parts[i], bytes.data, bytes.size);
    }
    wire_get_strings(frame, &manifest->packs);
    if (manifest->packs.count > DEPOT_MAX_PACKS || manifest->size > LIMIT_MAX_DISK)
        return false;
    for (size_t i = 0; i < manifest->packs.count; i++)
        manifest->pack_sizes[i] = wire_get_u32(frame);
    /* Each takes more room in the frame than here. */
    manifest->chunks = mem_zeroed(frame->rest.size + sizeof(struct chunk));
    while (frame->rest.size)
        if (!read_chunk(frame, manifest, &manifest->chunks[manifest->count++]))
            return false;
    return !frame->bad;
}

int manifest_decode(struct span bytes, const char *key, const char *name, struct manifest *manifest,
                    struct err *e)
{
    uint8_t mac[SHA256_DIGEST_SIZE];
    struct wire_frame frame;
    bool is_whole = wire_next(bytes, COURIER_MAX_FRAME, &frame) > 0;

    *manifest = (struct manifest){0};
    if (is_whole && frame.type > MANIFEST_FORMAT && frame.type < MAX_LATER_FORMAT)
        return err_set(e, EPROTO,
                       "the store's object %s has format %u, and this sandboxd reads format %d; "
                       "install the release that wrote it",
                       name, frame.type, MANIFEST_FORMAT);
    if (is_whole && bytes.size == frame.size + sizeof mac) {
        key_mac(key, (struct span){bytes.data, frame.size}, mac);
        if (memeql_sec(mac, bytes.data + frame.size, sizeof mac) && read_fields(&frame, manifest))
            return 0;
    }
    return err_set(e, OBJECT_CORRUPT,
                   "the store's object %s is corrupt, or was not signed with this host's key",
                   name);
}

void manifest_free(struct manifest *manifest)
{
    free(manifest->title);
    buf_free(&manifest->permits);
    buf_free(&manifest->papers);
    strings_free(&manifest->packs);
    free(manifest->chunks);
    *manifest = (struct manifest){0};
}
