/*
 * Automatic checkpoints. A call's end shows in the sandbox's events. From then until its checkpoint
 * is taken, new work waits, so that the next call's changes are not a part of it.
 */
#include <sys/param.h>

#include "catalog.h"

struct checkpointer {
    struct snapshots *snapshots;
    struct entry *entry; /* NULL once it has been deleted */
    char *call;
    bool is_taking, has_failed;
    bool knows_this_run;
    uint64_t due_since, taking_since; /* tickets; 0 for none */
    char disk_id[ID_LENGTH + 1];      /* that the last checkpoint was taken of */
    struct timer stepping, period;
    LIST_ENTRY(checkpointer) link;
};

struct checkpoints_wait {
    char *tenant;
    uint64_t ticket;
    void (*done)(void *owner);
    void *owner;
    LIST_ENTRY(checkpoints_wait) link;
};

const struct snapshot *checkpoints_latest(const struct snapshots *snapshots, const char *sandbox)
{
    const struct snapshot *it = NULL;

    while ((it = snapshots_previous(snapshots, it)))
        if (it->kind == SNAPSHOT_CHECKPOINT && strcmp(it->sandbox, sandbox) == 0)
            break;
    return it;
}

int checkpoints_around(const struct snapshots *snapshots, const struct entry *entry,
                       const char *call, const struct snapshot **before,
                       const struct snapshot **after, struct err *e)
{
    for (*after = NULL; (*after = snapshots_previous(snapshots, *after));)
        if ((*after)->call && strcmp((*after)->call, call) == 0 &&
            strcmp((*after)->sandbox, entry->sandbox->id) == 0)
            break;
    if (!*after)
        return err_set(e, ENOENT,
                       "the call \"%.100s\" has no checkpoint: it changed nothing, it is too old, "
                       "a stop cut it short, or the policy's checkpoints.every is not \"call\"; "
                       "`sandboxd snapshot ls` "
                       "lists those that are kept",
                       call);
    if (!(*after)->previous)
        return err_set(e, ENOENT,
                       "the checkpoint before the call \"%.100s\" failed; `sandboxd logs` says why",
                       call);
    *before = snapshots_find(snapshots, entry->tenant, (*after)->previous, e);
    return *before
               ? 0
               : err_set(e, ENOENT,
                         "the checkpoint from before the call \"%.100s\" has been removed", call);
}

static bool are_pending(const struct snapshots *snapshots, const char *tenant, uint64_t ticket)
{
    const struct checkpointer *it;

    LIST_FOREACH (it, &snapshots->checkpointer_list, link) {
        uint64_t since = it->taking_since ?: it->due_since;

        if (since && since <= ticket && it->entry && strcmp(it->entry->tenant, tenant) == 0)
            return true;
    }
    return false;
}

void checkpoints_await(struct snapshots *snapshots, const char *tenant, void (*done)(void *owner),
                       void *owner)
{
    if (!are_pending(snapshots, tenant, snapshots->last_ticket)) {
        done(owner);
        return;
    }

    struct checkpoints_wait *wait = mem_new(struct checkpoints_wait);
    *wait =
        (struct checkpoints_wait){mem_strdup(tenant), snapshots->last_ticket, done, .owner = owner};
    LIST_INSERT_HEAD(&snapshots->checkpoint_waits, wait, link);
}

static void end_waits(struct snapshots *snapshots)
{
    LIST_FOREACH_SAFE (wait, &snapshots->checkpoint_waits, link) {
        if (are_pending(snapshots, wait->tenant, wait->ticket))
            continue;
        LIST_REMOVE(wait, link);
        wait->done(wait->owner);
        free(wait->tenant);
        free(wait);
    }
}

bool checkpoints_hold_back(const struct snapshots *snapshots, const struct sandbox *sandbox)
{
    const struct checkpointer *it = map_get(&snapshots->checkpointers, sandbox->id);

    return it && sandbox->policy->checkpoints.follow_calls && (it->due_since || it->is_taking);
}

