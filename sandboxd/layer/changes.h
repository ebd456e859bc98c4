/*
 * How one tree differs from another, where both are overlays that share their lower layers. An
 * overlay's own markers cannot be seen from a sandbox, so this compares what the two show.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/err.h"

struct change {
    const char *path; /* from where the walk began: "./a/b" */
    const char *name;
    int from, onto;     /* its directory in the new tree, and in the old one or -1 */
    struct stat status; /* in the new tree */
    mode_t old_type;    /* 0 if the old tree has nothing of that name */
    int file;           /* open in the new tree, if it is a regular file or a directory; or -1 */
};

struct change_visitor {
    /* It is new or different. A directory comes before what it holds. */
    int (*changed)(void *context, const struct change *change, struct err *e);
    /* Once more for such a directory, after what it holds. May be NULL. */
    int (*left)(void *context, const struct change *change, struct err *e);
    /* Only the old tree has it. May be NULL. */
    int (*removed)(void *context, const struct change *change, struct err *e);
    void *context;
    /* Whether it, and all beneath it, can be passed over. If NULL, changes_is_shared() decides. */
    bool (*is_same)(void *context, const struct change *change, const struct stat *old);
};

bool changes_is_shared(const struct stat *a, const struct stat *b);

/* A visitor may make the old tree like the new one as it goes. */
int changes_walk(int from, int onto, const struct change_visitor *visitor, struct err *e);
