#include "clients.h"

#include <sys/socket.h>

#include "loop.h"
#include "mem.h"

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

static void enlist(struct clients *clients, struct client *client)
{
    if (clients->count == clients->limit)
        cut_off(&TAILQ_FIRST(&clients->open)->deadline);
    client->clients = clients;
    timer_start(&client->deadline, clients->deadline_ms, cut_off);
    TAILQ_INSERT_TAIL(&clients->open, client, link);
    clients->count++;
}

struct client *clients_add(struct clients *clients, int socket)
{
    struct client *client = mem_new(struct client);

    client->socket = socket;
    enlist(clients, client);
    return client;
}

void clients_rest(struct clients *clients, struct client *client)
{
    if (client && !client->clients)
        enlist(clients, client);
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
