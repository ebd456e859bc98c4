/*
 * How the gateway is started, and how its owner (the control plane, or `sandboxd run`) talks to it.
 *
 * A gateway outlives a control plane, and goes on serving the sandboxes that it has. Each owner has
 * a SOCK_SEQPACKET connection of its own, which carries one frame of wire.h in each message. The
 * gateway reads what sandboxes send, so the owner trusts none of its words beyond their bounds.
 */
#pragma once

#include "mem.h"

#define GATEWAY_MAX_MESSAGE (192 * KiB)

/* The two ports that a sandbox with a network cannot use. */
#define GATEWAY_DNS_PORT 53    /* UDP, on every address */
#define GATEWAY_TCP_PORT 15001 /* on 127.0.0.1; TCP to any address but loopback lands here */

enum {
    /* A SOCK_SEQPACKET socket to whoever started it. When that ends, so does the gateway. */
    GATEWAY_FD_STARTER = 3,
    GATEWAY_FD_HOME,    /* the directory STATE_GATEWAY: its key and its audit log */
    GATEWAY_FD_SECRETS, /* the directory STATE_SECRETS, which it can only read */
};

enum gateway_frame {
    /* From the starter, each with one descriptor. The settings come first. */
    GATEWAY_SETTINGS = 1, /* a file with gateway_settings_to_json() */
    GATEWAY_OWNER,        /* a connection, which replaces the last owner's */

    /*
     * From the owner: text sandbox, u64 run, text tenant, text network_to_json(). It brings the
     * two listeners, TCP first; without them, it changes the rules of a run that the gateway has.
     * A new run replaces the sandbox's last one.
     */
    GATEWAY_SERVE = 32,
    GATEWAY_DROP, /* text sandbox: closes all of its sockets; answered with GATEWAY_DROPPED */
    GATEWAY_KEEP, /* strings sandboxes: drops every other, which an earlier owner left */

    /* To the owner. The first three answer GATEWAY_SERVE, in order. */
    GATEWAY_SERVING = 64, /* text sandbox, text: the certificate of its CA, as PEM */
    GATEWAY_UNKNOWN,      /* text sandbox: it needs the listeners */
    GATEWAY_FAILED,       /* text sandbox, text why */
    GATEWAY_DROPPED,      /* text sandbox */
    /* These two are paced, and only the second is never lost to an owner that is slow or absent. */
    GATEWAY_REFUSED, /* text sandbox, text destination, text why, u64 refusals left out before it */
    GATEWAY_EGRESS,  /* text sandbox, u64 bytes sent out since the last such frame */
};
