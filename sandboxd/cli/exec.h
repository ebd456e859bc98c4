#pragma once

#include "flags.h"

/* The body of a POST to COMMANDS_ROUTE. It exits over words that JSON cannot carry. */
cJSON *exec_request(const char *id, const struct command_spec *command, const struct usage *called);

/* run_remote.c: `run`, in a sandbox that the daemon makes for it. */
_Noreturn void run_remotely(const struct sandbox_flags *flags, const struct command_spec *command,
                            const struct usage *usage);
