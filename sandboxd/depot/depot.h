/*
 * The depot is root, and has the key that makes a stored disk fit to mount. So it talks to no
 * network and unpacks nothing: a courier and a packer do that, and each byte from them is checked
 * here before it is written.
 */
#pragma once

#include "base/io.h"
#include "manifest.h"

#define PAGE ((size_t)(4 * KiB))

/* One request, in its worker. */
struct worker {
    struct strings keys;        /* the lines of the key file */
    struct keyring packer_keys; /* in the same order */
    struct span courier_settings;
    int sandboxes, layers;
    const char *area;
    struct courier_link store; /* to its packer, once one is needed */
};

/* Each adds the fields of its answer to `reply`. */
typedef int depot_verb(struct worker *worker, struct wire_frame *request, struct buf *reply,
                       struct err *e);

depot_verb save_disk, save_layer, save_checkpoint, rewrite, fetch, fetch_rows, check, survey;

/* main.c */
#define refuse_request(part, e) \
    err_set(e, EBADMSG, "the depot refuses a request with a bad %s", part)

/* survey.c. This host's copy, for reading. A failure is in errno. */
int open_local(const struct worker *worker, const char *kind, const char *id);

/* courier.c */
/* As courier_send(). It starts a packer and a courier, unless the link has them. */
int store_send(const struct worker *worker, struct courier_link *link, struct buf *request,
               struct err *e);
/* The same on the worker's own link, and it waits for the answer. */
int store_ask(struct worker *worker, struct buf *request, struct wire_frame *answer, struct err *e);
/* The caller frees it. */
char *object_name(const struct worker *worker, const char *object, const char *suffix);
/* Reads a request's area and keeper. Fails if the store names another host as its keeper. */
int store_enter(struct worker *worker, struct wire_frame *request, struct err *e);
/* Only one that is signed, and has that title. */
int manifest_fetch(struct worker *worker, const char *object, const char *kind, const char *id,
                   struct manifest *manifest, struct err *e);
/* Signs it, and encrypts it with its key. */
int manifest_send(struct worker *worker, const char *object, const struct manifest *manifest,
                  struct err *e);

/* packs.c */
typedef int chunk_taker(void *context, const struct chunk *chunk, struct span bytes, struct err *e);

/* Whether the two are the same bytes of the same pack. */
bool chunks_share_place(const struct chunk *a, const struct chunk *b);
void manifest_sort_by_place(struct manifest *manifest);
/* Of a manifest in that order: downloads each chunk and checks it. `take` may be NULL. */
int packs_read(struct worker *worker, const struct manifest *manifest, chunk_taker *take,
               void *context, struct err *e);
/* An upload is the first, then that many chunks, and then the last, which gives their places. */
int pack_begin(const struct worker *worker, struct courier_link *link, const char *object,
               const char *key, size_t count, struct err *e);
int pack_add(struct courier_link *link, struct span bytes, struct err *e);
int pack_end(struct courier_link *link, struct chunk **chunks, size_t count, struct err *e);

static inline bool is_zeroes(struct span bytes)
{
    return !bytes.size || (!*bytes.data && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0);
}
