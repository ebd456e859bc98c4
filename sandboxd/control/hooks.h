/* Every call that goes up from a part below the API. Each header says what its hooks are for. */
#pragma once

#include "api/server.h"

extern const struct registry_hooks registry_hooks;
extern const struct tenant_hooks tenant_hooks;
extern const struct snapshot_hooks snapshot_hooks;
extern const struct volume_hooks volume_hooks;
extern const struct agents_hooks agents_hooks;
pool_has_layers has_layers;

/* main.c fills it in. */
extern struct services parts;

/* Ends the control plane for a reason that a restart would not mend. */
void give_up(const struct err *why);
