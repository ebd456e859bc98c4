/* Starting a builder for each order of the control plane's. See protocol/builder.h. */
#pragma once

#include "base/io.h"
#include "settings/settings.h"

/* Start it as {0}. */
struct builders {
    pid_t *pids;
    size_t count;
};

/* The control plane learns of a failure by the end of its descriptors. */
void builders_start(struct builders *builders, const struct settings *settings, const char *policy,
                    const struct io_fds *given);
/* Each ends with the control plane that asked for it, so after that it is safe to wait. */
void builders_reap(struct builders *builders, bool waits);
