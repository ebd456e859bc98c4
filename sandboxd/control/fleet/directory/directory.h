/*
 * The directory says which host owns what. It lies in etcd or, with no fleet, in the database and
 * the store. Each host has a full copy, which only the back end changes. A change fails if an entry
 * that it expects has changed, and is done once the copy shows it.
 */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "loop/loop.h"
#include "seal.h"

/* An entry's key is "FOLDER/NAME". docs/reference/fleet.md lists the folders. */
enum kind {
    KIND_SANDBOX,
    KIND_NAME,
    KIND_EVICTION,
    KIND_HANDOVER,
    KIND_NOTICE,
    KIND_HOST,
    KIND_MEMBER,
    KIND_LAYER,
    KIND_IMAGE,
    KIND_SNAPSHOT,
    KIND_KEY,
    KIND_SECRET,
    KIND_REMOVAL,
    KIND_ADMISSION,
    KIND_MARK,
    KIND_REWRITE,
    KIND_VOLUME,
    KIND_PLACEMENT,
    KIND_COUNT,
};

struct directory {
    /* Either value may be NULL. It may only look at the directory, and set timers. */
    void (*changed)(struct directory *directory, enum kind kind, const char *name, const cJSON *old,
                    const cJSON *next);
    /* The copy has been loaded, or directory_is_safe() has become true of more entries. */
    void (*progressed)(struct directory *directory);
    void *owner;
    struct keyring keys; /* to change it later, use directory_set_keys() */
    const struct backend *backend;
    bool is_loaded, is_reachable;
    struct err trouble; /* why it is not reachable, or was not last */

    /* The rest is the module's own, and the back ends'. */
    struct map entries[KIND_COUNT];
    struct map unreadable; /* by key: a struct err, with more behind it */
    uint64_t revision;     /* that the copy has reached */
    uint64_t safe_revision;
    TAILQ_HEAD(, flight) waiting, flying;
    struct timer sending;
};

/* NULL if there is none. It lasts until the loop runs again. */
const cJSON *directory_get(const struct directory *directory, enum kind kind, const char *name);
/* Whether that entry would outlast this host. */
bool directory_is_safe(const struct directory *directory, enum kind kind, const char *name);
/* Adds the names that start with `prefix`, in order. */
void directory_list(const struct directory *directory, enum kind kind, const char *prefix,
                    struct strings *names);
void directory_each(const struct directory *directory, enum kind kind,
                    void (*visit)(const char *name, const cJSON *value, void *context),
                    void *context);
/* The caller frees it. */
char *directory_key(enum kind kind, const char *name);

/* The key that new values are encrypted with. */
const struct keyring_key *directory_secret(const struct directory *directory);
/* It tries the entries that it could not read again. */
void directory_set_keys(struct directory *directory, const struct keyring *ring);
/* Whether that entry is encrypted with an older key than directory_secret(). */
bool directory_is_outdated(const struct directory *directory, enum kind kind, const char *name);
/* Adds the keys of those that are. */
void directory_list_outdated(const struct directory *directory, bool with_leased,
                             struct strings *keys);

/* Embed it, and start it as {0} but for the first two. */
struct change {
    struct directory *directory;
    /* After DIRECTORY_CONFLICT the copy is new enough to decide again. May be NULL. */
    void (*done)(struct change *change, const struct err *failure);
    bool awaits_safety; /* it also waits for directory_is_safe() of earlier changes */

    /* The rest is the module's own. */
    cJSON *steps;
    struct flight *flight; /* while it is under way */
    LIST_ENTRY(change) link;
};

/* Makes the change fail unless the entry is still as the copy has it, or still missing. */
void change_expect(struct change *change, enum kind kind, const char *name);
/* Both take the value over; NULL is empty. A leased entry ends with this host's lease. */
void change_put(struct change *change, enum kind kind, const char *name, cJSON *value);
void change_lease(struct change *change, enum kind kind, const char *name, cJSON *value);
/* Writes the entry again, encrypted with `secret`. Returns its size, or 0 if it is gone. */
size_t change_reseal(struct change *change, const char *key, const struct keyring_key *secret);
void change_delete(struct change *change, enum kind kind, const char *name);
/* A change with no steps just waits until the copy is up to date. */
void change_commit(struct change *change);
/* No callback follows, but the change may still be made. */
void change_abandon(struct change *change);
