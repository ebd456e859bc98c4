/* Where sandboxes' cgroups go: beneath the group that sandboxd was started in. */
#pragma once

#include <stdbool.h>

#include "err.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Whether the controllers are on cgroup v2. */
bool cgroup_is_unified(void);
/* The directory to make groups in, for a v1 controller or, with "", for v2. The caller frees it. */
char *cgroup_home(const char *controller, struct err *e);
/*
 * On v2, a group can hand its controllers down only while it holds no process, so the caller moves
 * into a leaf of it. If the group is shared, as a login shell's is, this starts the whole command
 * again in a scope of its own from systemd, and does not return.
 */
int cgroup_home_claim(struct err *e);
/* Call it first in main(): it gives a command that was started again its arguments back. */
void cgroup_home_restore_arguments(int *argc, char ***argv);
