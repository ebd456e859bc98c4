/* What the files of this folder share. */
#pragma once

#include "tenant.h"

struct tenants {
    struct registry *registry;
    const struct settings *settings;
    struct map keys; /* by id */
};

/* keys.c */
int keys_load(struct tenants *tenants, struct err *e);
