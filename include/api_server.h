/* The HTTP API. docs/api.md describes it. */
#pragma once

#include "agents.h"

/* What the routes work on. */
struct services {
    struct registry *registry;
    struct agents *agents;
};

/* Serves a listening Unix socket, to root alone. */
int api_serve_local(int listener, const struct services *services, struct err *e);
