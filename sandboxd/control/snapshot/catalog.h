/* The list of snapshots, for the code that makes them. */
#pragma once

#include "snapshot/layer_pins.h"
#include "snapshot/snapshot.h"

struct catalog_item;

struct snapshots {
    struct registry *registry;
    struct layer_pins pins;
    struct map transfers;    /* see transfers.h */
    struct map replacements; /* by the sandbox's id */

    /* retention.c */
    struct registry_watch retention;
    struct timer retaining;

    /* checkpoints.c */
    struct map checkpointers; /* by the sandbox's id */
    LIST_HEAD(, checkpointer) checkpointer_list;
    LIST_HEAD(, checkpoints_wait) checkpoint_waits;
    uint64_t last_ticket;
    struct registry_watch checkpointing;
    struct activity_listener listener;

    /* The rest is the catalog's own. */
    TAILQ_HEAD(catalog_items, catalog_item) items;
    struct map by_key;
    uint64_t last_created_us;
    bool has_had_namesakes;
};

/*
 * A snapshot that has its name, and that nobody can find yet. Fill it in, and hand it to one of the
 * next two, which call the order's `done`.
 */
struct snapshot *catalog_reserve(struct snapshots *snapshots, const struct snapshot_order *order,
                                 struct err *e);
void catalog_publish(struct snapshot *snapshot);
void catalog_give_up(struct snapshot *snapshot, const struct err *why);

/* For the audit log. */
void catalog_record(const struct snapshot *snapshot, const char *kind);

struct snapshots *catalog_of(const struct snapshot *snapshot);
/* These two hold the layers. The first copies the image, less any seed. */
void catalog_set_image(struct snapshot *snapshot, const struct image *image);
void catalog_add_layer(struct snapshot *snapshot, const char *layer);

/* retention.c */
void retention_open(struct snapshots *snapshots);
/* Deletes it, if its kind goes by itself and its time has come. The second only looks later. */
void retention_consider(const struct snapshot *snapshot);
void retention_watch(struct snapshots *snapshots);
/* Deletes all but the newest `keep` of a sandbox's snapshots of one kind. */
void retention_trim(struct snapshots *snapshots, const char *sandbox, enum snapshot_kind kind,
                    size_t keep);

/* checkpoints.c */
void checkpoints_open(struct snapshots *snapshots);
