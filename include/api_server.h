/* The HTTP API. docs/api.md describes it. */
#pragma once

#include "agents.h"

/* What the routes work on. */
struct services {
    struct registry *registry;
    struct agents *agents;
    struct settings *settings; /* a reload replaces them, so keep no pointer into them */
};

/* Each route names the listeners that offer it, as a set of these. */
enum listener {
    LISTENER_LOCAL = 1,   /* the Unix socket, for root alone */
    LISTENER_NETWORK = 2, /* the settings' `listen` */
    LISTENER_WEBHOOK = 4, /* the settings' `webhook_listen` */
};

struct server;

/* Serves a listening socket: if it is on TCP, with the TLS identity that the settings have now. */
struct server *server_start(int socket, enum listener listener, const struct services *services,
                            struct err *e);
/* Leaves the socket to another server, and frees this one once its clients have gone. */
void server_retire(struct server *server);
bool server_can_use(const struct tls_identity *tls);
