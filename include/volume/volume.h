/*
 * Volumes: disks that belong to a tenant, and that its sandboxes mount by name. One gets its disk
 * when it is first used. In a fleet, every host knows every volume, and one host has its disk.
 */
#pragma once

#include "snapshot/layer_pins.h"

#define VOLUME_DEFAULT_SIZE (10 * GiB)

struct volumes;
struct volume;

typedef void volume_done(void *owner, const struct volume *volume, const struct err *failure);

struct volume {
    char id[ID_LENGTH + 1];
    char *tenant, *name;
    uint64_t size, created_us;
    char disk[ID_LENGTH + 1]; /* the launcher's id for it, if it is on this host; or empty */
    char copy[ID_LENGTH + 1]; /* the layer that the store has of that disk; or empty */
    bool has_files;           /* in the store, so an empty disk must never stand in for it */

    /* The rest is the module's own. */
    struct volumes *volumes;
    bool is_ready, is_leaving;
    struct making making;
    char seed[ID_LENGTH + 1];
    struct db_wait saving;
    struct layer_pins_wait clearing;
    volume_done *done;
    void *owner;
    TAILQ_ENTRY(volume) link;
};

enum volume_access {
    VOLUME_IS_LOCAL, /* this host has no store, and sees to the disk itself */
    VOLUME_IS_HERE,
    VOLUME_IS_AWAITED, /* until volume_admit_users() or volume_refuse_users() */
};

/* What volumes need from the parts above. */
struct volume_hooks {
    /* It has come or gone, or so has its disk. */
    void (*changed)(const struct volume *volume);
    /* A sandbox is about to mount it. */
    enum volume_access (*acquire)(struct volume *volume);
    /* A sandbox on another host that mounts it, or NULL. */
    const char *(*user_elsewhere)(const struct volume *volume);
};

/* Call it before the loop runs, so that their disks are not cleared away. */
struct volumes *volumes_open(struct layer_pins *pins, const struct volume_hooks *hooks,
                             struct err *e);

/* By its name or id. ENOENT if the tenant has no such. */
struct volume *volumes_find(const struct volumes *volumes, const char *tenant, const char *volume,
                            struct err *e);
/* Those of all tenants, the oldest first. Begin with NULL. */
struct volume *volumes_next(const struct volumes *volumes, const struct volume *previous);
uint64_t volumes_bytes(const struct volumes *volumes, const char *tenant);
/* With those that are on their way in or out. */
size_t volumes_count(const struct volumes *volumes, const char *tenant);

int volume_create(struct volumes *volumes, const char *tenant, const char *name, uint64_t size,
                  bool is_unbound, volume_done *done, void *owner, struct err *e);
/* Fails while a sandbox in any state mounts it. */
int volume_check_unused(const struct volume *volume, struct err *e);
/* `done` may be NULL, and comes once its disk is gone. */
void volume_delete(struct volume *volume, volume_done *done, void *owner);
/* Those that no sandbox here mounts. */
void volumes_delete_all(struct volumes *volumes, const char *tenant);

/* A volume as it goes to other hosts, which then have it without its disk. */
cJSON *volume_export_row(const struct volume *volume);
int volumes_import_row(struct volumes *volumes, const cJSON *row, struct err *e);

/* users.c */
/* The next of this host's sandboxes that mount it. Begin with NULL. */
struct entry *volume_next_user(const struct volume *volume, const struct entry *previous);
/* Fails unless the tenant has all of the policy's, and each has a place of its own. */
int volumes_check(const struct volumes *volumes, const char *tenant, const struct policy *policy,
                  struct err *e);
/* Before a start: whether the sandbox's are all here. If not, it is reconsidered or stopped later.
 */
bool volumes_may_launch(struct volumes *volumes, const struct entry *entry);
/* These two are about the sandboxes that wait for it. */
void volume_admit_users(const struct volume *volume);
void volume_refuse_users(const struct volume *volume, const struct err *why);

/* disks.c */
bool volume_is_busy(const struct volume *volume);
/* An empty one, or with a `seed` a clone of that layer. A failure goes to its users. */
void volume_make_disk(struct volume *volume, const char *seed);
/* Each of these saves the change. The first holds the layer. */
void volume_set_copy(struct volume *volume, const char *layer);
void volume_note_files(struct volume *volume);
void volume_drop_disk(struct volume *volume);
/* Its disk is out of date, and has files that the store lacks, so it becomes another volume's. */
const struct volume *volume_set_aside(struct volume *volume);
/* Whether that layer is some volume's `copy`. */
bool volumes_keep_layer(const struct volumes *volumes, const char *layer);
