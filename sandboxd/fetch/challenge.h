/* The header WWW-Authenticate. */
#pragma once

#include <stdbool.h>

bool challenge_is(const char *header, const char *scheme);
/* The value of a parameter, for the caller to free, or NULL. */
char *challenge_get(const char *header, const char *name);
