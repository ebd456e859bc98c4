/*
 * The runner: pid 1 of a sandbox.
 *
 *   runner ─┬─ keeper ─── a command, and whatever it leaves behind
 *           ├─ keeper ─── a thread's shell, likewise
 *           └─ keeper ─── a task: a file tool, or other work on the tenant's files
 *
 * The tenant is hostile, so pid 1 opens none of its files and waits for none of its processes.
 * Whatever could block happens below a keeper, where it can be killed.
 */
#pragma once

#include <sys/resource.h>

#include "jobs/loop.h"

/* ledger.c's own, but for reading. */
struct ledger {
    TAILQ_HEAD(, record) records;
    size_t ended_count, awaited_count;
    struct job *background; /* stands for all that are awaited, and ends with the last of them */
    struct job *next_end;   /* ends with whichever ends next; NULL until somebody waits for that */
    struct timer trimming;
};

/* shutdown.c's own. */
struct shutdown {
    struct job *job; /* NULL unless one is under way */
    struct timer next_look;
    unsigned looks;
    uint64_t kill_at_ms, kill_at_cpu_ms;
};

/* run_limits.c's own, but for reading. The times are in ms since 1970, and 0 is no limit. */
struct limits {
    uint64_t number, grace_ms;
    uint32_t is_unified, millicores;
    uint64_t cpu_ms, lifetime_ends_ms, stop_at_ms, pause_at_ms;
    struct timer next_look;
    bool is_overdue, has_paused;
};

/* services.c's own. */
struct services {
    struct service *all;
    size_t count;
    uint64_t number;  /* rises with each change */
    struct job *news; /* ends at the next one; NULL until somebody waits for that */
    bool are_stopping;
};

struct runner {
    struct loop loop;
    struct watch listener;
    struct watch child_signals;
    struct rlimit open_files; /* the limit that the runner was given, and that commands get */
    size_t connection_count;
    size_t job_count;
    size_t drain_count;
    size_t thread_count;
    LIST_HEAD(, job) jobs; /* those that have an id */
    LIST_HEAD(, tree) trees;
    TAILQ_HEAD(, thread) threads; /* the one that has been idle longest first */
    TAILQ_HEAD(, drain) drains;   /* the oldest first */
    struct ledger ledger;
    struct shutdown shutdown;
    struct limits limits;
    struct services services;
};

/* Serves the descriptors of protocol/runner.h. It returns only if it cannot start. */
int runner_serve(void);
