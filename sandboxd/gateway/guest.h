/* A sandbox as the gateway knows it, and one of its TCP connections. */
#pragma once

#include <sys/queue.h>

#include "gateway_settings.h"
#include "network.h"
#include "text.h"

struct guest {
    char id[ID_LENGTH + 1];
    char tenant[NAME_MAX_LENGTH + 1];
    struct network network;                  /* may be replaced between any two callbacks */
    const struct gateway_settings *settings; /* likewise */
    int secrets;                             /* for secret_read() */
    struct authority *authority;
};

struct flow {
    struct guest *guest;
    int socket;       /* to the sandbox, non-blocking; the flow's own to close */
    struct host host; /* what it dialled, which is allowed */
    uint16_t port;
    uint64_t sent, received; /* bytes from and to the sandbox; whoever carries it counts them */

    /* Whoever carries it sets this: free your part, call nothing more, and leave `socket` open. */
    void (*abandon)(void *carrier);
    void *carrier;
};

/* Calls `abandon`, writes the audit line, and frees the flow. `refusal` is NULL for a plain end. */
void flow_end(struct flow *flow, const char *refusal);
/* Whether the flow may reach that address. The flow remembers it, for when the rules change. */
struct verdict flow_admit_address(struct flow *flow, const struct address *address);

struct request_report {
    const char *method, *path; /* with no query, which may hold secrets */
    struct verdict verdict;
    unsigned status; /* 0 if there was no reply */
    uint64_t sent, received;
};

/* The audit line of one intercepted request. A refusal reaches the sandbox's log too. */
void flow_report_request(struct flow *flow, const struct request_report *report);
