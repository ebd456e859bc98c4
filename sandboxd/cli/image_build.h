/* Running a build, for `sandboxd image build` and for the daemon's builder alike. */
#pragma once

#include "image/building.h"
#include "protocol/builder.h"
#include "sandbox/job.h"

struct build_job {
    struct builder_order *asked;
    struct image_order order;
    struct policy *policy;
    const char *context; /* as in struct dockerfile_build */
    /* As image_find(). */
    int (*find_base)(int state, const char *tenant, const char *name, struct image *image,
                     struct err *e);
};

/* image_step.c. Drops what prepares a sandbox for its user, which must not end up in the image. */
void build_strip_policy(struct policy *policy);
/* For a child of the builder's. It gives the status to exit with. */
int build_supervise(const struct build_job *job, struct sandbox_host *host, struct image *image,
                    struct command_spec *command, int launcher, const char *id);

int build_script(const struct build_job *job, struct err *e);
int build_dockerfile(const struct build_job *job, struct err *e);

/* image_inputs.c. These read the caller's files into the order. A NULL `file` is standard input. */
int build_read_script(const char *file, struct builder_order *order, struct err *e);
/* Here "-" is, and NULL looks in the context. */
int build_read_recipe(const char *context, const char *file, struct builder_order *order,
                      struct err *e);
/* The value of --secret. */
int build_read_secret(const char *flag, struct builder_order *order, struct err *e);
