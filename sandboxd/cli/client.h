/*
 * Asks the daemon, one request to a connection. Loading libcurl would take longer than a local
 * request, so only a remote daemon is reached through it, by way of sandboxd-fetch.
 */
#pragma once

#include <sys/types.h>

#include "base/json.h"
#include "http/http_reply.h"

struct client_request {
    const char *method;
    const char *route; /* its first two "*" stand for the next two fields, which are escaped */
    const char *subject, *detail;
    const struct buf *query; /* from client_add_query(); this and the rest may be left out */
    const cJSON *body;
    bool streams_body; /* client_write() and client_end_body() send it */
    const char *accept;
    const char *upgrade; /* a protocol; after the 101, `socket` and what is in `input` are raw */
};

/* Start it as CLIENT_CLOSED. Its calls block; one thread may write while another reads. */
struct client {
    int socket;
    pid_t tunnel;
    struct buf input; /* received, and not yet taken */
    struct buf lines;
    struct http_reply reply;
    unsigned status; /* of the reply; 0 until its head has come */
};

#define CLIENT_CLOSED \
    {                 \
        .socket = -1  \
    }
#define auto_client __attribute__((cleanup(client_close)))

/* Nothing is added if `value` is NULL. */
void client_add_query(struct buf *query, const char *name, const char *value);

int client_open(struct client *client, const struct client_request *request, struct err *e);
int client_write(struct client *client, struct span bytes, struct err *e);
/* The rest of a file. That the daemon hangs up is no failure, since its reply says why. */
int client_send_file(struct client *client, int input, const char *name, struct err *e);
int client_end_body(struct client *client, struct err *e);
/* Reads the head of the reply. An error reply is a failure, with the daemon's message. */
int client_await(struct client *client, struct err *e);
/* Some of the body, or 0 at its end. A body that is cut short is a failure. */
ssize_t client_read(struct client *client, char *out, size_t size, struct err *e);
/* The rest of the body, or a JSON null if it is empty. */
cJSON *client_read_json(struct client *client, struct err *e);
/* The next of a body's JSON lines. At its end, NULL with the error's code at 0. */
cJSON *client_read_line(struct client *client, struct err *e);
void client_close(struct client *client);

/* All of that, for a reply of JSON. */
cJSON *client_ask(const struct client_request *request, struct err *e);
cJSON *client_call(const char *method, const char *route, const char *subject, struct err *e);
/* The same, for a request that may be repeated: it waits for a daemon that is being restarted. */
cJSON *client_call_again(const char *method, const char *route, const char *subject, struct err *e);
/* Whether the error is the daemon's own answer. */
bool client_was_refused(const struct err *e);

/* client_connect.c */
/* SANDBOXD_URL, or NULL for the local socket. */
const char *client_url(void);
/* Whether SANDBOXD_URL or SANDBOXD_KEY is set, so that this host's files are not the caller's. */
bool client_is_guest(void);
int client_connect(struct client *client, struct err *e);
