/*
 * Decides when a session's memory stores sync. They all sync together, in rounds, one round at a
 * time. A call's result waits for the first round that begins after the call has ended.
 */
#include <sys/param.h>

#include "memory.h"
#include "memory/memory_notes.h"
#include "memory/memory_resources.h"
#include "memory/memory_sync.h"
#include "session.h"

#define FULL_SYNC_INTERVAL_MS 15000
/* A large memory store syncs less often, so that listing it averages one request a second. */
#define INTERVAL_PER_MEMORY_MS 10
#define COMMAND_LIMIT_MS 5000
#define WRITE_LIMIT_MS 30000
#define FLUSH_LIMIT_MS 30000

struct memory {
    struct session *session;
    struct store_context context;
    struct memory_store stores[MAX_STORES];
    size_t count;
    struct err flaw; /* in the session's resources */
    TAILQ_HEAD(, memory_wait) waits;
    enum {
        FLUSH_NOT_ASKED,
        FLUSH_RUNNING,
        FLUSH_OVER
    } flush;
    struct timer flush_deadline;
};

static bool is_syncing(const struct memory *memory)
{
    for (size_t i = 0; i < memory->count; i++)
        if (memory->stores[i].sync)
            return true;
    return false;
}

static void want(struct memory_store *store, enum sync_kind kind)
{
    if (!store->is_read_only || kind == SYNC_FULL)
        store->wanted = MAX(store->wanted, kind);
}

static void want_all(struct memory *memory, enum sync_kind kind)
{
    for (size_t i = 0; i < memory->count; i++)
        want(&memory->stores[i], kind);
}

static void want_due_syncs(struct memory *memory)
{
    for (size_t i = 0; i < memory->count && memory->flush == FLUSH_NOT_ASKED; i++) {
        struct memory_store *store = &memory->stores[i];
        uint64_t interval_ms = MAX(FULL_SYNC_INTERVAL_MS, store->listed * INTERVAL_PER_MEMORY_MS);

        if (!(store->sync && store->sync->kind >= SYNC_FULL) &&
            loop_now() >= store->full_sync_at + interval_ms)
            want(store, SYNC_FULL);
    }
}

static void on_wait_over(struct timer *timer)
{
    struct memory_wait *wait = CONTAINER_OF(timer, struct memory_wait, deadline);
    auto_free char *note = wait->note;
    bool failed = wait->failed;

    wait->note = NULL;
    memory_abandon(wait);
    wait->done(wait, note, failed);
}

static void end_wait(struct memory_wait *wait, bool was_synced)
{
    struct memory *memory = wait->memory;

    wait->phase = MEMORY_WAIT_OVER;
    if (wait->store)
        wait->note = notes_after_write(wait->store, wait->path, was_synced, &wait->failed);
    else if (wait->tool == TOOL_BASH)
        wait->note = notes_after_command(memory->stores, memory->count, wait->was_cancelled);
    timer_start(&wait->deadline, 0, on_wait_over);
}

static void on_wait_overdue(struct timer *timer)
{
    end_wait(CONTAINER_OF(timer, struct memory_wait, deadline), false);
}

static void join_round(struct memory_wait *wait)
{
    struct memory_store *store = wait->store;

    wait->phase = MEMORY_WAIT_SYNCING;
    if (store && strcmp(wait->path, MEMORY_MARKER) == 0)
        store->guards_marker = !store->problem;
    else if (store && wait->may_undo)
        store_file(store, wait->path)->must_save = true;
}

/* `sandbox` is running. */
static void start_round(struct memory *memory, struct sandbox *sandbox)
{
    struct memory_wait *wait;

    if (is_syncing(memory))
        return;
    for (size_t i = 0; i < memory->count; i++)
        if (memory->stores[i].wanted)
            store_tidy(&memory->stores[i]);
    TAILQ_FOREACH (wait, &memory->waits, link)
        if (wait->phase == MEMORY_WAIT_QUEUED)
            join_round(wait);
    for (size_t i = 0; i < memory->count; i++)
        if (memory->stores[i].wanted)
            sync_start(&memory->stores[i]);
    if (is_syncing(memory) && !memory->context.user.sandbox)
        sandbox_enter(sandbox, &memory->context.user);
}

/* Whatever was cut off is picked up by a later sync, from the baselines. */
static void give_up(struct memory *memory)
{
    struct memory_wait *wait;

    for (size_t i = 0; i < memory->count; i++) {
        sync_abort(&memory->stores[i]);
        memory->stores[i].wanted = SYNC_NONE;
    }
    TAILQ_FOREACH (wait, &memory->waits, link)
        if (wait->phase != MEMORY_WAIT_OVER)
            end_wait(wait, false);
    sandbox_leave(&memory->context.user);
    timer_stop(&memory->flush_deadline);
    if (memory->flush == FLUSH_RUNNING)
        memory->flush = FLUSH_OVER;
}

