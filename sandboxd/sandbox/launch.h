/* A sandbox's requests to the launcher, one at a time. */
#pragma once

#include "sandbox.h"

void launch_start(struct sandbox *sandbox, enum launcher_verb verb);
void launch_abandon(struct sandbox *sandbox);

/* In sandbox.c. `failure` is NULL on success; the handles become the sandbox's. */
void sandbox_launched(struct sandbox *sandbox, enum launcher_verb verb, const struct err *failure,
                      const struct launcher_reply *reply, struct io_fds *handles);
