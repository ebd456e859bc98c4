#include "clients.h"

#include <sys/socket.h>

#include "loop.h"
#include "mem.h"

#define DEADLINE_MS 10000

struct client {
    struct clients *clients; /* NULL once it has been cut off or trusted */
    int socket;
    struct timer deadline;
    TAILQ_ENTRY(client) link;
};

static void forget(struct client *client)
{
    timer_stop(&client->deadline);
    TAILQ_REMOVE(&client->clients->open, client, link);
    client->clients->count--;
    client->clients = NULL;
}

static void cut_off(struct timer *deadline)
{
    struct client *client = CONTAINER_OF(deadline, struct client, deadline);

    shutdown(client->socket, SHUT_RDWR);
    forget(client);
}

struct client *clients_add(struct clients *clients, int socket)
{
    struct client *client = mem_new(struct client);

    if (clients->count == MAX_CLIENTS)
        cut_off(&TAILQ_FIRST(&clients->open)->deadline);
    *client = (struct client){.clients = clients, .socket = socket};
    timer_start(&client->deadline, DEADLINE_MS, cut_off);
    TAILQ_INSERT_TAIL(&clients->open, client, link);
    clients->count++;
    return client;
}

void clients_trust(struct client *client)
{
    if (client && client->clients)
        forget(client);
}

void clients_remove(struct client *client)
{
    clients_trust(client);
    free(client);
}
