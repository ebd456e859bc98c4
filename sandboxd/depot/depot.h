/*
 * The depot is root, and has the key that makes a stored disk fit to mount. So it talks to no
 * network: a courier does that, and each byte from one is checked here before it is written.
 */
#pragma once

#include "io.h"
#include "manifest.h"

#define PAGE ((size_t)(4 * KiB))

/* One request, in its worker. */
struct worker {
    const char *key;
    struct span courier_settings;
    int sandboxes, layers;
    const char *area;
    int courier; /* -1 until one is needed */
    struct buf heard;
};

/* Each adds the fields of its answer to `reply`. */
typedef int depot_verb(struct worker *worker, struct wire_frame *request, struct buf *reply,
                       struct err *e);

depot_verb save_disk, save_layer, fetch, survey;

/* main.c */
int refuse_request(const char *part, struct err *e);

/* courier.c. After a failure, the next request starts another. */
/* Ends the frame that `request` holds, and sends it. */
int courier_send(struct worker *worker, struct buf *request, struct err *e);
/* The next frame, which must have that type. It lasts until the next call. */
int courier_hear(struct worker *worker, enum courier_frame type, struct wire_frame *frame,
                 struct err *e);
/* The caller frees it. */
char *object_name(const struct worker *worker, const char *object, const char *suffix);
/* Only one that is signed, and has that title. */
int manifest_fetch(struct worker *worker, const char *object, const char *kind, const char *id,
                   struct manifest *manifest, struct err *e);

static inline bool is_zeroes(struct span bytes)
{
    return !bytes.size || (!*bytes.data && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0);
}
