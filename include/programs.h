/* Finding and starting sandboxd's own programs, which lie in ../libexec/sandboxd beside the
 * command. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "launcher_protocol.h"

#define PROGRAM_LAUNCHER "sandboxd-launcher"
#define PROGRAM_RUNNER "sandboxd-runner"
#define PROGRAM_LAYER "sandboxd-layer"
#define PROGRAM_CONTROL "sandboxd-control"

/* Opens the directory of the programs. */
int programs_open(struct err *e);

/* A launcher of the caller's own. Its sandboxes end when it does, and it ends with its caller. */
struct private_launcher {
    int socket;
    pid_t pid;
};

/*
 * Needs root. Call it before any input is read: on a cgroup v2 host it may have to start the whole
 * command again inside a cgroup of its own.
 */
int private_launcher_start(int state, struct private_launcher *launcher, struct err *e);
/* Returns once everything that the launcher made is gone. */
void private_launcher_finish(struct private_launcher *launcher);
/* Sends a request with `count` descriptors besides the reply socket, and waits for the reply. */
int private_launcher_call(const struct private_launcher *launcher, struct launcher_request *request,
                          const int *fds, size_t count, struct err *e);
