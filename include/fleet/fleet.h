/*
 * This host among others, or alone with a store. docs/reference/fleet.md describes it. With no
 * store there is no `struct fleet`, and nothing here is called.
 */
#pragma once

#include "api/routes.h"

extern const struct route fleet_routes[];
extern const struct fleet_hooks fleet_api_hooks;

/* Takes the settings' `fleet` over. It joins once the loop runs; build the other parts by then. */
struct fleet *fleet_open(const struct services *services, int depot, struct err *e);
void fleet_reconfigure(struct fleet *fleet, const struct settings *settings);
/* Fails unless it holds a lease, and so the right to serve what it owns. */
int fleet_check(struct fleet *fleet, struct err *e);
bool fleet_is_joining(const struct fleet *fleet);

/* The rest is for hooks.c. The headers that declare those hooks describe them. */
int fleet_admit(struct fleet *fleet, const struct entry *entry, struct err *e);
bool fleet_may_launch(struct fleet *fleet, struct entry *entry);
bool fleet_may_serve(const struct fleet *fleet, const struct entry *entry);
void fleet_note_sandbox(struct fleet *fleet, struct entry *entry);

/* Something that all hosts share has changed here. */
void fleet_note_snapshot(struct fleet *fleet, const char *tenant, const char *id);
void fleet_note_volume(struct fleet *fleet, const struct volume *volume);
void fleet_note_keys(struct fleet *fleet);

/* When a tenant's image, or the making of one, has come or gone. */
void fleet_note_images(struct fleet *fleet);
/* As image_load(), but it takes the fleet's newest of a tenant's, or of one that this host lacks.
 */
int fleet_load_image(const struct fleet *fleet, const char *tenant, const char *name,
                     struct image *image, struct err *e);
/* Whether they are known to be on this host. */
bool fleet_has_layers(const struct fleet *fleet, const char *tenant, const struct image *image);

/* True if the files are on this host already. Otherwise it fetches them, and calls `met`. */
bool fleet_need_disk(struct fleet *fleet, struct need *need, const struct entry *entry);
/* It also makes the top layer's pin, unless the layers are those of a local image. */
bool fleet_need_layers(struct fleet *fleet, struct need *need, const char *tenant,
                       const struct image *image);
void fleet_need_end(struct need *need);

bool fleet_wants_snapshot(struct fleet *fleet, const struct snapshot *snapshot);
bool fleet_acquire_volume(struct fleet *fleet, struct volume *volume);
const char *fleet_find_volume_user(const struct fleet *fleet, const struct volume *volume);
bool fleet_suits(const struct fleet *fleet, const char *tenant, const struct policy *policy);

struct claim *fleet_claim(struct fleet *fleet, const char *session, const struct claim_hooks *hooks,
                          void *owner);
void fleet_release(struct claim *claim, bool has_loose_ends);

struct remote_holdings fleet_held_elsewhere(const struct fleet *fleet, const char *tenant,
                                            bool with_idle);

/* Adds `host` and `stored` to a sandbox's description. */
void fleet_describe_sandbox(struct fleet *fleet, const struct entry *entry, cJSON *json);
/* Call it once the registry is draining. True once all is moved or, with nowhere to go, stored. */
bool fleet_drain(struct fleet *fleet);
