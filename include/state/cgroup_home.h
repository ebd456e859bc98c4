/* Where sandboxes' cgroups go: beneath the group that sandboxd was started in. */
#pragma once

#include <stdbool.h>

#include "base/err.h"
#include "base/mem.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUP_PREFIX "sandboxd-" /* and a sandbox's id */
/* A variable that names a group beside sandboxd's own, to be used in its place. */
#define CGROUP_SIBLING "SANDBOXD_CGROUP"

enum controller {
    CONTROLLER_CPU,
    CONTROLLER_CPUACCT,
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_FREEZER,
    CONTROLLER_IO, /* the only one that a host may lack */
    CONTROLLER_COUNT,
};

/* Whether the controllers are on cgroup v2. */
bool cgroup_is_unified(void);
/* The writable directory to make groups in, which on v2 is one for all. The caller frees it. */
char *cgroup_home(enum controller controller, struct err *e);
/* The environment with which a launcher finds the same directory. */
char *const *cgroup_home_variables(void);
/* The same for a copy of the command, which is then never started again in a scope. */
void cgroup_home_hand_down(struct strings *variables);
/*
 * On v2, a group can hand its controllers down only while it holds no process, so the caller moves
 * into a leaf of it. If systemd has not delegated the group to the caller alone, as in a login
 * shell, this starts the whole command again in a scope of its own, and does not return.
 */
int cgroup_home_claim(struct err *e);
/* Call it first in main(): it gives a command that was started again its arguments back. */
void cgroup_home_restore_arguments(int *argc, char ***argv);