static void on_sandbox_lost(struct sandbox_user *user, const struct err *why)
{
    struct memory *memory = CONTAINER_OF(user, struct memory, context.user);

    give_up(memory);
    session_reconsider(memory->session);
}

/* A full sync follows the uploads that a call waited for, so that its result is not held up. */
static void on_synced(struct store_context *context)
{
    struct memory *memory = CONTAINER_OF(context, struct memory, context);
    struct memory_wait *wait;

    if (is_syncing(memory))
        return;
    TAILQ_FOREACH (wait, &memory->waits, link) {
        if (wait->phase == MEMORY_WAIT_SYNCING) {
            end_wait(wait, true);
            want_due_syncs(memory);
        }
    }
    if (context->user.sandbox)
        start_round(memory, context->user.sandbox);
    if (!is_syncing(memory))
        give_up(memory);
    session_reconsider(memory->session);
}

/* False if nothing can be synced there. */
static bool bind_sandbox(struct memory *memory, const struct sandbox *sandbox)
{
    if (strcmp(memory->context.disk, sandbox->disk_id) != 0) {
        give_up(memory);
        memcpy(memory->context.disk, sandbox->disk_id, sizeof sandbox->disk_id);
        memcpy(memory->context.sandbox, sandbox->id, sizeof sandbox->id);
        for (size_t i = 0; i < memory->count; i++) {
            memory_store_reset(&memory->stores[i]);
            if (memory->stores[i].is_read_only)
                memory->stores[i].host_path = folder_host_path(sandbox->id, i);
        }
    }
    return !memory->flaw.code && sandbox_is_usable(sandbox);
}

/* The session is at work again, if it ever began to end. */
static void call_off_flush(struct memory *memory)
{
    memory->flush = FLUSH_NOT_ASKED;
    timer_stop(&memory->flush_deadline);
    for (size_t i = 0; i < memory->count; i++)
        memory->stores[i].wanted = MIN(memory->stores[i].wanted, SYNC_FULL);
}

struct memory *memory_open(struct session *session, const cJSON *description)
{
    if (!resources_have_stores(description))
        return NULL;

    struct memory *memory = mem_new(struct memory);
    memory->session = session;
    memory->context = (struct store_context){.scope = &session->scope,
                                             .db = session->agents->db,
                                             .user.lost = on_sandbox_lost,
                                             .synced = on_synced};
    TAILQ_INIT(&memory->waits);
    if (resources_read(description, memory->stores, &memory->count, &memory->flaw) < 0)
        api_scope_fail(&session->scope, "cannot use the session's memory stores",
                       memory->flaw.text);
    for (size_t i = 0; i < memory->count; i++)
        memory->stores[i].context = &memory->context;
    return memory;
}

/* A folder that cannot be made is left out here, and reported by the sync that tries again. */
void memory_share(struct memory *memory, struct sandbox *sandbox)
{
    auto_strings struct strings shares = {0};

    bind_sandbox(memory, sandbox);
    if (memory->flaw.code || sandbox_is_deleting(sandbox))
        return;
    for (size_t i = 0; i < memory->count; i++) {
        const struct memory_store *store = &memory->stores[i];
        struct err e = {0};

        if (store->is_read_only &&
            (store->is_mounted || folder_make_on_host(store->host_path, &e) == 0)) {
            strings_add(&shares, store->host_path);
            strings_add(&shares, store->path);
        }
    }
    sandbox_set_shares(sandbox, &shares);
}

bool memory_has_shares(const struct memory *memory)
{
    for (size_t i = 0; i < memory->count; i++)
        if (memory->stores[i].is_read_only)
            return true;
    return false;
}

int memory_mount(struct memory *memory, struct sandbox *sandbox, struct err *e)
{
    bool can_sync = bind_sandbox(memory, sandbox);
    int result = 1;

    call_off_flush(memory);
    if (memory->flaw.code) {
        *e = memory->flaw;
        return -1;
    }
    for (size_t i = 0; i < memory->count; i++) {
        struct memory_store *store = &memory->stores[i];
        auto_free char *failure = store->mount_failure;

        store->mount_failure = NULL;
        if (failure && result >= 0)
            result = err_set(e, EIO, "cannot mount the memory store %s at %s: %s", store->id,
                             store->path, failure);
        else if (!store->is_mounted && result > 0)
            result = 0;
    }
    /* The end of a round that is running brings the caller back. */
    if (result == 0 && can_sync && !is_syncing(memory)) {
        for (size_t i = 0; i < memory->count; i++)
            if (!memory->stores[i].is_mounted)
                want(&memory->stores[i], SYNC_FULL);
        start_round(memory, sandbox);
    }
    return result;
}

