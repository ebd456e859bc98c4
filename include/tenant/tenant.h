/* Tenants, as the daemon keeps them apart: their keys, their ceilings and what they have used. */
#pragma once

#include "core/registry.h"
#include "settings/settings.h"

#define USAGE_MAX_PAGE 10000
#define KEY_ID_LENGTH 12
#define KEY_TOKEN_LENGTH (KEY_ID_LENGTH + 64)

struct tenants;

/* What a tenant holds on the other hosts. */
struct remote_holdings {
    uint64_t sandboxes, live, millicores, memory, disk, month_cpu_ms;
    uint64_t free_slots; /* that no tenant holds there */
};

/* The layers of all tenants that are being written now, and what they are expected to take. */
struct unfinished_layers {
    size_t count;
    uint64_t bytes;
};

/* What tenants' accounts need from the parts above. snapshot.h describes the first four. */
struct tenant_hooks {
    uint64_t (*snapshot_bytes)(const char *tenant);
    size_t (*snapshot_count)(const char *tenant);
    struct unfinished_layers (*unfinished)(void);
    void (*cancel_unfinished)(const char *tenant, const struct err *why);
    /* Sandboxes that would give way to others count as live only `with_idle`. */
    struct remote_holdings (*held_elsewhere)(const char *tenant, bool with_idle);
    void (*keys_changed)(void);
    uint64_t (*layer_bytes)(const char *layer);
    /* The sum of its volumes' sizes, and their number. */
    uint64_t (*volume_bytes)(const char *tenant);
    size_t (*volume_count)(const char *tenant);
    void (*work_changed)(void);
};

/* No hook is called before the first tenants_reconfigure(), whose settings must outlive their use.
 */
struct tenants *tenants_open(struct registry *registry, const struct tenant_hooks *hooks,
                             struct err *e);
void tenants_reconfigure(struct tenants *tenants, const struct settings *settings);
/* "default" always is. */
bool tenants_is_listed(const struct tenants *tenants, const char *tenant);
/* For the registry, with every change to a sandbox or its use, before that is saved. */
void tenants_note_sandbox(struct tenants *tenants, const struct entry *entry);
/* When a layer of its snapshots is begun, finished or deleted, or a volume comes or goes. */
void tenants_note_snapshots(struct tenants *tenants, const char *tenant);

/* When what it holds on other hosts has changed. */
void tenants_note_elsewhere(struct tenants *tenants, const char *tenant);
/* This host's CPU time of the month, for other hosts to read with the second. */
cJSON *tenants_month_cpu(struct tenants *tenants);
uint64_t tenants_month_cpu_in(const cJSON *json, const char *tenant);

/* An array, by name, of the listed ones and those that still own something; or of `only` alone. */
cJSON *tenants_describe(struct tenants *tenants, const char *only);
/* Begins to delete a tenant's sandboxes, and says how many have yet to go. */
size_t tenants_delete_sandboxes(struct tenants *tenants, const char *tenant);

/*
 * These three answer through `wait`, once the change is safe from a power cut, with the keys
 * concerned as rows of {id, tenant, created_ms}. A `tenant` of NULL stands for all.
 */
/* The caller frees the key's text, of which there is no other copy. */
char *tenants_create_key(struct tenants *tenants, const char *tenant, struct db_wait *wait,
                         struct err *e);
void tenants_list_keys(struct tenants *tenants, const char *tenant, struct db_wait *wait);
/* An `id` of NULL stands for all of the tenant's. */
void tenants_remove_keys(struct tenants *tenants, const char *tenant, const char *id,
                         struct db_wait *wait);

/* Keys as they go to other hosts. The second gives NULL for an unknown one. */
void tenants_key_ids(const struct tenants *tenants, struct strings *ids);
cJSON *tenants_export_key(const struct tenants *tenants, const char *id);
void tenants_import_key(struct tenants *tenants, const cJSON *json, struct db_wait *wait);

/* For what a key has opened to others, which has to end with it. Embed it, and set the callback. */
struct key_watch {
    /* `id` is the key that was removed, or NULL if the tenant has been taken off the list. */
    void (*revoked)(struct key_watch *watch, const char *tenant, const char *id);
};

/* Only one watcher can be set. */
void tenants_watch_keys(struct tenants *tenants, struct key_watch *watch);

/* A request that came with a key. Embed it, and start it as {0} but for the callback. */
struct tenant_request {
    /* Its key has been removed. End the request, but not from inside this call. */
    void (*revoked)(struct tenant_request *request);

    /* The rest is the module's own. */
    struct account *account;
    const struct key *key;
    LIST_ENTRY(tenant_request) link;
};

