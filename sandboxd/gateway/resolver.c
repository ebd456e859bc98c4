#include "resolver.h"

#include <netdb.h>

#include "base/io.h"

#define MAX_RUNNING 4

/* A lookup cannot be interrupted, so this lasts until those that were abandoned have ended. */
struct resolver {
    TAILQ_HEAD(, lookup) waiting;
    unsigned running;
    bool is_freed;
};

struct query {
    struct resolver *resolver;
    struct host name;
    struct addresses found;
};

static void start_waiting(struct resolver *resolver);

static void resolve(void *data)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct query *query = data;
    struct addresses *found = &query->found;
    struct addrinfo *list = NULL;
    int code = getaddrinfo(query->name.text, NULL, &hints, &list);

    for (const struct addrinfo *item = list; item && found->count < COUNT(found->items);
         item = item->ai_next)
        found->count += address_from_socket(item->ai_addr, &found->items[found->count]);
    found->failure = gai_strerror(code ?: EAI_NODATA);
    if (list)
        freeaddrinfo(list);
}

static void on_resolved(struct chore *chore, void *data)
{
    struct lookup *lookup = CONTAINER_OF(chore, struct lookup, chore);

    lookup->done(lookup, &((struct query *)data)->found);
}

static void on_query_over(void *data)
{
    struct resolver *resolver = ((struct query *)data)->resolver;

    free(data);
    resolver->running--;
    if (resolver->is_freed)
        resolver_free(resolver);
    else
        start_waiting(resolver);
}

static void start_waiting(struct resolver *resolver)
{
    static const struct chore_steps steps = {resolve, on_resolved, on_query_over};
    struct lookup *lookup = TAILQ_FIRST(&resolver->waiting);

    if (!lookup || resolver->running == MAX_RUNNING)
        return;

    struct query *query = mem_new(struct query);
    *query = (struct query){.resolver = resolver, .name = *lookup->name};
    lookup_abandon(lookup);
    resolver->running++;
    chore_start(&lookup->chore, &steps, query);
}

struct resolver *resolver_new(void)
{
    struct resolver *resolver = mem_new(struct resolver);

    TAILQ_INIT(&resolver->waiting);
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    resolver->is_freed = true;
    if (!resolver->running)
        free(resolver);
}

void lookup_start(struct lookup *lookup, struct resolver *resolver, const struct host *name)
{
    lookup->queue = resolver;
    lookup->name = name;
    TAILQ_INSERT_TAIL(&resolver->waiting, lookup, link);
    start_waiting(resolver);
}

void lookup_abandon(struct lookup *lookup)
{
    if (lookup->queue)
        TAILQ_REMOVE(&lookup->queue->waiting, lookup, link);
    lookup->queue = NULL;
    chore_abandon(&lookup->chore);
}
