/* The daemon's sandboxes: their names, their rows in the database, and the slots that they run in.
 */
#pragma once

#include "activity.h"
#include "db.h"
#include "map.h"
#include "sandbox.h"

struct registry;

struct entry {
    struct registry *registry;
    struct sandbox *sandbox;
    char *name;
    char *policy_name;
    uint64_t created_ms;
    bool claimed; /* a session is being served from it, so it is the last to lose its slot */
    bool session_deleted; /* so there is nobody to tell of its end */

    /* The rest is the registry's own. */
    enum sandbox_state reported, saved;
    struct db_wait saving;
    enum {
        SLOT_NONE,
        SLOT_AWAITED,
        SLOT_HELD
    } slot;
    TAILQ_ENTRY(entry) link, slot_link;
};

/* Hears of every change of state, before it is saved. An entry is freed after SANDBOX_DELETED. */
struct registry_watch {
    void (*changed)(struct registry_watch *watch, struct entry *entry);
    TAILQ_ENTRY(registry_watch) link;
};

TAILQ_HEAD(entry_list, entry);

struct registry {
    struct sandbox_host host;
    struct db *db;
    int images;
    struct entry_list entries; /* the oldest first */
    struct activity *activity;

    /* The rest is the registry's own. */
    struct map by_id, by_name;
    TAILQ_HEAD(, registry_watch) watches;
    uint32_t slot_count, slots_held;
    struct entry_list holding, waiting;
};

/* Loads the sandboxes of the last daemon, and finds those that still run. */
int registry_open(struct registry *registry, struct db *db, int launcher, int images,
                  struct err *e);
/* How many may run at once. When one more has to, an idle one is stopped early. */
void registry_set_slots(struct registry *registry, uint32_t count);

/* A sandbox that is being deleted no longer has its name. */
struct entry *registry_find_name(const struct registry *registry, const char *name);
struct entry *registry_find(const struct registry *registry, const char *id_or_name);
/* A stopped sandbox, on the image that the policy names now. The name must be free. */
struct entry *registry_create(struct registry *registry, const char *name, const char *policy_name,
                              const struct policy *policy, struct err *e);

void registry_watch(struct registry *registry, struct registry_watch *watch);
/* A watch may remove itself from inside its callback. */
void registry_unwatch(struct registry *registry, struct registry_watch *watch);
