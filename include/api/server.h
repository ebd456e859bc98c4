/* The HTTP API. docs/reference/api.md describes it. */
#pragma once

#include "agents/agents.h"
#include "builds/builds.h"
#include "crypto/crypto.h"
#include "pool/pool.h"
#include "snapshot/only_stored.h"
#include "volume/volume.h"

/* The parts of the control plane, as main.c has built them. */
struct services {
    struct registry *registry;
    struct tenants *tenants;
    struct snapshots *snapshots;
    struct volumes *volumes;
    struct builds *builds;
    struct only_stored *only_stored;
    struct pool *pool;
    struct agents *agents;
    struct ports *ports;
    struct previews *previews;
    int secrets;                       /* for state/secrets.h */
    struct settings *settings;         /* a reload replaces them, so keep no pointer into them */
    const struct route *const *routes; /* tables of them, up to a NULL */
    /* Both are NULL on a host with no store. The API only hands the first to the second. */
    struct fleet *fleet;
    const struct fleet_hooks *fleet_hooks;
};

enum listener {
    LISTENER_LOCAL,   /* the Unix socket, for root alone */
    LISTENER_NETWORK, /* the settings' `listen` */
    LISTENER_WEBHOOK, /* the settings' `webhook_listen` */
};

/* Loads the previews, and sets `ports` and `previews`. `listener` is `listen`'s, or /dev/null. */
int ports_open(struct services *services, int listener, struct err *e);

struct server;

/* Serves a listening socket: if it is on TCP, with the TLS identity that the settings have now. */
struct server *server_start(int socket, enum listener listener, const struct services *services,
                            struct err *e);
/* Leaves the socket to another server, and frees this one once its clients have gone. */
void server_retire(struct server *server);
bool server_can_use(const struct tls_identity *tls);

/* Starts sandboxes' entry commands, and keeps those with a background command from being idle. */
void commands_supervise(struct registry *registry);
