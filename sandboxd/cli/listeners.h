/* The daemon's TCP sockets. Root binds them, so that any port will do. */
#pragma once

#include "settings.h"

/* Each is /dev/null if the settings have no address for it. */
struct listeners {
    int network, webhook;
};

/* Logs the addresses that they got. */
int listeners_open(const struct settings *settings, struct listeners *listeners, struct err *e);
/* Fails if the sockets that were opened for `old` do not suit `next`. */
int listeners_check_unchanged(const struct settings *old, const struct settings *next,
                              struct err *e);
