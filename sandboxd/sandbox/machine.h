/*
 * The state machine. Calls (sandbox.c) and replies (run.c) only note what is wanted or what has
 * happened; machine.c, from a timer, is the one place that acts on it and calls back.
 */
#pragma once

#include "sandbox.h"

void machine_note_change(struct sandbox *sandbox);
void machine_set_state(struct sandbox *sandbox, enum sandbox_state state);
void machine_set_reason(struct sandbox *sandbox, const struct err *reason);
void machine_set_paused(struct sandbox *sandbox, bool paused);
void machine_conclude_retirement(struct sandbox *sandbox);

/* Sends the request that the state calls for. Returns how long the sandbox can be left alone. */
uint64_t run_ask_launcher(struct sandbox *sandbox);
void run_continue_start(struct sandbox *sandbox);
void run_drop_handles(struct sandbox *sandbox);
