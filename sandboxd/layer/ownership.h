/* What --chown and --chmod say. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/err.h"

/* USER[:GROUP], by the accounts in `root`. With no group, a name has its own, and a number the same
 * one. */
int owner_find(int root, const char *text, uid_t *uid, gid_t *gid, struct err *e);
/* Changes `*mode` as chmod would, in octal or as in "u=rwX,go-w". */
int mode_apply(const char *text, bool is_dir, mode_t *mode, struct err *e);
