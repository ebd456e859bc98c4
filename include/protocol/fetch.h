/* sandboxd-fetch: the part of the command that needs libcurl. It never runs as root. */
#pragma once

#include "base/err.h"
#include "base/wire.h"

/*
 * With this argument it connects to SANDBOXD_URL, writes a struct err to its socket, and if that
 * has the code 0, passes bytes both ways until either side closes.
 */
#define FETCH_TUNNEL "tunnel"

/*
 * With this one it supplies an OCI image. Its socket is a SOCK_SEQPACKET, each message is one frame
 * of wire.h, and what it says is not trusted. It ends after FETCH_FAILED, or when the socket
 * closes.
 */
#define FETCH_IMAGE "image"

enum fetch_frame {
    /*
     * The first request is one of these two, and gets FETCH_PLAN. Fields: host, repository, tag or
     * digest, u32 enum fetch_transport, "USER:PASSWORD" in base64 or "", and an identity token or
     * "".
     */
    FETCH_FROM_REGISTRY = 1,
    /* The tag to choose, or "". It brings the socket on which the layer tool lends out files. */
    FETCH_FROM_BUNDLE,
    /* In their place: text URL, u64 the most bytes. It brings a file to write to, and gets
     * FETCH_VERIFIED and a digest. */
    FETCH_FILE,
    /* u32 index. It brings a pipe to write that layer to, and gets FETCH_VERIFIED in the end. */
    FETCH_LAYER,

    FETCH_PLAN,     /* working directory or "", strings environment, strings diff ids,
                       image_config_put() */
    FETCH_PROGRESS, /* u64 bytes so far, u64 bytes in all */
    FETCH_VERIFIED,
    FETCH_FAILED, /* u32 errno value, text; EPIPE if the layer's reader left */
};

enum fetch_transport {
    TRANSPORT_TLS,
    TRANSPORT_PLAIN,
    TRANSPORT_LOOPBACK, /* TLS if the registry speaks it */
};

/* The rest of LAUNCHER_MAX_LAYERS is for builds and snapshots. */
#define FETCH_MAX_LAYERS 100
#define FETCH_MAX_ENVIRONMENT (32 * KiB)
#define FETCH_MAX_MESSAGE (160 * KiB)

/* Ends the frame that `message` holds, sends it with `fd` unless that is -1, and frees it. */
int fetch_send(int socket, struct buf *message, int fd, struct err *e);
/* The frame points into `storage`. With no `fd`, a descriptor is dropped. The end is ECONNRESET. */
int fetch_receive(int socket, struct buf *storage, struct wire_frame *frame, int *fd,
                  struct err *e);
/* Adds the caller's proxy variables, which are all that the program needs of its environment. */
void fetch_add_proxies(struct strings *env);

enum {
    FETCH_FD_SOCKET = 3,
    FETCH_FD_AUTHORITIES, /* PEM certificates to trust in place of the system's; may be empty */
    /* JSON, with a policy's "network" and the settings' "gateway"; empty if anything may be reached
     */
    FETCH_FD_REACH,
};
