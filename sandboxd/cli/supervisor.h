/*
 * What `sandboxd serve` itself does. It stays root, so that it can start the launcher and the
 * control plane again if either dies, and it never reads a byte from a sandbox or the network.
 */
#pragma once

#include "settings.h"

/* Returns the exit status, or -1 with the reason if it could not start. */
int supervise(int state, const struct settings *settings, bool log_json, struct err *e);
