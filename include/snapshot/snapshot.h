/*
 * Snapshots: a sandbox's files at one moment, kept as a clone of its disk: a layer on top of its
 * others. What is begun here and does not fail at once ends with one callback, later, from the
 * loop.
 */
#pragma once

#include "tenant/tenant.h"

struct snapshots;
struct snapshot;

enum snapshot_kind {
    SNAPSHOT_MANUAL, /* the only kind that stays until it is removed */
    SNAPSHOT_CHECKPOINT,
    SNAPSHOT_BACKUP,    /* what a restore replaced */
    SNAPSHOT_FORK,      /* what forks began from */
    SNAPSHOT_TEMPORARY, /* it is deleted once the order's `done` has returned */
};

extern const char *const snapshot_kind_names[]; /* ends with NULL, before the last kind */

/* What is asked of a new snapshot. The texts are copied. */
struct snapshot_order {
    const char *tenant;
    const char *name; /* may be NULL */
    bool is_unbound;  /* root asks, so only the host's disk limits it */
    enum snapshot_kind kind;
    const char *call, *previous; /* as in the snapshot */
    const char *unless_layer;    /* if it would have this on top, it fails with SNAPSHOT_NEEDLESS */
    /* Either `snapshot` or `failure` is NULL. */
    void (*done)(void *owner, const struct snapshot *snapshot, const struct err *failure);
    void *owner;
};

struct snapshot {
    char id[ID_LENGTH + 1];
    char *tenant;
    char *name;          /* may be NULL */
    uint64_t created_us; /* since 1970; no two are the same */
    struct image image;  /* with the snapshot's own layers on top */
    enum snapshot_kind kind;
    char *call,
        *previous; /* of a checkpoint: the call and the checkpoint that it follows; or NULL */
    /* These three are NULL if it was imported. */
    char *sandbox;
    char *policy_name;
    struct policy *policy;
};

/*
 * Keeps files on this host, and has them fetched from the store first if they are missing. Embed
 * it, and start it as {0} but for the callback.
 */
struct need {
    void (*met)(struct need *need, const struct err *failure);

    /* The rest belongs to whoever fetches. */
    struct copy *copy;
    bool is_met;
    LIST_ENTRY(need) link;
};

/* What snapshots need from the parts above. */
struct snapshot_hooks {
    /* One has come or gone. `id` is NULL if no other host is to hear of it. */
    void (*changed)(const char *tenant, const char *id);
    /* For a sandbox's disk, or with no `entry` an image's layers. True if they are here already,
     * and then `met` is not called. */
    bool (*need)(struct need *need, const struct entry *entry, const char *tenant,
                 const struct image *image);
    void (*need_end)(struct need *need);
    /* Whether a sandbox that is not in the registry may be the one that it is kept for. */
    bool (*is_wanted_elsewhere)(const struct snapshot *snapshot);
    /* Its files are going back to a snapshot's. What this writes to the database is a part of that.
     */
    void (*restored)(const struct entry *entry);
};

/* Loads them, and clears away what was left half made. */
struct snapshots *snapshots_open(struct registry *registry, struct tenants *tenants,
                                 const struct snapshot_hooks *hooks, struct err *e);

/* By its id or name. ENOENT if the tenant has no such. */
const struct snapshot *snapshots_find(const struct snapshots *snapshots, const char *tenant,
                                      const char *snapshot, struct err *e);
/* Those of all tenants, the oldest first. Begin with NULL. */
const struct snapshot *snapshots_next(const struct snapshots *snapshots,
                                      const struct snapshot *previous);
/* Likewise, the newest first. */
const struct snapshot *snapshots_previous(const struct snapshots *snapshots,
                                          const struct snapshot *next);
/* When it is to be deleted, or 0. */
uint64_t snapshot_expires_ms(const struct snapshot *snapshot);
/* What its own layer counts against its tenant. */
uint64_t snapshot_added_bytes(const struct snapshot *snapshot);
/* The host's disk that its layers take, those that it shares with other snapshots included. */
uint64_t snapshot_bytes(const struct snapshot *snapshot);

/* What a new sandbox is built on. Fails as snapshots_find() does. */
int snapshots_image(const struct snapshots *snapshots, const char *tenant, const char *snapshot,
                    struct image *image, struct err *e);
/* The policy that it was taken under, less its `startup`. NULL if it is unknown or has none. */
const struct policy *snapshots_policy(const struct snapshots *snapshots, const char *tenant,
                                      const char *snapshot, const char **policy_name);

/* Of a sandbox in any state, which it leaves in that state. */
int snapshot_take(struct snapshots *snapshots, const struct entry *source,
                  const struct snapshot_order *order, struct err *e);