/* NULL unless it is the key of a tenant that is listed. Keep no pointer to it. */
const struct key *tenants_find_key(const struct tenants *tenants, const char *text);
const char *key_tenant(const struct key *key);
const char *key_id(const struct key *key);
/*
 * A token, for the caller to free, that stands for the key in one `scope` while the key lasts.
 * Its `length` is KEY_TOKEN_LENGTH, or less where that does not fit.
 */
char *key_sign(const struct key *key, const char *scope, int length);
bool key_has_signed(const struct key *key, const char *token, const char *scope, int length);
/* As tenants_find_key(), but by an id or a token, which starts with one. It proves nothing. */
const struct key *tenants_name_key(const struct tenants *tenants, const char *text);
/* Fails with TENANT_FULL if there are too many, at once or in a second. */
int tenants_begin_request(struct tenants *tenants, const struct key *key,
                          struct tenant_request *request, struct err *e);
/* Does nothing to one that has not begun. */
void tenants_end_request(struct tenant_request *request);

/* Fails as if there were no such image, unless that tenant's keys may use it. */
int tenants_check_image(const struct tenants *tenants, const char *tenant,
                        const struct image *image, struct err *e);

/* These fail with TENANT_FULL or HOST_FULL, and name the limit. */
/* Before a stopped or paused sandbox wakes, and so before a new one gets its disk. */
int tenants_admit(struct tenants *tenants, const struct entry *entry, struct err *e);
/* Before any work on `count` new sandboxes like that. */
int tenants_check_room(const struct tenants *tenants, const struct entry_spec *spec, uint32_t count,
                       struct err *e);
/* Whether tenants_admit() depends on what the sandbox's tenant already has. */
bool tenants_has_ceilings(const struct tenants *tenants, const struct entry *entry);
/* Before a key gives a sandbox the CPU and the memory of `policy`. */
int tenants_admit_change(const struct tenants *tenants, const struct entry *entry,
                         const struct policy *policy, struct err *e);
/* Before that much is added to a tenant's snapshots. NULL asks about the host's disk alone. */
int tenants_admit_bytes(struct tenants *tenants, const char *tenant, uint64_t bytes, struct err *e);
/* The same, by the tenant's ceiling alone. */
int tenants_check_disk(const struct tenants *tenants, const char *tenant, uint64_t bytes,
                       struct err *e);
/* How many sessions with that policy fit in its ceilings, beside its other sandboxes. */
uint32_t tenants_session_room(const struct tenants *tenants, const char *tenant,
                              const struct policy *policy);

/* An image in the making. Embed it, and start it as {0} but for the first part. */
struct tenant_work {
    const char *tenant, *image;
    bool is_unbound;
    /* Of a build, which counts as one live sandbox; otherwise 0. */
    uint32_t millicores;
    uint64_t memory, disk;
    /* A limit has been reached. End the work, but not from inside this call. */
    void (*cancel)(struct tenant_work *work, const struct err *why);

    /* The rest is the module's own. */
    struct account *account;
    LIST_ENTRY(tenant_work) link;
    char id[ID_LENGTH + 1];
    uint64_t created_us, started_ms, saved_at, cpu_ms, egress_bytes;
};

/* Fails as tenants_admit() does. `room` gets what is left of its disk ceiling, or UINT64_MAX. */
int tenants_begin_work(struct tenants *tenants, struct tenant_work *work, uint64_t *room,
                       struct err *e);
void tenants_note_use(struct tenant_work *work, uint64_t cpu_ms, uint64_t egress_bytes);
/* After each layer that it adds. */
int tenants_check_work(struct tenant_work *work, struct err *e);
/* Does nothing to one that has not begun. */
void tenants_end_work(struct tenant_work *work);
/* What images and builds hold on this host, for other hosts to add up with the second. */
cJSON *tenants_describe_images(struct tenants *tenants);
void tenants_add_images_in(const cJSON *json, const char *tenant, bool is_up,
                           struct remote_holdings *held);

struct usage_query {
    const char *tenant; /* NULL for all */
    bool is_unbound;    /* root asks, so there is no limit on how often */
    uint64_t since_ms, until_ms;
    uint64_t after, limit; /* a page of sandboxes, by `created_us` */
};

/*
 * Brings the records up to date, and moves `until_ms` back to where they end. Each row has
 * {tenant, cpu_ms, running_ms, memory_mib_ms, disk_mib_ms, egress_bytes}. On the first page, those
 * of tenants come first, and add {snapshot_mib_ms, volume_mib_ms, image_mib_ms}; those of sandboxes
 * add {sandbox, name, created_us}. Fails with TENANT_FULL if the tenant asks too often. The query
 * and `wait` must last until the answer.
 */
int tenants_read_usage(struct tenants *tenants, struct usage_query *query, struct db_wait *wait,
                       struct err *e);
