/* One request and its reply, as a route sees them. */
#pragma once

#include "api_server.h"

struct exchange {
    const struct services *services;
    enum listener listener;
    char *subject; /* the decoded path segment that stands for the route's "*" */
    struct buf body;

    /* The rest is the server's own. */
    struct server *server;
    struct MHD_Connection *connection;
    const struct route *route;
    struct MHD_Response *response;
    size_t received;
    unsigned status;
    bool handled, suspended;
};

/* NULL if the request has none. */
const char *exchange_header(const struct exchange *exchange, const char *name);
/* Decoded, for the caller to free. NULL if it is missing or holds a NUL. */
char *exchange_query(const struct exchange *exchange, const char *name);

/*
 * Call one of these, once, now or later; the exchange lasts until then, even if the client has
 * gone. The first takes `json` over; NULL is for no body.
 */
void exchange_reply(struct exchange *exchange, unsigned status, cJSON *json);
/* `type` is a Content-Type. */
void exchange_reply_text(struct exchange *exchange, unsigned status, const char *type,
                         struct span text);
/* {"error": {"code": ..., "message": ...}} */
__attribute__((format(printf, 4, 5))) void exchange_fail(struct exchange *exchange, unsigned status,
                                                         const char *code, const char *fmt, ...);

struct route {
    const char *method;
    const char *path; /* a "*" stands for one segment */
    void (*handle)(struct exchange *exchange);
    unsigned listeners; /* those that offer it */
};

/* routes.c. With no match, it fails the exchange and returns NULL. */
const struct route *route_find(struct exchange *exchange, const char *method, const char *path);

/* webhook.c */
void receive_webhook(struct exchange *exchange);

/* sandboxes.c */
void list_sandboxes(struct exchange *exchange);
void show_sandbox(struct exchange *exchange);
void show_sandbox_log(struct exchange *exchange);
void delete_sandbox(struct exchange *exchange);

/* sessions.c */
void list_sessions(struct exchange *exchange);
void stop_session(struct exchange *exchange);
void drain_host(struct exchange *exchange);

/* monitoring.c */
void show_health(struct exchange *exchange);
void show_metrics(struct exchange *exchange);
