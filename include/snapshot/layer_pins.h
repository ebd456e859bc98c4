/*
 * A layer pin is a directory of the launcher's that keeps a snapshot's layers, or a disk that is
 * not a sandbox's first. It is saved in the database before the launcher makes it, and deleted once
 * no sandbox uses it and nothing holds it. That frees space, undoes failures and clears up after a
 * crash.
 */
#pragma once

#include "snapshot/snapshot.h"

struct layer_pin;

/* Embed it, and start it as {0} but for the callback. */
struct layer_pins_wait {
    void (*done)(struct layer_pins_wait *wait);
    LIST_ENTRY(layer_pins_wait) link;
};

struct layer_pins {
    struct registry *registry;
    struct tenants *tenants;
    const struct snapshot_hooks *hooks;
    struct map by_id;
    LIST_HEAD(, layer_pin) all;
    LIST_HEAD(, layer_pins_wait) waits;
    size_t deleting;
    bool is_due; /* for a sweep, at once */
    struct timer sweeping;
    struct registry_watch watch;
};

/* Set the first three members. Whatever is to stay has to be held before the loop runs. */
int layer_pins_open(struct layer_pins *pins, struct err *e);
/* These two pass over an id that is no layer pin's, such as that of an image's layer. */
void layer_pins_hold(struct layer_pins *pins, const char *id);
void layer_pins_release(struct layer_pins *pins, const char *id);
/* The same, for each layer that a snapshot has put on the image. */
void layer_pins_hold_image(struct layer_pins *pins, const struct image *image);
void layer_pins_release_image(struct layer_pins *pins, const struct image *image);
/* Makes a sandbox's disk a held layer pin, so that it is deleted if the sandbox gets another. */
void layer_pins_adopt(struct layer_pins *pins, const struct entry *entry);
/* Records the pin of a layer that another host has made. */
void layer_pins_learn(struct layer_pins *pins, const char *id, const char *tenant, uint64_t bytes,
                      const char *base, uint64_t added);
/* Calls back once those that are unused by now have been deleted, or have failed to be. */
void layer_pins_await(struct layer_pins *pins, struct layer_pins_wait *wait);

/* Whether a layer that is being made reads from this pin. */
bool layer_pin_is_a_source(const struct layer_pins *pins, const char *id);
uint64_t layer_pin_bytes(const struct layer_pins *pins, const char *id);
size_t layer_pins_leaving(const struct layer_pins *pins, const char *tenant);
struct unfinished_layers layer_pins_unfinished(const struct layer_pins *pins);
/* Fails the tenant's (NULL: anyone's) makings that fill the disk, or optionally all of them. */
void layer_pins_cancel(struct layer_pins *pins, const char *tenant, bool readers_too,
                       const struct err *why);

/* lineage.c. Whether it is known, and not on its way out. */
bool layer_pin_is_kept(const struct layer_pins *pins, const char *id);
/* A layer with which it shares most of its blocks, or "". */
const char *layer_pin_base(const struct layer_pins *pins, const char *id);
/* What it counts against its tenant, and what all of the tenant's do. */
uint64_t layer_pin_charge(const struct layer_pins *pins, const char *id);
uint64_t layer_pins_bytes(const struct layer_pins *pins, const char *tenant);

#define MAKING_NEEDS 3

struct making_need {
    struct need need;
    struct making *making;
};

/* The making of one layer pin. Embed it, and start it as {0} but for the callback. */
struct making {
    /* PROGRAM_FAILED is the layer tool's own complaint. */
    void (*done)(struct making *making, const struct err *failure);
    char id[ID_LENGTH + 1]; /* held until making_end(), as are those that the request names */
    /* Once it is done: `id`, or the request's `base` if a copy would be the same; and its size. */
    const char *layer;
    uint64_t bytes;

    /* The rest is the module's own. */
    struct layer_pin *pin;
    char source[ID_LENGTH + 1], seed[ID_LENGTH + 1], base[ID_LENGTH + 1];
    struct launcher_request *request; /* until the layer pin's row is saved */
    uint64_t most;                    /* that the layer tool could make it take */
    bool is_free, takes_no_room;
    int input, output, report;
    struct db_wait saving;
    struct making_need needs[MAKING_NEEDS];
    unsigned awaited_needs;
    struct launch launch;
    struct timer failing;
    struct err failure;
};

struct making_order {
    const char *tenant;
    uint64_t bytes;                   /* what to count against the tenant meanwhile */
    bool is_free;                     /* nor afterwards: it is counted in another way */
    struct launcher_request *request; /* taken over; it gets its id here */
    /* What the request reads, if that may be only in the store. */
    const struct entry *sandbox;
    const struct image *layers[MAKING_NEEDS - 1];
    const int *input, *output; /* for the layer tool, and taken over; may be NULL */
};

/* Whether the sandbox has a disk to copy, and a request to copy a disk. `base` may be "". */
int making_check_source(const struct sandbox *sandbox, struct err *e);
struct launcher_request *making_copy(const struct layer_pins *pins, const char *disk_id,
                                     const char *base);
/* A request to run the layer tool on the image, less a snapshot's layers. `source` may be NULL. */
struct launcher_request *making_tool(const char *word, const struct image *image,
                                     const char *source, uint64_t disk);
/* The largest disk for a new layer that there is room for, or 0. `tenant` may be NULL. */
uint64_t making_room(const struct layer_pins *pins, const char *tenant, struct err *e);

void making_start(struct making *making, struct layer_pins *pins, const struct making_order *order);
/* Counts that much more against the tenant. */
void making_grow(struct making *making, uint64_t bytes);
/* Gives up one that is not done, which then ends with that failure. */
void making_fail(struct making *making, const struct err *why);
/* Calls back no more. Safe on one that was never started. */
void making_end(struct making *making);
