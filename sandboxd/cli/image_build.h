/* What the two kinds of `sandboxd image build` share. */
#pragma once

#include "flags.h"
#include "image/building.h"

struct build_flags {
    struct sandbox_flags sandbox;
    struct command_spec command; /* its timeout is each step's */
    struct image_order order;
    const char *source; /* a script's file, or a context; may be NULL */

    const char *script;
    struct strings env;
    const char *directory;

    const char *dockerfile, *target;
    struct strings arguments, secrets;
    bool skips_cache;
};

/* Less what prepares a sandbox for its user, which must not end up in the image. */
struct policy *build_policy(const struct build_flags *flags, struct err *e);
/* For a child of the builder's. It gives the status to exit with. */
int build_supervise(struct sandbox_host *host, struct policy *policy, struct image *image,
                    struct command_spec *command, int launcher, const char *id);

int build_script(struct build_flags *flags, struct err *e);
int build_dockerfile(struct build_flags *flags, struct err *e);
