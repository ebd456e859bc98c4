/* Keeps the sandbox's /proc/meminfo true to its cgroup. */
#pragma once

#include "loop.h"

/* Once, before anything of the tenant's runs. */
int meminfo_start(struct loop *loop);
/* Makes it current, and for a moment lets it be opened without waiting: by the runner, too. */
void meminfo_release(void);
