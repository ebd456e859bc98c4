/*
 * The builder makes and removes a tenant's images for the control plane, which cannot. It is the
 * command itself, which the supervisor starts as root for one order. It takes no path, mount or
 * system call from the control plane, and changes none of root's images.
 */
#pragma once

#include "base/text.h"
#include "protocol/recipe.h"

#define BUILDER_MAX_ORDER (16 * MiB)

/* The control plane sends the supervisor a policy's name, with the first four of these. */
enum {
    BUILDER_FD_NEWS = 3, /* SOCK_SEQPACKET, with a frame of wire.h in each message */
    BUILDER_FD_INPUT,    /* a pipe, with builder_order_put() and then any archive */
    BUILDER_FD_OUTPUT,   /* a pipe, for what the command would print */
    BUILDER_FD_LIFELINE, /* a pipe, whose end kills it */
    BUILDER_FD_POLICY,   /* JSON, from the supervisor's own settings: `policy`, `sets_network` */
};

enum builder_verb {
    BUILDER_PULL = 1,
    BUILDER_IMPORT,
    BUILDER_DOCKERFILE,
    BUILDER_SCRIPT,
    BUILDER_REMOVE,
    BUILDER_PRUNE,
    BUILDER_REMOVE_ALL, /* and prune */
};

/* Start it as {0}. A text that is not given is NULL. */
struct builder_order {
    uint32_t verb;
    char *tenant, *name;
    bool is_roots; /* so a policy that says nothing of the network does not bound it */
    uint64_t layer_disk;

    char *reference, *auth, *identity, *authorities; /* of a pull */
    char *tag;                                       /* of an import */

    /* Of both kinds of build. */
    uint32_t millicores, pids;
    uint64_t memory, disk, timeout_ms;

    struct recipe recipe;
    struct strings arguments;
    struct strings secrets; /* an id, its value in base64, the next id, and so on */
    char *target;
    bool skips_cache;

    struct buf script;
    char *base, *directory;
    struct strings env;
};

void builder_order_put(struct buf *out, const struct builder_order *order);
void builder_order_get(struct wire_frame *frame, struct builder_order *order);
void builder_order_free(struct builder_order *order);

#define auto_builder_order __attribute__((cleanup(builder_order_free)))

enum builder_news {
    /* u32 enum layer_stage, u32 index, u32 count, text diff id, u64 bytes, u64 bytes in all */
    BUILDER_LAYER = 1,
    BUILDER_USED, /* since the last: u64 milliseconds of CPU time, u64 bytes sent out */
    /* A layer has been charged to the tenant. The answer is the same word, or else the next. */
    BUILDER_GREW,
    BUILDER_ENDED, /* u32 0 or an error's code, text, u64 bytes freed */
};
