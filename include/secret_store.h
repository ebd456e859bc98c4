/* Tenants' secrets: a file each, under STATE_SECRETS. `secrets` is that directory. */
#pragma once

#include "buf.h"
#include "err.h"

#define SECRET_MAX_SIZE (16 * KiB)

/* Appends the value. ENOENT, with the remedy, if the tenant has none of that name. */
int secret_read(int secrets, const char *tenant, const char *name, struct buf *value,
                struct err *e);
