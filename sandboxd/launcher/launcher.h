/*
 * The launcher keeps no state. It forks a worker for each request, and all that is
 * known of a sandbox lies in that sandbox's directory, under a lock. So no request waits for
 * another, and a launcher that is killed loses nothing.
 */
#pragma once

#include <stdbool.h>

#include "io.h"
#include "launcher_protocol.h"

struct launcher {
    bool private; /* its sandboxes are throwaway ones, and die with it */
    int home;     /* holds a directory for each sandbox */
    int layers;
    int templates;
    int programs;
    int runner, layer_tool; /* sealed copies; a private launcher seldom needs the second */
};

/* One request, in its worker. */
struct task {
    const struct launcher *launcher;
    const struct launcher_request *request;
    struct io_fds fds; /* the reply socket, then what the verb takes */
};

/* request.c */
int request_check(const struct launcher_request *request, size_t size, size_t fd_count,
                  struct err *e);

/* verbs.c */
bool peer_is_gone(int socket);
void task_run(const struct task *task);
void task_refuse(int socket, const struct err *e);

/*
 * rootfs.c. A private launcher would be idle while its worker makes the disk, so it mounts the
 * layers meanwhile, and the worker finds them ready. If it fails, the worker will too, and say why.
 */
void rootfs_premount(int layers, const struct launcher_request *request, struct io_fds *mounts);

/* network.c. The first works on the caller's own namespace; the second moves into the process's. */
int network_raise_loopback(struct err *e);
int network_open(int process, struct io_fds *listeners, struct err *e);

/* sealed.c: a copy of one of our programs that nobody can change, for use inside a sandbox. */
int sealed_copy(int programs, const char *name, struct err *e);

/* scratch.c */
/* Makes a private launcher's home, locked for as long as the descriptor is open. */
int scratch_claim(int scratch, struct err *e);
/* Deletes every sandbox in a home that the caller has locked. */
void scratch_clear(int home, int layers);
/* Deletes what belongs to private launchers that have let go of their lock. */
void scratch_sweep(int scratch, int layers);
