/* The table of the daemon's sandboxes: their names, their rows in the database, and their slots. */
#pragma once

#include "base/map.h"
#include "core/activity.h"
#include "core/db.h"
#include "sandbox/sandbox.h"

struct registry;

struct entry {
    struct registry *registry;
    struct sandbox *sandbox;
    char *tenant;
    char *name; /* may be NULL; the sandbox of a session has that as its name and its `session` */
    char *policy_name;
    cJSON *labels;
    struct strings command; /* to run in the background whenever it starts; may be empty */
    uint64_t created_us;    /* since 1970; no two are the same */
    bool is_unbound; /* root made it, so its tenant's ceilings count it but do not hold it back */
    bool claimed;    /* a session is being served from it, so it is the last to lose its slot */
    bool session_deleted; /* so there is nobody to tell of its end */
    bool has_moved;       /* it is being deleted here only because another host has it now */

    /* The rest is the registry's own. */
    enum sandbox_state reported, saved;
    bool saved_disk, was_asleep, was_computing;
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
    /* Optional. A change keeps failing and will be tried again, or a deletion was called off. */
    void (*hindered)(struct registry_watch *watch, struct entry *entry, const struct err *why);
    /* Optional. A sandbox has become idle or fallen asleep, so its slot could be freed. */
    void (*room_changed)(struct registry_watch *watch);
    TAILQ_ENTRY(registry_watch) link;
};

struct entry_spec;

/* What the registry asks of the parts above it. */
struct registry_hooks {
    /* These three are as in `struct sandbox_host`. */
    int (*admit)(const struct entry *entry, struct err *e);
    bool (*may_launch)(struct entry *entry);
    bool (*may_serve)(const struct entry *entry);
    /* As registry_check_room(), for limits other than the host's slots. */
    int (*check_room)(const struct entry_spec *spec, uint32_t count, struct err *e);
    /* A new sandbox has been admitted, and may be exchanged for a warm one. */
    void (*offer)(struct sandbox *sandbox);
    /* Its state or its use has changed, and is about to be saved. */
    void (*changed)(struct entry *entry);
    /* Something else about it has changed, such as its labels or its previews. */
    void (*edited)(struct entry *entry);
    /* Adds to the JSON that callers get about it. */
    void (*describe)(const struct entry *entry, cJSON *json);
    /* As image_load(). The first may also find an image whose layers have yet to be fetched. */
    int (*load_image)(const char *tenant, const char *name, struct image *image, struct err *e);
    int (*load_snapshot)(const char *tenant, const char *name, struct image *image, struct err *e);
    /* Fails unless the tenant has the policy's volumes. The second is as in `struct sandbox_host`.
     */
    int (*check_volumes)(const char *tenant, const struct policy *policy, struct err *e);
    const char *(*find_volume)(const struct sandbox *sandbox, const char *name);
};

TAILQ_HEAD(entry_list, entry);

struct registry {
    struct sandbox_host host;
    struct db *db;
    int images;
    struct entry_list entries; /* the oldest first */
    struct activity *activity;
    const struct registry_hooks *hooks;
    uint32_t slot_count, slots_held;
    bool draining; /* it takes no new sandboxes but those of sessions */
    struct map by_id;

    /* The rest is the registry's own. */
    struct map by_name, by_session;
    uint64_t last_created_us;
    TAILQ_HEAD(, registry_watch) watches;
    struct entry_list holding, waiting;
};

/* Loads the sandboxes of the last daemon, and finds those that still run. */
int registry_open(struct registry *registry, const struct registry_hooks *hooks, struct db *db,
                  int launcher, int images, struct err *e);
/*
 * Sets how many may run at once. To start one more, an idle one is stopped early. If there is none
 * to stop, a session's sandbox waits, and any other is refused.
 */
void registry_set_slots(struct registry *registry, uint32_t count);

/* Whether it may be stopped for its slot: it is idle, and either a session's or asleep. */
bool slot_can_give_way(const struct sandbox *sandbox);
/* Stops one of those, of any tenant's if that is NULL. False if there is none. */
bool slots_stop_one_idle(struct registry *registry, const char *tenant);

/* How many more could start now. */
uint32_t registry_room(const struct registry *registry);
/* How many slots are kept by sandboxes from which no session is being served. */
uint32_t registry_slots_outside_sessions(const struct registry *registry);

/* A sandbox that is being deleted no longer has its name. */
struct entry *registry_find_session(const struct registry *registry, const char *session);
/* With no tenant, it goes by ids and sessions alone, and finds any tenant's. */
struct entry *registry_find(const struct registry *registry, const char *tenant,
                            const char *id_or_name);

/* All of it is copied. */
struct entry_spec {
    const char *tenant;
    const char *name; /* may be NULL */
    bool is_session, is_unbound;
    bool will_share;             /* see sandbox_set_shares(); no warm sandbox has any */
    const char *caller, *parent; /* who asks, for the audit log, and a fork's source; or NULL */
    const char *policy_name;
    const struct policy *policy;
    const cJSON *labels;           /* may be NULL */
    const struct strings *command; /* likewise */
    bool runs_image;               /* the image's own command becomes its entry */
};

/* The snapshot or the image that the policy names now. */
int registry_find_image(const struct registry *registry, const char *tenant,
                        const struct policy *policy, struct image *image, struct err *e);
/* Fails unless `count` new sandboxes like that could all start now. */
int registry_check_room(const struct registry *registry, const struct entry_spec *spec,
                        uint32_t count, struct err *e);
/* A stopped sandbox on the policy's image. */
struct entry *registry_create(struct registry *registry, const struct entry_spec *spec,
                              struct err *e);
/* Takes over a stopped one that comes from another host. */
void registry_adopt(struct registry *registry, struct entry *entry);
/* Saves all of it as it is now, safe from a power cut. `wait` may be NULL. */
void registry_save(struct entry *entry, struct db_wait *wait);

/* Records an event about it, with its id, its tenant and its session. */
void registry_record(const struct entry *entry, struct activity_event event);

void registry_watch(struct registry *registry, struct registry_watch *watch);
/* A watch may remove itself from inside its callback. */
void registry_unwatch(struct registry *registry, struct registry_watch *watch);
