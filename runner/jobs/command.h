/* A job that runs a program, on pipes or on a terminal. */
#pragma once

#include <sys/ioctl.h>

#include "context.h"
#include "job.h"

struct command_request {
    struct strings argv;
    uint32_t flags; /* enum runner_exec_flags */
    uint64_t timeout_ms;
    struct winsize size;
    struct span input;
    const char *label, *note;
};

/* As pipe_open(), but a process that has changed its user can still open it as /dev/stdout. */
int command_open_pipe(int ends[2], int own);

/* The job owns the command. A failure ends the job. */
void command_start(struct job *job, struct context *context, const struct command_request *request);
/* Says that there may be room for more output. */
void command_resume(struct command *command);
/* Ends it as its timeout would. */
void command_expire(struct command *command);
/* Every process is about to be signalled. However it ends now, that is reported as `ending`. */
void command_note_shutdown(struct command *command, enum runner_ending ending);
void command_free(struct command *command);

/* These two do nothing once the command has ended. */
int command_signal(struct command *command, uint32_t signal, struct err *e);
int command_resize(struct command *command, struct winsize size, struct err *e);

/*
 * Takes bytes from the front of `input`, and drops them if nobody can read them any more. If either
 * returns false, call it again when the job wakes its readers.
 */
bool command_give_input(struct command *command, struct span *input);
bool command_end_input(struct command *command);
/*
 * Like the first, for bytes at `offset`, which moves on. What nobody can read is
 * left in `input`.
 */
bool command_feed(struct command *command, uint64_t *offset, struct span *input);
/* Fails if input at that offset would leave a hole. */
int command_check_offset(const struct command *command, uint64_t offset, struct err *e);
