/* Mounts as descriptors: made detached, and attached only where a descriptor points. */
#pragma once

#include <stdint.h>
#include <sys/mount.h>

#include "base/err.h"

#define MOUNT_INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

/* A new filesystem. `options` is a list with commas, made of our own text alone. */
__attribute__((format(printf, 4, 5))) int mount_new(const char *type, unsigned attributes,
                                                    struct err *e, const char *options, ...);
/* Likewise for a filesystem that exists. It uses `options` up. */
int mount_reconfigure(int mount, char *options, struct err *e);
/* Sets the error from errno, with its remedy. */
int mount_fail(const char *type, struct err *e);
/* These three return -1 with errno set. The first gives O_PATH, and follows no link. */
int open_beneath(int dir, const char *path);
int mount_attach(int mount, int dir, const char *path);
/* Adds attributes; with a user namespace, rather than -1, it maps the ids through that too. */
int mount_restrict(int mount, uint64_t attributes, int user_namespace);
