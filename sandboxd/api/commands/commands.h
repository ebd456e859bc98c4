/*
 * Callers' commands, for any front end. Only a sandbox's runner knows of them, so they last as long
 * as its run does, whatever becomes of the daemon. Their ids cannot name a tool call or a hook.
 */
#pragma once

#include "job.h"
#include "json.h"

#define ENTRY_COMMAND "entry"

/* commands.c */
/*
 * Starts it, or takes up the one that has this id. With EXEC_BACKGROUND, call
 * commands_keep_awake() once it has started.
 */
void command_start(struct job *job, struct sandbox *sandbox, const char *id,
                   const struct command_spec *spec);
/* Fails if the sandbox can have no such command. Ask first, or these would wake a stopped one. */
int command_check(const struct sandbox *sandbox, const char *id, struct err *e);
void command_attach(struct job *job, struct sandbox *sandbox, const char *id,
                    const uint64_t offsets[2], enum runner_interest interest);
/* As job_ask(). A NULL id is for RUNNER_LIST, and stands for all. */
void command_ask(struct job *job, struct sandbox *sandbox, enum runner_frame type, const char *id,
                 struct span fields);
/* The error in an outcome that is JOB_REFUSED or JOB_LOST, with the code that callers go by. */
struct err command_failure(const char *id, const struct job_outcome *outcome);
/* The id in a job's name, or NULL if that is not a caller's command. */
const char *command_id_of(const char *job);
/* The caller frees these two. The second is the start of the command as one would type it. */
char *command_job_name(const char *id);
char *command_label(const struct strings *argv);

/* description.c */
/* Whether it is a refusal of the request, where a shell would have had no status to give. */
bool command_was_refused(const struct job_outcome *outcome);
/* Whether its timeout, the memory limit or a budget ended it; `why` then says which. */
bool command_met_limit(const struct sandbox *sandbox, const struct job_outcome *outcome,
                       struct err *why);
/* Sets "ended", "exit_code", "signal" and "message". With no outcome, all are null. */
void command_describe_ending(cJSON *json, const struct sandbox *sandbox,
                             const struct job_outcome *outcome);

/* One item of the answer to RUNNER_LIST, which it points into. */
struct command_record {
    const char *id, *label, *user, *note;
    uint32_t flags, pid;
    uint64_t started_ms, ended_ms, sizes[2];
    bool has_ended;
    struct job_outcome outcome;
};

/* Passes the sound ones to `visit`, and no more of them than a sound runner has. */
void commands_each(struct span records,
                   void (*visit)(const struct command_record *record, void *context),
                   void *context);
/* An array, the oldest first, from the answer to RUNNER_LIST. */
cJSON *commands_describe(const struct sandbox *sandbox, struct span records);

/* history.c */
struct command_origin {
    char *caller, *user, *label;
};

struct command_origin command_origin_make(const char *caller, const struct sandbox *sandbox,
                                          const struct command_spec *spec);
void command_origin_free(struct command_origin *origin);
/* Call it as the request is sent, so that no runner can keep a command out of the audit log. */
void history_note_start(struct sandbox *sandbox, const char *id,
                        const struct command_origin *origin);
/* It would learn of the ending by itself, but later. */
void history_note_end(const struct sandbox *sandbox, const char *id,
                      const struct job_outcome *outcome);
/* For supervision.c: the entry command is asked for; the last daemon left it live; it changed. */
void history_note_entry(struct sandbox *sandbox);
void history_inherit(struct sandbox *sandbox);
void history_note_state(struct sandbox *sandbox);

/* supervision.c */
/* Keeps the sandbox from being idle, unless it is paused, until it has no background command. */
void commands_keep_awake(struct sandbox *sandbox);
