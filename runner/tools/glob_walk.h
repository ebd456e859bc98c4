/* Finds the regular files beneath a directory that match a pattern, in no fixed order. */
#pragma once

#include <sys/stat.h>

#include "glob_pattern.h"

/* Returns whether to go on. */
typedef bool glob_visit(void *context, const char *path, const struct stat *st);

/*
 * Enters no link, `.git` or `node_modules`, and passes over what it cannot read or show. Fails,
 * with errno, only if `top` cannot be opened.
 */
int glob_walk(const char *top, const struct buf *compiled, const struct glob_state *start,
              glob_visit *visit, void *context);