static void step(struct timer *timer);

/* By call, `keep` counts the calls that can be undone, so the checkpoint before them stays too. */
static void trim(struct snapshots *snapshots, const struct sandbox *sandbox)
{
    size_t calls = 0, count = 0;

    for (const struct snapshot *it = NULL;
         calls < sandbox->policy->checkpoints.keep && (it = snapshots_previous(snapshots, it));) {
        if (it->kind == SNAPSHOT_CHECKPOINT && strcmp(it->sandbox, sandbox->id) == 0) {
            calls += it->call != NULL;
            count++;
        }
    }
    retention_trim(snapshots, sandbox->id, SNAPSHOT_CHECKPOINT,
                   sandbox->policy->checkpoints.follow_calls
                       ? MIN(count + 1, 2 * (size_t)sandbox->policy->checkpoints.keep + 2)
                       : sandbox->policy->checkpoints.keep);
}

static void note_checkpoint(struct checkpointer *it, const struct snapshot *snapshot)
{
    const struct sandbox *sandbox = it->entry->sandbox;
    const struct snapshot *previous =
        snapshots_find(it->snapshots, snapshot->tenant, snapshot->previous ?: "", &(struct err){0});

    registry_record(it->entry, (struct activity_event){.kind = "checkpoint.created",
                                                       .snapshot = snapshot->id,
                                                       .call = snapshot->call});
    /* One serves for a row of uploads and starts, or they would crowd the calls' out. */
    if (sandbox->policy->checkpoints.follow_calls && previous && !previous->call &&
        !snapshot->call && strcmp(it->disk_id, sandbox->disk_id) == 0)
        snapshot_delete(previous, NULL, NULL);
    memcpy(it->disk_id, sandbox->disk_id, sizeof it->disk_id);
    trim(it->snapshots, sandbox);
}

static void on_taken(void *owner, const struct snapshot *snapshot, const struct err *failure)
{
    struct checkpointer *it = owner;
    bool has_failed = failure && failure->code != SNAPSHOT_NEEDLESS;

    if (snapshot && it->entry) {
        note_checkpoint(it, snapshot);
    } else if (has_failed && it->entry && !sandbox_is_deleting(it->entry->sandbox)) {
        registry_record(it->entry, (struct activity_event){.kind = "checkpoint.failed",
                                                           .detail = failure->text});
    }
    it->has_failed = has_failed;
    it->is_taking = false;
    it->taking_since = 0;
    timer_start(&it->stepping, 0, step);
}

static void take(struct checkpointer *it)
{
    const struct entry *entry = it->entry;
    const struct snapshot *latest = checkpoints_latest(it->snapshots, entry->sandbox->id);
    auto_free char *call = it->call;
    struct err e = {0};

    /* After a failure, the last one is not what this call began from. */
    const struct snapshot_order order = {.tenant = entry->tenant,
                                         .is_unbound = entry->is_unbound,
                                         .kind = SNAPSHOT_CHECKPOINT,
                                         .call = call,
                                         .previous = latest && !it->has_failed ? latest->id : NULL,
                                         .unless_layer = latest ? image_top(&latest->image) : NULL,
                                         .done = on_taken,
                                         .owner = it};
    it->call = NULL;
    it->is_taking = true;
    it->taking_since = it->due_since;
    it->due_since = 0;
    if (snapshot_take(it->snapshots, entry, &order, &e) < 0)
        on_taken(it, NULL, &e);
}

static void step(struct timer *timer)
{
    struct checkpointer *it = CONTAINER_OF(timer, struct checkpointer, stepping);
    struct snapshots *snapshots = it->snapshots;

    if (it->is_taking)
        return;
    if (it->entry && it->due_since) {
        take(it);
    } else if (it->entry) {
        sandbox_reconsider(it->entry->sandbox);
    } else {
        LIST_REMOVE(it, link);
        timer_stop(&it->period);
        free(it->call);
        free(it);
    }
    end_waits(snapshots);
}

