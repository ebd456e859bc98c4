/* Tenants, as the daemon keeps them apart: their keys, their ceilings and what they have used. */
#pragma once

#include "registry.h"
#include "settings.h"

struct tenants;

/* The settings must outlive their use here. It sets the registry's `tenants`. */
struct tenants *tenants_open(struct registry *registry, const struct settings *settings,
                             struct err *e);
void tenants_reconfigure(struct tenants *tenants, const struct settings *settings);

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

/* The listed tenant whose key this is, or NULL. */
const char *tenants_find_key(const struct tenants *tenants, const char *key);
/* Around each request with a key. The first fails with TENANT_FULL if there are too many. */
int tenants_begin_request(struct tenants *tenants, const char *tenant, struct err *e);
void tenants_end_request(struct tenants *tenants, const char *tenant);

/* These fail with TENANT_FULL or HOST_FULL, and name the limit. */
/* Before a stopped or paused sandbox wakes, and so before a new one gets its disk. */
int tenants_admit(struct tenants *tenants, const struct entry *entry, struct err *e);
/* Before that much is added to a tenant's snapshots. NULL asks about the host's disk alone. */
int tenants_admit_bytes(struct tenants *tenants, const char *tenant, uint64_t bytes, struct err *e);
