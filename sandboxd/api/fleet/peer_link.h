/* A connection to another host's API, as a plain socket whether or not there is TLS beneath it. */
#pragma once

#include <stdbool.h>

#include "err.h"

struct peer_link;

/* `ready` comes once, later, and gets a socket that the link owns, or else a failure. */
struct peer_link *peer_link_open(const char *url, const char *roots,
                                 void (*ready)(void *owner, int socket, const struct err *failure),
                                 void *owner);
/* With `is_clean`, what has been written is still delivered. */
void peer_link_close(struct peer_link *link, bool is_clean);
