/*
 * The launcher keeps no state. It forks a worker for each request, and all that is
 * known of a sandbox lies in that sandbox's directory, under a lock. So no request waits for
 * another, and a launcher that is killed loses nothing.
 */
#pragma once

#include <stdbool.h>

#include "base/io.h"
#include "protocol/launcher.h"

struct launcher {
    bool private;      /* its sandboxes are throwaway ones, and die with it */
    bool has_reflinks; /* without a pool */
    int home;          /* holds a directory for each sandbox */
    int warm;          /* the same for warm ones */
    int layers;
    int templates;
    int programs;
    int runner, layer_tool; /* sealed copies; a private launcher seldom needs the second */
    /* A private launcher's permits: those of its first request, sent before any sandbox ran. */
    struct buf permits;
};

/* One request, in its worker. */
struct task {
    const struct launcher *launcher;
    const struct launcher_request *request;
    struct io_fds fds; /* the reply socket, then what the verb takes */
};

/* request.c */
/* Waits for a valid request, and refuses the others. False once the socket's peer has gone. */
bool request_next(int socket, struct launcher_request *request, struct io_fds *fds);
int request_check(const struct launcher_request *request, size_t size, size_t fd_count,
                  struct err *e);
/* Fails unless root has permitted all that the request asks of the host. `dir` is the sandbox's. */
int request_permit(const struct task *task, int dir, struct err *e);

void task_run(const struct task *task);
/* With no handles. An error whose code is 0 is a success. */
void task_reply(int socket, const struct err *e);

/* warm.c. The whole life of a warm sandbox, up to its deletion or LAUNCHER_KEEP. */
int warm_serve(const struct task *task, struct err *e);

/*
 * rootfs.c. Mounts the layers while a worker makes the disk, so that the worker
 * finds them ready. If it fails, the worker will too, and say why.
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
/* Deletes the sandboxes in a home. Unless it `waits`, it leaves those that are locked. */
void scratch_clear(int home, bool waits, int layers);
/* Deletes what belongs to private launchers and warm workers that have let go of their lock. */
void scratch_sweep(int scratch, const struct launcher *launcher);
/* Deletes the disks in the pool that have lost their directories, and returns its free space. */
void pool_sweep(const struct launcher *launcher);
