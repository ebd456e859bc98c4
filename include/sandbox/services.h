/* A sandbox's services: its policy's, and its entry. The runner keeps them, and says how they are.
 */
#pragma once

#include "sandbox/job.h"

/* All of it comes from the runner, and is untrusted. */
struct service_status {
    char name[POLICY_MAX_SERVICE_NAME + 1];
    enum service_state state;
    enum service_health health;
    enum service_wait wait;
    uint32_t restarts, failures;
    int exit_status; /* of its last ending; -1 before the first */
    char *trouble;   /* why that was a failure, or NULL */
};

struct service_report {
    const char *event; /* docs/reference/events.md lists them */
    const char *name;
    const char *failure, *output; /* NULL for good news */
};

/* One item of the answer to RUNNER_SERVICES. If it is valid, the caller frees `trouble`. */
bool service_status_read(struct span bytes, struct service_status *status, struct buf *output);

size_t sandbox_service_count(const struct sandbox *sandbox);
/* Outside a run, and under a runner that knows no services, it has little more than the name. */
struct service_status sandbox_service(const struct sandbox *sandbox, size_t index);
/* The id under which callers find it among the commands. The caller frees it. */
char *service_command_id(const char *name);
const char *service_state_name(enum service_state state);
/* NULL if it is not being checked. */
const char *service_health_name(enum service_health health);

/* Adds the image's Entrypoint and Cmd. */
void image_add_command(const struct image *image, struct strings *argv);
/* Makes those the command, with the directory that they expect unless it has one. */
int command_spec_from_image(struct command_spec *spec, const struct image *image, struct err *e);
