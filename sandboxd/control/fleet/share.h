/* A kind of thing that every host has a copy of. */
#pragma once

#include "parts.h"

struct sharing;

struct share {
    enum kind kind;
    bool never_changes; /* so only whether it exists is compared */
    void (*list)(const struct fleet *fleet, struct strings *names);
    /*
     * Leaves NULL if this host has none, and fails if that cannot be told. A value with `layers`
     * has the `host` that is to upload them.
     */
    int (*read)(const struct fleet *fleet, const char *name, cJSON **value);
    /* NULL removes it. Call share_applied() when done. Unset if only its own host writes one. */
    void (*apply)(struct fleet *fleet, struct sharing *sharing, const char *name,
                  const cJSON *value);
    /* Adds steps to the change that puts this host's own. May be NULL. */
    void (*publishing)(const struct fleet *fleet, struct change *change, const char *name);
    /* Likewise, to the one that removes it. */
    void (*withdrawing)(struct change *change, const char *name);
};

extern const struct share shared_keys, shared_secrets, shared_snapshots, shared_volumes,
    shared_images;

void share_applied(struct sharing *sharing, const struct err *failure);
