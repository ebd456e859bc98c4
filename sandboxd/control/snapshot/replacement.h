/*
 * Giving a sandbox another disk. It is stopped, its files become a snapshot, a new disk is made,
 * and one write to the database swaps the two. Both disks are layer pins meanwhile, so the one that
 * the sandbox does not end up with is deleted, even after a crash.
 */
#pragma once

#include "catalog.h"

/* What differs between the sandbox before and after. */
struct disk_and_image {
    char record[ID_LENGTH + 1], base[ID_LENGTH + 1];
    struct image image;
    char *policy_image, *policy_snapshot;
    uint64_t disk_size, disk_bytes;
};

struct replacement;

struct replacement_kind {
    const char *action; /* completes "cannot ..." */
    const char *why;    /* completes "the sandbox was stopped ..." */
    const char *event;
    enum snapshot_kind backup;
    const char *backup_prefix; /* of its name; NULL for none */
    /* Starts `making`, or fails. If this is NULL, the caller has started it beside the stop. */
    int (*make_disk)(struct replacement *replacement, const struct snapshot *backup, struct err *e);
    /* Each of these may be NULL. What the first writes to the database is a part of the swap. */
    void (*swapping)(struct replacement *replacement);
    void (*ended)(struct replacement *replacement);
};

struct replacement {
    const struct replacement_kind *kind;
    struct snapshots *snapshots;
    struct entry *entry; /* NULL once it has been deleted */
    char sandbox[ID_LENGTH + 1];
    char *tenant;
    struct disk_and_image other; /* the new one until the swap, and then the old */
    char origin[ID_LENGTH + 1];  /* the snapshot that is restored, if any */
    struct making making;

    /* The rest is the module's own. */
    struct image held;
    bool is_unbound, was_awake, awaits_stop, awaits_backup, awaits_disk;
    struct err failure;
    struct registry_watch watch;
    struct timer beginning;
    char backup[ID_LENGTH + 1]; /* empty until it has been taken */
    struct db_wait saving;
    struct sandbox_user waker;
    replacement_done *done;
    void *owner;
};

int replacement_check(const struct snapshots *snapshots, const struct sandbox *sandbox,
                      struct err *e);
/* Takes the image over. The rest of `other` starts out as the sandbox has it. */
struct replacement *replacement_begin(const struct replacement_kind *kind,
                                      struct snapshots *snapshots, struct entry *entry,
                                      struct image *image, bool is_unbound, replacement_done *done,
                                      void *owner);
