/* Building an image from a Dockerfile. All that image/making.h says holds here too. */
#pragma once

#include "image/making.h"
#include "policy/policy.h"
#include "protocol/launcher.h"
#include "protocol/recipe.h"

struct build_secret {
    const char *id;
    struct buf value;
};

/* A command to run in a new sandbox. */
struct step_command {
    const char *sandbox; /* its id */
    struct image image;
    struct strings argv, env;
    const char *user, *directory;
    bool is_offline;
    struct policy_mount *volumes; /* each `source` is the launcher's id for one */
    size_t volume_count;
};

enum step_news {
    STEP_RUNS, /* a command's output follows */
    STEP_DONE,
    STEP_CACHED,
    STEP_NOTED, /* it changes no file */
};

struct dockerfile_build {
    struct recipe *recipe;
    /* A directory, for a whole recipe. With NULL, it comes as an archive on standard input. */
    const char *context;
    struct strings arguments;
    const char *target; /* or NULL for the last stage */
    bool skips_cache;
    struct build_secret *secrets;
    size_t secret_count;
    const struct policy *policy;
    struct launcher_request *permits; /* has the policy's mounts and system calls */

    /* As image_find(). */
    int (*find_base)(int state, const char *tenant, const char *name, struct image *image,
                     struct err *e);
    /* Called in a child, which then exits with the status that this gives. */
    int (*run)(struct dockerfile_build *build, struct step_command *command, int launcher);
    /* `title` is not fit for a terminal yet. */
    void (*tell)(enum step_news news, const char *title, uint64_t milliseconds);
};

int image_build_dockerfile(const struct image_order *order, struct dockerfile_build *build,
                           struct err *e);
/* Frees the build cache: one tenant's, or with no `tenant` all. `bytes` gets what that took. */
int image_prune(int state, const char *tenant, uint64_t *bytes, struct err *e);