/* An edit of a file that was unsaved before is never undone: that would destroy the only copy. */
static void await_write(struct memory *memory, struct memory_wait *wait, const char *given)
{
    auto_free char *path = memory_resolve(given);

    for (size_t i = 0; i < memory->count; i++) {
        struct memory_store *store = &memory->stores[i];
        const char *below = path_below(store->path, path);

        if (!below || store->is_read_only)
            continue;

        const struct memory_file *file = map_get(&store->files, below);
        wait->store = store;
        wait->path = mem_strdup(below);
        wait->may_undo = wait->tool == TOOL_WRITE || !file || !file_is_unsaved(file);
        want(store, SYNC_SAVE);
    }
}

static bool await_command(struct memory *memory, bool was_cancelled)
{
    bool may_have_changed = false;

    for (size_t i = 0; i < memory->count; i++) {
        want(&memory->stores[i], SYNC_SAVE);
        memory->stores[i].wants_restore |= was_cancelled;
        may_have_changed |= !memory->stores[i].is_read_only;
    }
    return may_have_changed;
}

void memory_after_call(struct memory *memory, struct memory_wait *wait, struct sandbox *sandbox,
                       enum tool_kind tool, const char *path, bool was_cancelled)
{
    bool can_sync = bind_sandbox(memory, sandbox);

    call_off_flush(memory);
    *wait = (struct memory_wait){
        .done = wait->done, .memory = memory, .tool = tool, .was_cancelled = was_cancelled};
    TAILQ_INSERT_TAIL(&memory->waits, wait, link);
    if (path)
        await_write(memory, wait, path);

    bool must_wait = tool == TOOL_BASH ? await_command(memory, was_cancelled) : wait->store != NULL;
    if (must_wait && can_sync) {
        timer_start(&wait->deadline, wait->store ? WRITE_LIMIT_MS : COMMAND_LIMIT_MS,
                    on_wait_overdue);
    } else {
        end_wait(wait, false);
        want_due_syncs(memory);
    }
    if (can_sync)
        start_round(memory, sandbox);
}

void memory_abandon(struct memory_wait *wait)
{
    if (!wait->memory)
        return;
    TAILQ_REMOVE(&wait->memory->waits, wait, link);
    timer_stop(&wait->deadline);
    free(wait->path);
    free(wait->note);
    *wait = (struct memory_wait){.done = wait->done};
}

void memory_on_idle(struct memory *memory, struct sandbox *sandbox)
{
    if (!bind_sandbox(memory, sandbox))
        return;
    want_all(memory, SYNC_UPLOAD);
    start_round(memory, sandbox);
}

static void on_flush_overdue(struct timer *timer)
{
    struct memory *memory = CONTAINER_OF(timer, struct memory, flush_deadline);

    api_scope_fail(&memory->session->scope, "the last sync of the memory stores was cut off",
                   "what is unsaved stays in the sandbox for the session's next turn");
    give_up(memory);
    session_reconsider(memory->session);
}

bool memory_flush(struct memory *memory, struct sandbox *sandbox, bool clean)
{
    if (memory->flush == FLUSH_NOT_ASKED && sandbox && bind_sandbox(memory, sandbox)) {
        want_all(memory, clean ? SYNC_FINAL : SYNC_UPLOAD);
        start_round(memory, sandbox);
        memory->flush = is_syncing(memory) ? FLUSH_RUNNING : FLUSH_OVER;
        if (memory->flush == FLUSH_RUNNING)
            timer_start(&memory->flush_deadline, FLUSH_LIMIT_MS, on_flush_overdue);
    }
    return memory->flush != FLUSH_RUNNING;
}

void memory_close(struct memory *memory)
{
    if (!memory)
        return;
    for (struct memory_wait *wait; (wait = TAILQ_FIRST(&memory->waits));)
        memory_abandon(wait);
    give_up(memory);
    for (size_t i = 0; i < memory->count; i++) {
        memory_store_reset(&memory->stores[i]);
        free(memory->stores[i].id);
        free(memory->stores[i].path);
    }
    free(memory);
}

/* A row with no path stands for all of its folder's. */
void memory_note_restore(struct db *db, const char *sandbox)
{
    db_run(db, NULL, DB_PROCESS_SAFE,
           "UPDATE OR REPLACE memory_baselines SET path = '' WHERE sandbox = ?", "t", sandbox);
}

void memory_forget_sandbox(struct db *db, const char *sandbox)
{
    db_run(db, NULL, DB_PROCESS_SAFE, "DELETE FROM memory_baselines WHERE sandbox = ?", "t",
           sandbox);
    folder_remove_from_host(sandbox);
}

void memory_forget_strays(const struct registry *registry)
{
    auto_strings struct strings sandboxes = {0};

    folder_list_on_host(&sandboxes);
    for (size_t i = 0; i < sandboxes.count; i++)
        if (!registry_find(registry, NULL, sandboxes.items[i]))
            memory_forget_sandbox(registry->db, sandboxes.items[i]);
}
