/* One request and its reply, as a route sees them. */
#pragma once

#include "api_server.h"

struct exchange {
    const struct services *services;
    char *subject; /* the decoded path segment that stands for the route's "*" */
    struct buf body;

    /* The rest is the server's own. */
    struct server *server;
    struct MHD_Connection *connection;
    const struct route *route;
    struct MHD_Response *response;
    unsigned status;
    bool handled, suspended;
};

/*
 * Call one of these, once, now or later; the exchange lasts until then, even if the client has
 * gone. The first takes `json` over; NULL is for no body.
 */
void exchange_reply(struct exchange *exchange, unsigned status, cJSON *json);
/* {"error": {"code": ..., "message": ...}} */
__attribute__((format(printf, 4, 5))) void exchange_fail(struct exchange *exchange, unsigned status,
                                                         const char *code, const char *fmt, ...);

struct route {
    const char *method;
    const char *path; /* a "*" stands for one segment */
    void (*handle)(struct exchange *exchange);
};

/* routes.c. With no match, it fails the exchange and returns NULL. */
const struct route *route_find(struct exchange *exchange, const char *method, const char *path);

/* sandboxes.c */
void list_sandboxes(struct exchange *exchange);
void show_sandbox(struct exchange *exchange);
void delete_sandbox(struct exchange *exchange);

/* sessions.c */
void list_sessions(struct exchange *exchange);
