/* What fleet/api/ asks of the rest of the fleet. */
#pragma once

#include "crypto/keyring.h"
#include "fleet/fleet.h"

/* Another host. The pointers last until the loop runs again. */
struct peer {
    const char *id, *url;
};

enum location {
    WHERE_REFUSED = -1,
    WHERE_HERE,
    WHERE_THERE,
    WHERE_MOVING, /* ask again in a moment */
    WHERE_NOWHERE,
};

/* The id of the sandbox that registry_find() would give on its own host, or NULL. */
const char *fleet_find(const struct fleet *fleet, const char *tenant, const char *id_or_name);
const char *fleet_find_preview(const struct fleet *fleet, const char *hash);
/* Whether this host has it and is not handing it over, so that it can answer at once. */
bool fleet_owns(const struct fleet *fleet, const char *id);
/* One whose host is down is taken over. */
enum location fleet_locate(struct fleet *fleet, const char *id, enum salvage salvage,
                           struct peer *peer, struct err *e);
/* The host for a new sandbox; false for this one. Callers that give the same `name` get the same.
 */
bool fleet_place(const struct fleet *fleet, const char *tenant, const struct sandbox_needs *needs,
                 const char *name, struct peer *peer);

/*
 * The host to make or remove a tenant's image on; false for this one. `name` may be NULL. The work
 * stays together, since a build's cache is its host's.
 */
bool fleet_place_image(const struct fleet *fleet, const char *tenant, const char *name,
                       struct peer *peer);

/* Whether both that host and this one hold their leases. */
bool fleet_has_peer(struct fleet *fleet, const char *host);
/* The token that authenticates a request to that host, for the caller to free. */
char *fleet_vouch(const struct fleet *fleet, const char *host, const char *request);
bool fleet_is_vouched_for(const struct fleet *fleet, const char *token, const char *request);
/*
 * The secret of TLS connections to `host`, and its name; and, on that host, the secret with that
 * name. Only that host accepts it, so nothing is sent to another by mistake.
 */
struct keyring_key fleet_secret_for(const struct fleet *fleet, const char *host);
bool fleet_own_secret(const struct fleet *fleet, const char *name, struct secret *secret);
/* What other hosts reach this one at; NULL if it is alone. */
const char *fleet_own_url(const struct fleet *fleet);
/* The authorities that other hosts' certificates come from, or NULL for the system's. */
const char *fleet_roots(const struct fleet *fleet);

/* As GET /v1/store gives it. The other two begin work whose progress shows there. */
cJSON *fleet_describe_store(struct fleet *fleet);
void fleet_check_store(struct fleet *fleet);
void fleet_fetch_all(struct fleet *fleet);

/* These two are about the images that this host lacks, by their keys. */
cJSON *fleet_describe_others_images(const struct fleet *fleet);
int fleet_load_others_image(const struct fleet *fleet, const char *key, struct image *image,
                            struct err *e);

/* Each of these calls back once, later, unless it is abandoned. */
struct fleet_wait;

/* Waits until this host's copy has every change that any host has acknowledged. */
struct fleet_wait *fleet_catch_up(struct fleet *fleet, fleet_done *done, void *owner);
/* Waits until the directory has this host's changes. NULL if it has them already. */
struct fleet_wait *fleet_settle(struct fleet *fleet, fleet_done *done, void *owner);
void fleet_abandon(struct fleet_wait *wait);

/* Deletes the tenant's sandboxes and images on every host, and its objects in the store. */
void fleet_remove_tenant(struct fleet *fleet, const char *tenant, fleet_done *done, void *owner);
/* Calls back, now or later, once the directory has this host's images. */
void fleet_publish_images(struct fleet *fleet, fleet_done *done, void *owner);
/* For a tenant's image that no host which is up has. False if there is none, with no callback. */
bool fleet_remove_image(struct fleet *fleet, const char *tenant, const char *name, fleet_done *done,
                        void *owner);
/* Deletes root's images and the entry of a host that is down, by its id or URL. */
int fleet_forget_host(struct fleet *fleet, const char *host, fleet_done *done, void *owner,
                      struct err *e);

void fleet_note_secrets(struct fleet *fleet);
/* Adds the sandboxes that this host has only a record of. Each can then be loaded, with its state.
 */
void fleet_list_remote(const struct fleet *fleet, const char *tenant, struct listing *listing);
struct entry *fleet_load_remote(const struct fleet *fleet, const cJSON *record,
                                enum sandbox_state *state);
/* Adds those that only other hosts have to what image_describe_all() gave. */
void fleet_add_images(const struct fleet *fleet, const char *tenant, cJSON *list);
bool fleet_has_images_of(const struct fleet *fleet, const char *tenant);
/* Adds `stored` to a snapshot's. */
void fleet_describe_layers(const struct fleet *fleet, const struct image *image, cJSON *json);
/* Adds `host`, `stored`, and the sandboxes of other hosts. */
void fleet_describe_volume(const struct fleet *fleet, const struct volume *volume, cJSON *json);
cJSON *fleet_describe_hosts(struct fleet *fleet);
/* This host's stopped sandboxes that the store lacks. */
size_t fleet_count_unsaved(const struct fleet *fleet);
