/*
 * The state machine. Calls (sandbox.c) and replies (run.c) only note what is wanted or what has
 * happened; machine.c, from a timer, is the one place that acts on it and calls back.
 */
#pragma once

#include "sandbox/sandbox.h"

void machine_note_change(struct sandbox *sandbox);
void machine_set_state(struct sandbox *sandbox, enum sandbox_state state);
void machine_set_reason(struct sandbox *sandbox, const struct err *reason);
void machine_set_paused(struct sandbox *sandbox, bool paused);
/* Works the freezer, and leaves the state as it is. */
int machine_freeze(struct sandbox *sandbox, bool frozen);
/* As sandbox_stop() for a live one, and sandbox_delete(), with the whole reason. */
void machine_stop(struct sandbox *sandbox, const struct err *reason);
void machine_delete(struct sandbox *sandbox, const struct err *reason);

/* For a deadline that has come, and that deletes or stops. */
void retirement_begin_at_deadline(struct sandbox *sandbox);
/* `failure` is NULL if the command succeeded. */
void retirement_note_finish(struct sandbox *sandbox, const struct err *failure);

/* The second lets go of the run, whether or not the first was called or has had its answer. */
void shutdown_begin(struct sandbox *sandbox);
void shutdown_end(struct sandbox *sandbox);

void runner_limits_update(struct sandbox *sandbox);

void memory_kills_watch(struct sandbox *sandbox);
void memory_kills_report(struct sandbox *sandbox);

/* Sends the request that the state calls for. Returns how long the sandbox can be left alone. */
uint64_t run_ask_launcher(struct sandbox *sandbox);
void run_continue_start(struct sandbox *sandbox);
/*
 * The first leaves the handles that say how much of the host's disk the sandbox takes, since the
 * launcher has yet to write its cache out. The second drops those.
 */
void run_drop_handles(struct sandbox *sandbox);
void run_drop_disk_handles(struct sandbox *sandbox);

/* disk_use.c */
void disk_use_begin(struct sandbox *sandbox, const struct launcher_reply *reply);
