/*
 * What a stored disk consists of. It is one frame of wire.h, whose type is the format, and then the
 * HMAC-SHA-256 of that frame under the installation's key.
 */
#pragma once

#include <nettle/sha2.h>

#include "depot_protocol.h"
#include "err.h"

#define MANIFEST_FORMAT 1

/* One that is all zeroes is not listed. The last is filled up with them. */
struct chunk {
    uint64_t offset; /* in the disk */
    uint8_t digest[SHA256_DIGEST_SIZE];
    uint32_t pack; /* an index */
    uint32_t packed_size;
    uint64_t packed_offset;
};

struct manifest {
    char *title; /* says which object it is, and of what, so that none can stand in for another */
    uint64_t size;
    struct buf permits, papers;
    struct strings packs;
    uint32_t pack_sizes[DEPOT_MAX_PACKS]; /* in chunks, whether or not they are still of use */
    struct chunk *chunks;
    size_t count;
};

#define auto_manifest __attribute__((cleanup(manifest_free)))

/* `kind` is "disk" or "layer". The caller frees it. */
char *manifest_title(const char *object, const char *kind, const char *id);
void manifest_encode(const struct manifest *manifest, const char *key, struct buf *out);
/* Reads nothing but the format before it has checked the signature. `name` is for the message. */
int manifest_decode(struct span bytes, const char *key, const char *name, struct manifest *manifest,
                    struct err *e);
void manifest_free(struct manifest *manifest);

void chunk_digest(struct span bytes, uint8_t digest[SHA256_DIGEST_SIZE]);
void key_mac(const char *key, struct span bytes, uint8_t mac[SHA256_DIGEST_SIZE]);