/* Of calls that end together, the last one gets it. */
static void want(struct checkpointer *it, const char *call)
{
    if (call)
        mem_replace(&it->call, call);
    it->due_since = it->due_since ?: ++it->snapshots->last_ticket;
    timer_start(&it->stepping, 0, step);
}

static void on_period(struct timer *timer)
{
    struct checkpointer *it = CONTAINER_OF(timer, struct checkpointer, period);
    const struct sandbox *sandbox = it->entry ? it->entry->sandbox : NULL;

    if (!sandbox || !sandbox->policy->checkpoints.every_ms || !sandbox_has_processes(sandbox))
        return;
    want(it, NULL);
    if (sandbox->state == SANDBOX_RUNNING)
        timer_start(timer, sandbox->policy->checkpoints.every_ms, on_period);
}

/* NULL unless its policy asks for checkpoints. */
static struct checkpointer *checkpointer_of(struct snapshots *snapshots, struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    struct checkpointer *it = map_get(&snapshots->checkpointers, sandbox->id);

    if (!policy_has_checkpoints(sandbox->policy) || !sandbox->facts.has_disk ||
        sandbox_is_deleting(sandbox))
        return NULL;
    if (!it) {
        it = mem_new(struct checkpointer);
        *it = (struct checkpointer){snapshots, .entry = entry};
        map_put(&snapshots->checkpointers, sandbox->id, it);
        LIST_INSERT_HEAD(&snapshots->checkpointer_list, it, link);
    }
    return it;
}

/* A start writes to the disk, as did the end of the last run, and the first call did neither. */
static void begin(struct checkpointer *it)
{
    const struct sandbox *sandbox = it->entry->sandbox;

    if (!sandbox->policy->checkpoints.follow_calls)
        timer_ensure(&it->period, sandbox->policy->checkpoints.every_ms, on_period);
    else if (!it->knows_this_run)
        want(it, NULL);
    it->knows_this_run = true;
}

static void on_changed(struct registry_watch *watch, struct entry *entry)
{
    struct snapshots *snapshots = CONTAINER_OF(watch, struct snapshots, checkpointing);
    struct checkpointer *it;

    if (entry->sandbox->state == SANDBOX_DELETED &&
        (it = map_remove(&snapshots->checkpointers, entry->sandbox->id))) {
        it->entry = NULL;
        timer_start(&it->stepping, 0, step);
    } else if (entry->sandbox->state == SANDBOX_RUNNING &&
               (it = checkpointer_of(snapshots, entry))) {
        begin(it);
    } else if (!sandbox_is_live(entry->sandbox) &&
               (it = map_get(&snapshots->checkpointers, entry->sandbox->id))) {
        it->knows_this_run = false;
    }
}

static void on_event(struct activity_listener *listener, const cJSON *event)
{
    static const char *const changes[] = {"command.ended", "call.ended",   "file.uploaded",
                                          "file.moved",    "file.removed", NULL};
    struct snapshots *snapshots = CONTAINER_OF(listener, struct snapshots, listener);
    struct entry *entry = map_get(&snapshots->registry->by_id, json_get_text(event, "sandbox"));
    struct checkpointer *it = entry ? checkpointer_of(snapshots, entry) : NULL;

    if (!it || !sandbox_is_usable(entry->sandbox))
        return;
    if (json_text_is(event, "event", "policy.applied")) {
        it->knows_this_run = false;
        begin(it);
    } else if (entry->sandbox->policy->checkpoints.follow_calls &&
               text_is_among(json_get_text(event, "event"), changes)) {
        want(it, json_get_text(event, "call"));
    }
}

void checkpoints_open(struct snapshots *snapshots)
{
    snapshots->checkpointing.changed = on_changed;
    snapshots->listener.heard = on_event;
    registry_watch(snapshots->registry, &snapshots->checkpointing);
    activity_listen(snapshots->registry->activity, &snapshots->listener);
}
