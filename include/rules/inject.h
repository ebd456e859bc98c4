/* Applying a network's rules to one request, and writing the request that goes out in its place. */
#pragma once

#include "http/http.h"
#include "policy/request_rules.h"

struct outbound {
    const struct http_request *request;
    const struct network *network;
    const struct host *host;
    const struct hosts *names; /* as for network_next_rule() */
    uint16_t port;
    bool is_tls;
    bool is_granted;       /* its rules hold whatever the scheme */
    const char *base_path; /* to put before the request's own */
    secret_reader *read_secret;
    void *context;
};

/* Start it as {0}. */
struct injection {
    struct verdict verdict;
    struct buf head;        /* unless it is refused */
    struct strings secrets; /* texts that must not come back in the reply */
    bool may_upgrade;
};

/* The verdict alone, for which no secret is read. */
struct verdict inject_judge(const struct outbound *outbound);
void inject(const struct outbound *outbound, struct injection *injection);
void injection_free(struct injection *injection);
