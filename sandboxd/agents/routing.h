#pragma once

#include "settings.h"

/* The name of the policy that the first matching route gives a session, or NULL. */
const char *routing_choose(const struct settings *settings, const char *session,
                           const cJSON *metadata);
