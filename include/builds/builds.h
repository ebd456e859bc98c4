/* Having builders make and remove tenants' images. See protocol/builder.h. */
#pragma once

#include "image/making.h"
#include "protocol/builder.h"
#include "tenant/tenant.h"

struct builds;
struct image_job;

/* All but the last may be NULL. None is called from inside one of the calls below. */
struct image_job_hooks {
    void (*output)(void *owner, struct span text);
    void (*layer)(void *owner, const struct layer_progress *progress);
    void (*has_room)(void *owner); /* after image_job_write() has answered false */
    /* The job is gone, and so is all that it held. `freed` is what a prune has given back. */
    void (*ended)(void *owner, uint64_t freed, const struct err *failure);
};

struct builds *builds_open(struct tenants *tenants, int supervisor);

/*
 * Takes the order over. `policy` names one of the settings', or is NULL for a removal. A few of a
 * tenant's jobs run at once, and the others wait for their turn.
 */
struct image_job *image_job_start(struct builds *builds, struct builder_order *order,
                                  const char *policy, bool is_unbound,
                                  const struct image_job_hooks *hooks, void *owner);
/* For the archive of an import or a Dockerfile's build. It always takes the bytes. */
bool image_job_write(struct image_job *job, struct span bytes);
void image_job_end_input(struct image_job *job);
/* While it is paused, there is no `output`. */
void image_job_pause(struct image_job *job, bool is_paused);
/* Ends it, and no hook follows. */
void image_job_abandon(struct image_job *job);
