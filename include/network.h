/* The `network` part of a policy, and what it decides. Nothing here touches a socket. */
#pragma once

#include "host.h"
#include "json.h"
#include "mem.h"

enum network_mode {
    NETWORK_DENY,
    NETWORK_ALLOW_LIST,
    NETWORK_PUBLIC,
};

/* One item of `allow` or `deny`. */
struct destination;
/* One item of `inject`. */
struct request_rule;

/* Start it as {0}, which denies everything. */
struct network {
    enum network_mode mode;
    struct destination *allow, *deny;
    size_t allow_count, deny_count;
    struct request_rule *rules;
    size_t rule_count;
};

cJSON *network_to_json(const struct network *network);
/* Lays the keys of `json` over it, as a policy that extends it would. */
int network_amend(struct network *network, const cJSON *json, struct err *e);
void network_free(struct network *network);

struct verdict {
    bool allowed;
    char rule[320]; /* what decided it, for people: `allow "*.example.org"`, `not in "allow"` */
};

/* Whether DNS answers for it: some port of it may be allowed. */
struct verdict network_judge_name(const struct network *network, const struct host *host);
/* Before anything is resolved or dialled. An address must pass the next function too. */
struct verdict network_judge_connection(const struct network *network, const struct host *host,
                                        uint16_t port);
/*
 * The address that an allowed host has come to, just before connect(). `is_own` says that this
 * machine has it, and `is_fixed` that the operator gave it for that name.
 */
struct verdict network_judge_address(const struct network *network, const struct address *address,
                                     uint16_t port, bool is_own, bool is_fixed);
/* Adds the names in `allow` that have no wildcard. */
void network_exact_names(const struct network *network, struct strings *names);

/* Whether it has a rule for requests, so that its TLS has to be opened. */
bool network_intercepts(const struct network *network, const struct host *host, uint16_t port);

struct request_view {
    const struct host *host;
    uint16_t port;
    const char *method;
    const char *target;            /* the path and the query, as they will be sent */
    const struct strings *headers; /* a name, its value, the next name, and so on */
};

/* Appends the value of one of the tenant's secrets. */
typedef int secret_reader(const char *name, struct buf *value, void *context, struct err *e);

/* Start it as {0}. */
struct injection {
    struct verdict verdict;
    struct strings headers; /* names and values, to replace the request's own of those names */
    struct strings dropped; /* the names of further headers to leave out */
    struct strings secrets; /* texts that must not come back in the reply */
};

/* Refuses a path that a server might read as another, and a rule whose secret cannot be read. */
void network_judge_request(const struct network *network, const struct request_view *request,
                           secret_reader *read_secret, void *context, struct injection *injection);
/* Wipes it too. */
void injection_free(struct injection *injection);
