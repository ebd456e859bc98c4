/* The Managed Agents front end: drains environments' work queues and serves their sessions. */
#pragma once

#include "registry.h"
#include "settings.h"

struct agents;

/*
 * Takes up the leases of the last daemon, and starts polling. `refused` is called if every
 * environment has been refused before any has worked, and is given the remedy. The settings must
 * outlive their use here.
 */
struct agents *agents_start(struct registry *registry, const struct settings *settings,
                            void (*refused)(const struct err *why), struct err *e);
/* {"sessions": [...], "queues": [...]}, as docs/api.md describes. */
cJSON *agents_describe(const struct agents *agents);
