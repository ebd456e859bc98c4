/*
 * The connections of a TCP listener, which anyone may open. Until it shows a key, each gets a
 * fixed time in all, and a new one displaces the oldest when there are too many, so slow strangers
 * cannot keep others out.
 */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

#define MAX_CLIENTS 256U

struct clients {
    TAILQ_HEAD(, client) open; /* the oldest first */
    size_t count;
};

/* The socket is only ever shut down. Its owner sees that, removes the client, and closes it. */
struct client *clients_add(struct clients *clients, int socket);
/* Takes it off the list for good. `client` may be NULL. */
void clients_trust(struct client *client);
void clients_remove(struct client *client);
