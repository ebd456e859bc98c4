/* The routes. docs/openapi.yaml describes each. */
#pragma once

#include "api/exchange.h"
#include "protocol/memory_files.h"

#define SUBJECT_MAX_NAME 256 /* more than any name or session's id */

enum audience {
    FOR_ROOT,     /* on the local socket, with no key */
    FOR_TENANTS,  /* with a key, or root */
    FOR_ANYONE,   /* outside /v1, on the local socket and on `listen` */
    FOR_WEBHOOKS, /* and on `webhook_listen` */
};

/* With several hosts, this decides which one answers. */
enum about {
    ABOUT_HOST,        /* the host that was asked answers */
    ABOUT_SHARED,      /* keys, snapshots and the like, of which every host has a copy */
    ABOUT_IMAGE,       /* the host that has it, or else the rest of the tenant's, answers */
    ABOUT_NEW_SANDBOX, /* any host with room may make it */
    ABOUT_SANDBOX,     /* its state or settings: its owner answers, and the others learn of it */
    ABOUT_CONTENTS,    /* a sandbox's commands, files or ports: its owner answers */
};

/* What may become of a sandbox whose newest files are only on a host that is down. */
enum salvage {
    SALVAGE_NOTHING,
    SALVAGE_OLDER_COPY,
    SALVAGE_TO_DELETE,
};

/* The sandbox that a request is about. It starts out with the path's first "*" as its name. */
struct subject {
    char name[SUBJECT_MAX_NAME + 1]; /* or an id; empty for none */
    struct checksum preview;         /* in place of that, the hash of a preview's token */
    enum salvage salvage;
    bool is_none;    /* this request is about the host after all */
    bool may_repeat; /* for a new one: callers that race are to get the same sandbox */
};

/* What a new sandbox will need of its host. */
struct sandbox_needs {
    struct image image;     /* with no layers if it is unknown */
    struct strings volumes; /* their names */
};

/* A table of these ends with one that has no `handle`. */
struct route {
    const char *method; /* NULL for any */
    const char *path;   /* "*" stands for one segment, and "**" at the end for whatever is left */
    void (*handle)(struct exchange *exchange);
    enum audience audience;
    enum about about;
    bool streams_body; /* `handle` comes before the body, which is unlimited and goes to hooks */
    bool shares;       /* besides a sandbox, it changes something that every host has a copy of */
    bool when_cut_off; /* root may use it on a host that is cut off from its fleet */
    /* In place of the method and the path, for an open route that goes by the Host header. */
    bool (*has_host)(const struct exchange *exchange);
    /* For an open route with a guard of its own: sees the head, and may fail the exchange. */
    int (*admit)(struct exchange *exchange);
    /* Fills in what the path does not say of the subject. It leaves errors for `handle`. */
    void (*identify)(const struct exchange *exchange, struct subject *subject);
    /* Finds what to place the new sandbox by. False if it has to be made on this host. */
    bool (*find_needs)(const struct exchange *exchange, struct sandbox_needs *needs);
};

/* main.c lists those that are served. */
extern const struct route sandbox_routes[], session_routes[], monitoring_routes[], webhook_routes[],
    event_routes[], command_routes[], file_routes[], port_routes[], snapshot_routes[],
    image_routes[], tenant_routes[], secret_routes[], policy_routes[], volume_routes[],
    single_host_routes[];

/* An id for the E2B SDK may end with "-" and a secret. Together they fill a DNS label. */
#define ID_SECRET_LENGTH 36
/* Cuts that off, since programs pass such an id to any route, and to `sandboxd ssh`. */
void route_drop_secret(char *id);

/* With no match, it fails the exchange and returns NULL. */
const struct route *route_find(struct exchange *exchange, const char *path);
const struct route *route_find_by_host(const struct exchange *exchange);