/* `done` comes once the layers that nothing else uses are gone. It may be NULL. */
void snapshot_delete(const struct snapshot *snapshot, void (*done)(void *owner), void *owner);

/* The host's disk that the tenant's snapshots take, with the layers that only forks still use. */
uint64_t snapshots_bytes(const struct snapshots *snapshots, const char *tenant);
/* Begins to delete all of a tenant's. The count, with those on their way, then falls to 0. */
void snapshots_delete_all(struct snapshots *snapshots, const char *tenant);
size_t snapshots_count(const struct snapshots *snapshots, const char *tenant);

/* A snapshot as it goes to other hosts, which then have it without its layers. */
cJSON *snapshot_export_row(const struct snapshot *snapshot);
int snapshots_import_row(struct snapshots *snapshots, const cJSON *row, struct err *e);
/* Whether that directory of the launcher's is deleted from here once nothing uses it. */
bool snapshots_have_layer_pin(const struct snapshots *snapshots, const char *id);
/* Whether a layer or a disk is being made from it. */
bool snapshots_are_reading(const struct snapshots *snapshots, const char *id);

struct layer_pins *snapshots_pins(struct snapshots *snapshots);
struct unfinished_layers snapshots_unfinished(const struct snapshots *snapshots);
/* A `tenant` of NULL stands for all. */
void snapshots_cancel_unfinished(struct snapshots *snapshots, const char *tenant,
                                 const struct err *why);

/* Exports, diffs and imports (see docs/reference/snapshots.md). Each is over after its last hook.
 */
struct export;
struct import;

struct export_hooks {
    /* False means: no more until export_resume(). */
    bool (*data)(void *owner, struct span bytes);
    void (*ended)(void *owner, const struct err *failure);
};

struct export *export_begin(const struct snapshot *snapshot, const struct export_hooks *hooks,
                            void *owner, struct err *e);

struct diff_order {
    const struct entry *entry;
    const struct snapshot *from; /* NULL for the image */
    const struct snapshot *to;   /* NULL for the sandbox's files as they are now */
    bool as_archive;             /* or else as the layer tool's `diff` writes them */
};

struct export *diff_begin(struct snapshots *snapshots, const struct diff_order *order,
                          const struct export_hooks *hooks, void *owner, struct err *e);
void export_resume(struct export *export);
void export_abandon(struct export *export);

/* `image` is this host's name for the archive's image; NULL if that is the same. */
struct import *import_begin(struct snapshots *snapshots, const struct snapshot_order *order,
                            const char *image, void (*has_room)(void *owner), struct err *e);
/* Always takes the bytes. False means: wait for `has_room` before writing more. */
bool import_write(struct import *import, struct span bytes);
void import_end(struct import *import);
void import_abandon(struct import *import);

/* `entry` and `backup` are NULL if they have been deleted meanwhile. */
typedef void replacement_done(void *owner, struct entry *entry, const struct snapshot *backup,
                              const struct err *failure);

/*
 * These stop the sandbox, give it a new disk, and start it again if it was awake. After a failure
 * it has its old disk. The first two keep its old files as a snapshot. A migration carries the
 * workspace, the working directory and the homes over to `image`.
 */
int migration_begin(struct snapshots *snapshots, struct entry *entry, const char *image,
                    bool is_unbound, replacement_done *done, void *owner, struct err *e);
int restore_begin(struct entry *entry, const struct snapshot *snapshot, bool is_unbound,
                  replacement_done *done, void *owner, struct err *e);
int growth_begin(struct snapshots *snapshots, struct entry *entry, uint64_t size, bool is_unbound,
                 replacement_done *done, void *owner, struct err *e);
/* Fails as growth_begin() would at once. */
int growth_check(struct snapshots *snapshots, const struct entry *entry, uint64_t size,
                 bool is_unbound, struct err *e);

/* Whether new work has to wait for a checkpoint. The sandbox is reconsidered once it need not. */
bool checkpoints_hold_back(const struct snapshots *snapshots, const struct sandbox *sandbox);
/* Calls back, perhaps at once, when the tenant's checkpoints that are due now have been taken. */
void checkpoints_await(struct snapshots *snapshots, const char *tenant, void (*done)(void *owner),
                       void *owner);
/* NULL if it has none. */
const struct snapshot *checkpoints_latest(const struct snapshots *snapshots, const char *sandbox);
/* The two between which a command or a tool call ran. */
int checkpoints_around(const struct snapshots *snapshots, const struct entry *entry,
                       const char *call, const struct snapshot **before,
                       const struct snapshot **after, struct err *e);
