/* Signals a keeper's descendants. It needs no fork, so it works at the limit of processes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A moment in the order in which processes start. Every process is younger than {0}. */
struct moment {
    uint64_t tick;  /* the unit of a start time in /proc, which spans many forks */
    pid_t last_pid; /* orders the processes of that tick */
};

/*
 * `main`, and those children of the keeper or of `main` that are younger than `since`, with all of
 * their descendants.
 */
struct sweep {
    pid_t keeper;
    pid_t main; /* 0 if it has ended, or is not known yet */
    struct moment since;
};

struct moment moment_now(void);
/* Returns false if it is certain that there was nobody to signal. */
bool sweep_signal(const struct sweep *sweep, int signal);
