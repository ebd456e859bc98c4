/*
 * Callers' commands, for any front end. The runner keeps them, so they outlast the daemon. At a
 * stop, it hands over any unread output. Their ids cannot name a tool call or a hook.
 */
#pragma once

#include "core/db.h"
#include "sandbox/services.h"

#define ENTRY_COMMAND ENTRY_SERVICE

/* commands.c */
/*
 * Starts it, or takes up the one that has this id. With EXEC_BACKGROUND, call
 * commands_keep_awake() once it has started.
 */
void command_start(struct job *job, struct sandbox *sandbox, const char *id,
                   const struct command_spec *spec);
/* Fails if the sandbox can have no such command. Call it first, so as not to wake it in vain. */
int command_check(const struct sandbox *sandbox, const char *id, struct err *e);
void command_attach(struct job *job, struct sandbox *sandbox, const char *id,
                    const uint64_t offsets[2], enum runner_interest interest);
/* As job_ask(). A NULL id is for RUNNER_LIST, and stands for all. */
void command_ask(struct job *job, struct sandbox *sandbox, enum runner_frame type, const char *id,
                 struct span fields);
/* For an id that neither the runner nor an earlier run has. */
int command_refuse_unknown(const struct sandbox *sandbox, const char *id, struct err *e);
/* The error in an outcome that is JOB_REFUSED or JOB_LOST, with the code that callers go by. */
struct err command_failure(const char *id, const struct job_outcome *outcome);
/* Whether the runner has said that it has no such command. */
bool command_is_unknown(const struct job_outcome *outcome);

/* description.c */
/* Whether the runner refused the request itself, so that there is no exit status. */
bool command_was_refused(const struct job_outcome *outcome);

struct command_ending {
    const char *name;
    uint32_t status;
};

/* `why` gets the explanation, unless it simply exited or got a signal. */
struct command_ending command_ending_of(const struct sandbox *sandbox,
                                        const struct job_outcome *outcome, struct err *why);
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

/* Passes the valid items to `visit`, and no more of them than an honest runner can have. */
void commands_each(struct span records,
                   void (*visit)(const struct command_record *record, void *context),
                   void *context);
/* An array, the oldest first, from the answer to RUNNER_LIST. An id counts only once. */
cJSON *commands_describe(const struct sandbox *sandbox, struct span records);

/* ended.c: the commands of earlier runs. The first takes the answer to RUNNER_SHUT_DOWN. */
void ended_commands_save(struct sandbox *sandbox, struct span answer);
/* With no id, all of the sandbox's. */
void ended_commands_forget(const struct sandbox *sandbox, const char *id);
/*
 * For a move to another host. The first answers with one row: their "count", and "commands" as JSON
 * text. The second takes a JSON object with that member.
 */
void ended_commands_export(const struct sandbox *sandbox, struct db_wait *wait);
void ended_commands_import(struct db *db, const char *sandbox, const char *json);

/* Embed it, and start it as {0} but for the callback. */
struct ended_query {
    /* `records` are as RUNNER_LIST gives them. `output` has the end of each stream. */
    void (*done)(struct ended_query *query, struct span records, const struct span output[2]);
    struct db_wait wait;
    const struct sandbox *stopping; /* while it waits for that one's runner to hand them over */
    const char *id;
    LIST_ENTRY(ended_query) link;
};

/* With no id, all of them, and no output. The id must last as long as the query. */
void ended_commands_read(struct ended_query *query, const struct sandbox *sandbox, const char *id);
void ended_query_abandon(struct ended_query *query);
/* For supervision.c: its state changed. */
void ended_commands_note_state(const struct sandbox *sandbox);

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
/* Optional: the history would learn of the ending by itself, but later. */
void history_note_end(const struct sandbox *sandbox, const char *id,
                      const struct job_outcome *outcome);
/* The last endings of a run, from the answer to RUNNER_SHUT_DOWN. */
void history_note_shutdown(struct sandbox *sandbox, struct span answer);
/* For supervision.c: its services start; a sandbox is recovered; its state changes. */
void history_note_services(struct sandbox *sandbox);
void history_inherit(struct sandbox *sandbox);
void history_note_state(struct sandbox *sandbox);

/* supervision.c */
/* Keeps the sandbox from being idle, unless it is paused, until it has no background command. */
void commands_keep_awake(struct sandbox *sandbox);
