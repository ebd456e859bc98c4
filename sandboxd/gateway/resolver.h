/* Finding a name's addresses, on the host and off the loop, with only a few at once per sandbox. */
#pragma once

#include <sys/queue.h>

#include "loop/loop.h"
#include "policy/host.h"

#define LOOKUP_MAX_ADDRESSES 16

struct addresses {
    struct address items[LOOKUP_MAX_ADDRESSES];
    size_t count;
    const char *failure; /* if there are none */
};

/* Embed it, and start it as {0} but for the callback. */
struct lookup {
    void (*done)(struct lookup *lookup, const struct addresses *found);

    struct resolver *queue; /* while it waits there */
    const struct host *name;
    struct chore chore;
    TAILQ_ENTRY(lookup) link;
};

struct resolver *resolver_new(void);
/* Its lookups must have been abandoned. */
void resolver_free(struct resolver *resolver);
/* `name` has to last until the answer. */
void lookup_start(struct lookup *lookup, struct resolver *resolver, const struct host *name);
void lookup_abandon(struct lookup *lookup);
