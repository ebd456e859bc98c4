/* Finding and starting sandboxd's own programs, in ../libexec/sandboxd beside the command. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/io.h"
#include "protocol/launcher.h"
#include "protocol/program_names.h"

/* The directory of the programs. The caller frees its path. */
char *programs_path(struct err *e);
int programs_open(struct err *e);

/* The unprivileged user that whatever talks to sandboxes or to the network runs as. */
struct service_user {
    uid_t uid;
    gid_t gid;
};

struct service_user service_user_find(void);
/* The gateway has one of its own: it reads secrets, and none of the control plane's files. */
struct service_user gateway_user_find(void);
/* The courier has its own too, or the control plane could read its memory as it starts. */
struct service_user courier_user_find(void);
/* So has the packer, or the courier could read the packer's. */
struct service_user packer_user_find(void);
/* Opens a directory of the state that belongs to `user`, making it or handing it over. */
int service_home_open(int state, const char *name, struct service_user user, mode_t mode,
                      struct err *e);
/* For good: no groups, no capabilities, and no way to gain any. */
int service_user_become(struct service_user user, struct err *e);

/* For a child about to exec: no signal stays ignored. */
void signals_reset(void);

struct program {
    const char *name;
    const char *file;         /* to run under that name; NULL for the program of that name */
    int folder;               /* of the programs; the command itself leaves it 0, and finds them */
    const char *argument;     /* or NULL */
    char *const *environment; /* or NULL for none */
    struct io_fds fds;        /* its descriptors from 3 up; standard error is shared */
    const struct service_user *user; /* or NULL to stay root */
};

/* Starts it in a session of its own, out of reach of the terminal's signals. */
pid_t program_start(const struct program *program, struct err *e);
/*
 * The same, with one end of a new socket of that type in place of its first descriptor. The other
 * end goes to `*socket` if it succeeds.
 */
pid_t program_connect(struct program program, int type, int *socket, struct err *e);
/* Runs PROGRAM_LAYER as the caller, with its errors in `report`. A stream of -1 stays as it is.
 */
pid_t layer_tool_start(char *const *argv, int input, int output, int report, struct err *e);

/* Sends a request with `count` descriptors, and returns the socket that the reply will come on. */
int launcher_send(int launcher, struct launcher_request *request, const int *fds, size_t count,
                  struct err *e);
/* Fails if the request did. */
int launcher_receive(int socket, struct launcher_reply *reply, struct io_fds *handles,
                     struct err *e);

/* A launcher of the caller's own. Its sandboxes end when it does, and it ends with its caller. */
struct private_launcher {
    int socket;
    pid_t pid; /* 0 if it is borrowed */
};

/*
 * Needs root. Call it before any input is read, for the sake of cgroup_home_claim().
 */
int private_launcher_start(int state, struct private_launcher *launcher, struct err *e);
/*
 * Instead of starting one, claims a daemon's warm sandbox with `request` and borrows its launcher.
 * It sets the request's id. False if no warm sandbox fits.
 */
bool private_launcher_borrow(int state, struct launcher_request *request,
                             struct private_launcher *launcher);
/* Returns once everything that the launcher made is gone. */
void private_launcher_finish(struct private_launcher *launcher);
/* Sends a request with `count` descriptors besides the reply socket, and waits for the reply. */
int private_launcher_call(const struct private_launcher *launcher, struct launcher_request *request,
                          const int *fds, size_t count, struct err *e);
