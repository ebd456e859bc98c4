/* Commands and tool calls in a sandbox. A job wakes its sandbox, and keeps it from being idle. */
#pragma once

#include "protocol/runner.h"
#include "sandbox/sandbox.h"

#define SERVICE_ID_PREFIX "service."

enum job_end {
    JOB_EXITED,    /* `code` is the status */
    JOB_SIGNALLED, /* `code` is the signal */
    JOB_TIMED_OUT,
    JOB_OUT_OF_MEMORY,
    JOB_KILLED,
    JOB_ANSWERED, /* a tool call: `is_error`, `media` and `body`; a question: `body` */
    JOB_REFUSED,  /* it never ran: `code` is an enum runner_failure, and `error` says why */
    JOB_LOST,     /* the sandbox went away or failed to start: `error` says why */
};

/* Most of this comes from the runner, and is no more trustworthy than the tenant. */
struct job_outcome {
    enum job_end end;
    uint32_t code;
    struct err error;
    bool is_error, timed_out;
    enum tool_media media;
    struct span body;
    const char *directory; /* where bash's shell is now; NULL if the runner did not say */
};

/* Embed it, and start it as {0} but for the callbacks. Only `finished` is required. */
struct job {
    /* The request is going to the runner. Leave the job open in here. */
    void (*sending)(struct job *job);
    void (*started)(struct job *job);
    void (*output)(struct job *job, int stream, struct span bytes);
    /*
     * Output that is no longer kept. `offsets` is still at its start. Leave the job
     * open in here.
     */
    void (*gap)(struct job *job, int stream, uint64_t size);
    void (*input_taken)(struct job *job);
    /* The job is closed by then, and may be freed or started again in here. */
    void (*finished)(struct job *job, const struct job_outcome *outcome);

    bool is_hook;                      /* so it does not wait for the hook, as other jobs do */
    bool despite_budget, for_this_run; /* as for a sandbox_user */
    bool sent;                         /* whether the runner may have heard of it */
    /* It neither wakes its sandbox nor keeps it awake, and takes no input or orders. */
    bool unnoticed;
    uint32_t pid;        /* in the sandbox, once it has started */
    uint64_t offsets[2]; /* of the next byte of each stream, as `output` leaves them */

    /* The rest is the module's own. */
    char *id;
    bool wants_kill;
    struct sandbox_user user;
    struct buf request;
    struct channel *channel;
    struct channel *killing;
    struct timer timer;
};

/* NULL and empty fields come from the policy and the image. */
struct command_spec {
    struct strings argv;
    struct strings env; /* on top of the policy's */
    const char *user;
    const char *directory;
    bool from_home; /* the user's home takes the place of the working directory */
    uint32_t flags; /* enum runner_exec_flags */
    uint64_t timeout_ms;
    uint32_t rows, columns;
    struct span input;        /* without EXEC_INPUT: all of it, as a file, up to about 4 MiB */
    const char *label, *note; /* with EXEC_LISTED; the second is for a front end to read back */
};

/* Adds the words that run shell text in bash, or in sh where there is none, after `prelude`. */
void command_from_shell_text(struct strings *argv, const char *prelude, const char *text);
/* A policy's shell text, with the session's id and metadata in its environment. */
void command_spec_from_policy(struct command_spec *spec, const struct sandbox *sandbox,
                              const struct policy_command *command);
/* The same, with standard error going to standard output. */
void command_spec_with_one_output(struct command_spec *spec, const struct sandbox *sandbox,
                                  const struct policy_command *command);
void command_spec_free(struct command_spec *spec);
/* Appends a "context" of protocol/runner.h. */
void command_put_context(struct buf *request, const struct sandbox *sandbox,
                         const struct command_spec *command);

/* The id in a job's name, or NULL if that is not a caller's command. */
const char *command_id_of(const char *job);
/* The caller frees these two. The second is the start of the command as one would type it. */
char *command_job_name(const char *id);
char *command_label(const struct strings *argv);

/* If the runner knows the id, these take that job up and start nothing. */
void job_run_command(struct job *job, struct sandbox *sandbox, const char *id,
                     const struct command_spec *command);
/* `input` is from tool_input_put(). `directory`, if any, is for a thread that has no shell yet. */
void job_call_tool(struct job *job, struct sandbox *sandbox, const char *id, const char *thread,
                   const char *directory, struct span input);
/* Takes up a job that an earlier daemon started. One that never began is FAILED_UNKNOWN_JOB. */
void job_attach(struct job *job, struct sandbox *sandbox, const char *id);

/* The same, from these offsets on. */
void job_attach_at(struct job *job, struct sandbox *sandbox, const char *id,
                   const uint64_t offsets[2], enum runner_interest interest);
/* Any request that RUNNER_DONE answers; `fields` follow the id. */
void job_ask(struct job *job, struct sandbox *sandbox, enum runner_frame type, const char *id,
             struct span fields);
/* False unless the frame is a valid last one. The outcome points into it. */
bool job_read_outcome(struct wire_frame *frame, struct job_outcome *outcome);

/* For a command that has started. Wait for `input_taken` before sending more. */
void job_send_input(struct job *job, struct span bytes);
void job_end_input(struct job *job);
/* Ends a RUNNER_FEED; `finished` follows. */
void job_sync_input(struct job *job);
void job_signal(struct job *job, int signal);
void job_resize(struct job *job, uint32_t rows, uint32_t columns);
/* While it is paused, the command blocks once the buffers on the way are full. */
void job_pause_output(struct job *job, bool paused);

/* Ends its whole process tree; `finished` follows. */
void job_kill(struct job *job);
/* Stops listening, and leaves the job running. Does nothing to a closed job. */
void job_close(struct job *job);

/* These do not wake a stopped sandbox, which has nothing left to forget. */
void job_release(struct sandbox *sandbox, const char *id);
/* Kills it, and then releases it. */
void job_abandon(struct sandbox *sandbox, const char *id);
void job_close_shell(struct sandbox *sandbox, const char *thread);
