/* One command in a sandbox, in the place of this process: its streams, signals and exit status. */
#pragma once

#include "job.h"

#define EXIT_TIMED_OUT 124
#define EXIT_OWN_FAILURE 125
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define EXIT_AFTER_SIGNAL(number) (128 + (number))

/*
 * Runs the event loop until the command has ended, and returns the status to exit with. A thread
 * may still be waiting on standard input then, so leave with _exit().
 */
int foreground_run(struct sandbox *sandbox, struct command_spec *command);
