/* The list of a sandbox's users, as the state machine works on it. */
#pragma once

#include "sandbox/sandbox.h"

/* While a hook runs, only the hook is told. */
void users_tell_ready(struct sandbox *sandbox);
/* With `spare_waiting`, those that were never told of this run stay for the next. */
void users_turn_away(struct sandbox *sandbox, const struct err *reason, bool spare_waiting);
/* Whether one of them wants it woken. */
bool users_are_waiting(const struct sandbox *sandbox);
void users_turn_away_waiting(struct sandbox *sandbox, const struct err *reason);
/* All but those that come despite the budget. */
void users_turn_away_spenders(struct sandbox *sandbox, const struct err *reason);
