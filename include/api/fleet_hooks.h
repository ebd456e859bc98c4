/* What the API asks of a host that has a store. fleet/requests.h describes the later ones. */
#pragma once

#include "api/server.h"

/* "HOPS root TOKEN" or "HOPS - TOKEN": a host of the fleet has passed the request on. */
#define PEER_HEADER "Sandboxd-Peer"

struct exchange_state;
struct listing;

typedef void fleet_done(void *owner, const struct err *failure);

struct fleet_hooks {
    /*
     * The stages of a request, in order. A `holds_` hook returns true to suspend the connection,
     * and resumes it later by itself.
     */
    bool (*holds_head)(struct exchange_state *state);
    int (*read_peer_header)(struct exchange_state *state, struct err *e);
    /* In place of the route's `handle`: calls that now or later, or has another host answer. */
    void (*dispatch)(struct exchange_state *state);
    bool (*holds_reply)(struct exchange_state *state);
    void (*release)(struct exchange_state *state);

    const char *(*own_url)(const struct fleet *fleet);
    bool (*own_secret)(const struct fleet *fleet, const char *name, struct secret *secret);
    const char *(*find)(const struct fleet *fleet, const char *tenant, const char *id_or_name);
    void (*list_remote)(const struct fleet *fleet, const char *tenant, struct listing *listing);
    struct entry *(*load_remote)(const struct fleet *fleet, const cJSON *record,
                                 enum sandbox_state *state);
    void (*add_images)(const struct fleet *fleet, const char *tenant, cJSON *list);
    bool (*has_images_of)(const struct fleet *fleet, const char *tenant);
    void (*publish_images)(struct fleet *fleet, fleet_done *done, void *owner);
    bool (*remove_image)(struct fleet *fleet, const char *tenant, const char *name,
                         fleet_done *done, void *owner);
    void (*describe_layers)(const struct fleet *fleet, const struct image *image, cJSON *json);
    void (*describe_volume)(const struct fleet *fleet, const struct volume *volume, cJSON *json);
    size_t (*count_unsaved)(const struct fleet *fleet);
    void (*note_secrets)(struct fleet *fleet);
    void (*remove_tenant)(struct fleet *fleet, const char *tenant, fleet_done *done, void *owner);
    bool (*drain)(struct fleet *fleet);
};
