/* The state machine's side of sandbox/services.h. */
#pragma once

#include "sandbox/services.h"

/* Once in each run, has the runner start them. From then on it follows their states. */
void services_tend(struct sandbox *sandbox);
/* Whether users have to wait for them. */
bool services_are_awaited(const struct sandbox *sandbox);
void services_end_run(struct sandbox *sandbox);

/* service_request.c */
size_t services_count_wanted(const struct sandbox *sandbox);
const char *services_wanted_name(const struct sandbox *sandbox, size_t index);
/* Appends the count and the services of a RUNNER_SERVICES. */
void services_put(struct buf *request, const struct sandbox *sandbox);
/* For a runner that knows no services. If it has the entry already, nothing starts. */
void services_start_entry_plainly(struct job *job, struct sandbox *sandbox);
