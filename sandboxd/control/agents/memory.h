/*
 * A session's memory stores, as folders in its sandbox that are kept in step with the API.
 * Whenever an answer below may have changed, the module calls session_reconsider().
 */
#pragma once

#include "core/registry.h"
#include "protocol/runner.h"
#include "sandbox/sandbox.h"

struct session;
struct memory;

/* NULL if the session, as the API describes it, has no memory stores. */
struct memory *memory_open(struct session *session, const cJSON *description);
/*
 * Called before the session enters a sandbox, each time. Makes the folders of the read-only stores
 * on the host, which may still be empty, and names them with sandbox_set_shares().
 */
void memory_share(struct memory *memory, struct sandbox *sandbox);
bool memory_has_shares(const struct memory *memory);
/*
 * 1 once every store is in this sandbox, which is running and may be a new one; 0 while it works
 * on that. -1 if a store cannot be had, for the agent to be told; the next call tries again.
 */
int memory_mount(struct memory *memory, struct sandbox *sandbox, struct err *e);

/* Embed it, and start it as {0} but for the callback. */
struct memory_wait {
    /*
     * Never runs from inside memory_after_call(). `note` may be NULL. If `failed`, it is the call's
     * whole result; otherwise it is a line to add to the result.
     */
    void (*done)(struct memory_wait *wait, const char *note, bool failed);

    /* The rest is the module's own. */
    struct memory *memory; /* NULL unless it is waiting */
    TAILQ_ENTRY(memory_wait) link;
    enum {
        MEMORY_WAIT_QUEUED,
        MEMORY_WAIT_SYNCING,
        MEMORY_WAIT_OVER
    } phase;
    enum tool_kind tool;
    struct memory_store *store; /* that a write went to, at `path` */
    char *path, *note;
    bool was_cancelled, may_undo, failed;
    struct timer deadline;
};

/*
 * A call has ended, and its result waits for this, for 30 s at most. `path` is the `file_path` of
 * a write or an edit that worked, as the model gave it, and else NULL. A custom tool counts as
 * bash. The sandbox is running.
 */
void memory_after_call(struct memory *memory, struct memory_wait *wait, struct sandbox *sandbox,
                       enum tool_kind tool, const char *path, bool was_cancelled);
/* Does nothing to one that is not waiting. */
void memory_abandon(struct memory_wait *wait);
/* The session has begun to wait for others, with its sandbox running: upload what has changed. */
void memory_on_idle(struct memory *memory, struct sandbox *sandbox);
/*
 * The session is ending: true once the last pass is over, which takes 30 s at most. A `clean` end
 * gets a full sync, any other uploads alone. `sandbox` is NULL unless it is running. If the
 * session is taken up again in between, the calls above simply go on.
 */
bool memory_flush(struct memory *memory, struct sandbox *sandbox, bool clean);
/* At any moment, and on NULL. */
void memory_close(struct memory *memory);

/* Its files are going back to older ones, which must not pass for the agent's edits. */
void memory_note_restore(struct db *db, const char *sandbox);
/* A sandbox is being deleted: removes whatever is kept for it on the host. */
void memory_forget_sandbox(struct db *db, const char *sandbox);
/* At start: finishes what the last daemon was killed in the middle of. */
void memory_forget_strays(const struct registry *registry);
