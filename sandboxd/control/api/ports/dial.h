/* A TCP connection to a port on a sandbox's loopback. It wakes the sandbox, and is a use of it. */
#pragma once

#include "core/registry.h"

/* Start it as {0} but for the callbacks, which never run from inside a call. */
struct dial {
    void (*connected)(struct dial *dial);
    /* Nothing listens (PORT_CLOSED), or the sandbox is lost, even after `connected`. Close it. */
    void (*failed)(struct dial *dial, const struct err *why);

    /* The runner may have kept a copy and could make it block, so use it with MSG_DONTWAIT. */
    int socket;
    bool resets; /* set it for the server to see the close as a break, and not as an end */

    /* The rest is the module's own. */
    struct sandbox_user user;
    uint16_t port;
    uint32_t ip_version;
    bool has_services;
    struct watch watch;
    struct timer timer;
};

void dial_start(struct dial *dial, struct entry *entry, uint16_t port);
/* Only after dial_start(), and as often as is handy. Stop watching the socket first. */
void dial_close(struct dial *dial);
