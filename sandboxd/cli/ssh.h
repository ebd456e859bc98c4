#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/err.h"

#define SSH_DOMAIN ".sandboxd"

/* In one step, and through a link, as dotfile managers make. */
int ssh_replace_file(const char *path, struct span text, mode_t mode, struct err *e);
/* Writes the sandbox's own `User` to a file in `folder`, or removes that if it needs none. */
int ssh_note_login(const char *folder, const char *sandbox, struct err *e);
