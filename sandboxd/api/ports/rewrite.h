/*
 * What a preview changes in the heads that pass through it. The server sees a client on its own
 * localhost, and the client sees a site at the preview's URL.
 */
#pragma once

#include "../exchange.h"
#include "previews.h"

#define PREVIEW_PATH "/preview/"
#define WEBSOCKET "websocket"

struct site {
    char token[TOKEN_LENGTH + 1];                    /* empty if it has none */
    char prefix[sizeof PREVIEW_PATH + TOKEN_LENGTH]; /* empty if the token is in the host name */
    const char *target;                              /* what follows the prefix */
    uint16_t port;
    bool wants_websocket;
};

/* The head for the server. It fails on a request that cannot be passed on as it was meant. */
int rewrite_request(const struct exchange *exchange, const struct site *site, struct buf *head,
                    struct err *e);
/* Adds the server's headers to the exchange's reply. */
void rewrite_reply(struct exchange *exchange, const struct site *site,
                   const struct strings *headers);
