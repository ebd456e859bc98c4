/* The command that tells whether a service is ready, or healthy, and when it is run. */
#pragma once

#include "jobs/tree.h"

struct service_check {
    struct strings argv; /* empty if the service has none */
    uint64_t timeout_ms, interval_ms, start_period_ms, start_interval_ms;
    uint32_t retries;
    enum service_health health; /* for the owner to read */

    struct runner *runner;
    struct context *context;
    struct timer *wake_owner; /* started whenever `health` changes */
    struct timer next, wake;
    struct tree *tree;
    uint64_t began_ms, counted_ms;
    uint32_t attempts, failures;
};

/* Reads its fields of RUNNER_SERVICES. */
void check_get(struct service_check *check, struct wire_frame *frame);
/* For each start of the service. The context must outlast the check. */
void check_begin(struct service_check *check, struct runner *runner, struct context *context,
                 struct timer *wake_owner);
void check_end(struct service_check *check);
