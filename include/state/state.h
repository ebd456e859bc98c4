/* The state directory. docs/reference/state.md has its layout. */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

#include "base/err.h"

#define STATE_IMAGES "images"           /* NAME.json; the control plane may read these */
#define STATE_LAYERS "layers"           /* see state/layers.h */
#define STATE_SANDBOXES "sandboxes"     /* ID/, for the daemon's sandboxes */
#define STATE_SCRATCH "scratch"         /* OWNER/ID/, for those that die with their launcher */
#define STATE_WARM "warm"               /* ID/, for those that nobody has kept yet */
#define STATE_TEMPLATES "templates"     /* empty disks, by size */
#define STATE_BUILD_CACHE "build-cache" /* see common/image/build/cache.h */
#define STATE_CONTROL "control"         /* the control plane's own files */
#define STATE_GATEWAY "gateway"         /* the gateway's */
#define STATE_SECRETS "secrets"         /* see state/secrets.h */
#define STATE_SOCKET "api.sock"
#define STATE_POOL_SOCKET "pool.sock" /* see pool.h */

/* In STATE_CONTROL. It tells the next control plane of a drain, and each supervisor removes it. */
#define STATE_DRAIN_MARK "draining"

const char *state_path(void);
const char *config_path(void);
/*
 * Opens the state directory, which only root may enter, and checks its format. If it is missing,
 * it is made when `create` is set; otherwise the failure has the code ENOENT.
 */
int state_open(bool create, struct err *e);
/* Has earlier releases refuse it from now on. The cause of a failure is in errno. */
int state_raise_format(int state);
/* Of a socket in that directory, whose own path may be too long for one. */
struct sockaddr_un state_address(int state, const char *name);
