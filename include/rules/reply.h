/* A server's reply on its way to the sandbox: finding its end, and scrubbing it. No I/O. */
#pragma once

#include "http/http_reply.h"
#include "rules/scrub.h"

/* Start it as {0} but for `may_upgrade`, `reader.answers_head` and the scrubber's secrets. */
struct reply {
    bool may_upgrade;
    struct http_reply reader;
    struct scrubber scrubber;

    unsigned status; /* of the last head that went out */
    enum {
        REPLY_AWAITED,
        REPLY_BODY,
        REPLY_ENDLESS, /* until the server closes */
        REPLY_TUNNEL,  /* likewise, and the client's bytes are no requests either */
        REPLY_DONE,
    } state;
};

/* Moves what it can from `input` to `out`. Interim replies are passed on. */
int reply_advance(struct reply *reply, struct buf *input, struct buf *out, struct err *e);
/* Gives out what the scrubber holds back. */
void reply_flush(struct reply *reply, struct buf *out);
void reply_clear(struct reply *reply);
