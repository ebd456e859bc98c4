/* One memory store, which "store" means in this folder: its files, and their baselines. */
#pragma once

#include "../client/api.h"
#include "base/map.h"
#include "core/db.h"
#include "memory_rules.h"
#include "sandbox/sandbox.h"

/* Each kind of sync includes those before it. */
enum sync_kind {
    SYNC_NONE,
    SYNC_UPLOAD, /* leaves the folder as it is */
    SYNC_SAVE,   /* after a call: uploads what is new, and turns into a full one on any surprise */
    SYNC_FULL,
    SYNC_FINAL, /* a file that has just gone missing is deleted too */
};

enum setback {
    SETBACK_TEMPORARY, /* the API gave no answer */
    SETBACK_REJECTED,  /* the next full sync tries again */
    SETBACK_REFUSED,   /* only other content is worth a try */
};

struct memory_file {
    char *path; /* relative to the folder */
    char *id;   /* of its memory, or NULL */
    struct versions is;
    struct checksum sent;   /* an upload that may have been stored, though no reply said so */
    uint64_t missing_since; /* by loop_now(), or 0 */

    char *why; /* the folder's content is not saved, or was replaced; NULL until that is known */
    enum setback setback;
    bool was_replaced; /* unsaved content made way for the store's */
    bool is_told;      /* the agent has heard `why` */
    bool must_save;    /* a write waits: if the store will not have it, it is undone */
    bool was_seen;     /* by the scan that is being read */
};

/* What the stores of a session share. */
struct store_context {
    struct api_scope *scope;
    struct db *db;
    char sandbox[ID_LENGTH + 1], disk[ID_LENGTH + 1];
    struct sandbox_user user; /* inside while any of them syncs */
    /* A store's sync is over. Never runs from inside sync_start(). */
    void (*synced)(struct store_context *context);
};

struct memory_store {
    struct store_context *context;
    char *id;
    char *path;      /* of its folder in the sandbox */
    char *host_path; /* of a read-only one, once there is a sandbox */
    bool is_read_only;
    struct map files;

    /* What the next sync is to do. */
    enum sync_kind wanted;
    bool wants_restore; /* what is missing now was lost by a cancelled call, and not deleted */
    bool guards_marker; /* a write may have changed it */

    struct sync *sync;     /* NULL between syncs */
    uint64_t full_sync_at; /* by loop_now() */
    size_t listed;         /* the memories in the last whole listing */
    bool is_loaded, is_mounted;
    bool is_outdated; /* the sandbox has been restored, and the folder not scanned since */
    bool was_scanned, marker_was_restored; /* by the last sync */
    char *problem;                         /* why the folder cannot sync, or NULL */
    bool problem_is_told;
    char *mount_failure; /* for the next call to report */
};

/* Adds it if it is unknown. */
struct memory_file *store_file(struct memory_store *store, const char *path);
/* An array that ends with NULL, in the order of the paths. The caller frees the array. */
struct memory_file **store_files(const struct memory_store *store);
size_t memory_store_count_baselines(const struct memory_store *store);
/* Drops the files of which there is nothing left to know, and the marks of earlier writes. */
void store_tidy(struct memory_store *store);
/* Back to knowing nothing, as for a new sandbox. It must not be syncing. */
void memory_store_reset(struct memory_store *store);
void memory_store_set_problem(struct memory_store *store, const char *problem);
/* A warning in the log. */
void memory_store_warn(const struct memory_store *store, const char *message, const char *error);

void memory_store_load_baselines(struct memory_store *store, struct db_wait *wait);
void memory_store_take_baselines(struct memory_store *store, const cJSON *rows);
void memory_store_erase_baselines(struct memory_store *store, struct db_wait *wait);
/* Makes the folder its own baseline, so that the store wins wherever they differ. */
void memory_store_adopt_folder(struct memory_store *store);
/* Saves the file's id, its baseline and what was sent. `wait` may be NULL. */
void store_save_file(struct memory_store *store, const struct memory_file *file,
                     struct db_wait *wait);
/* `digest` becomes the file's baseline, and no upload is in doubt any longer. */
void memory_store_agree(struct memory_store *store, struct memory_file *file,
                        struct checksum digest);

/* The file in the folder now has this content. */
void file_set_local(struct memory_file *file, struct checksum digest);
/* `why` is NULL when there is no longer a setback. */
void file_set_back(struct memory_file *file, enum setback setback, const char *why);
bool file_is_unsaved(const struct memory_file *file);
