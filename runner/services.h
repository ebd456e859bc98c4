/* Services: lasting commands that the runner starts again, checks, and reports on. */
#pragma once

#include "jobs/job.h"

/* Starts those of a RUNNER_SERVICES, unless this run has had some. A bad one makes `frame` bad. */
void services_start(struct runner *runner, struct wire_frame *frame);
/* Has the reader get their states, as soon as those are not the ones numbered `known`. */
void services_await(struct runner *runner, struct reader *reader, uint64_t known);
/* None is started again. Sends each its stop signal, and SIGTERM to every other process. */
void services_stop_all_processes(struct runner *runner);
