/*
 * Automatic checkpoints. A call's end shows in the sandbox's events. From then until its checkpoint
 * is taken, new work waits, so that the next call's changes are not a part of it.
 */
#include <stdio.h>

#include "catalog.h"

enum due {
    DUE_NOT,
    DUE_REFERENCE, /* a start writes to the disk, and that is no change of the first call's */
    DUE_CHECKPOINT,
};

struct checkpointer {
    struct snapshots *snapshots;
    struct entry *entry; /* NULL once it has been deleted */
    enum due due;
    char *call;
    bool is_taking, has_failed;
    uint64_t due_since, taking_since; /* tickets; 0 for none */
    char reference[ID_LENGTH + 1];    /* the layer that a call has to differ from; held */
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
                       "or the policy's checkpoints.every is not \"call\"; `sandboxd snapshot ls` "
                       "lists those that are kept",
                       call);
    *before = snapshots_find(snapshots, entry->tenant, (*after)->previous ?: "", e);
    return *before ? 0
                   : err_set(e, ENOENT,
                             "the checkpoint from before the call \"%.100s\" is gone; the policy's "
                             "checkpoints.keep says how many stay",
                             call);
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

    return it && sandbox->policy->checkpoints.follow_calls && (it->due || it->is_taking);
}

static void set_reference(struct checkpointer *it, const char *layer)
{
    layer_pins_hold(&it->snapshots->pins, layer);
    layer_pins_release(&it->snapshots->pins, it->reference);
    snprintf(it->reference, sizeof it->reference, "%s", layer);
}

static void step(struct timer *timer);

static void note_checkpoint(struct checkpointer *it, const struct snapshot *snapshot)
{
    const struct sandbox *sandbox = it->entry->sandbox;
    const struct snapshot *previous =
        snapshots_find(it->snapshots, snapshot->tenant, snapshot->previous ?: "", &(struct err){0});

    registry_record(it->entry, (struct activity_event){.kind = "checkpoint.created",
                                                       .snapshot = snapshot->id,
                                                       .call = snapshot->call});
    /* One serves for a row of uploads, or they would crowd the calls' out. */
    if (sandbox->policy->checkpoints.follow_calls && previous && !previous->call &&
        !snapshot->call && strcmp(it->disk_id, sandbox->disk_id) == 0)
        snapshot_delete(previous, NULL, NULL);
    memcpy(it->disk_id, sandbox->disk_id, sizeof it->disk_id);
    retention_trim(it->snapshots, sandbox->id, SNAPSHOT_CHECKPOINT,
                   sandbox->policy->checkpoints.keep);
}

static void on_taken(void *owner, const struct snapshot *snapshot, const struct err *failure)
{
    struct checkpointer *it = owner;
    bool has_failed = failure && failure->code != SNAPSHOT_NEEDLESS;

    if (snapshot && it->entry) {
        set_reference(it, image_top(&snapshot->image));
        if (snapshot->kind == SNAPSHOT_CHECKPOINT)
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
    bool is_hidden = it->due == DUE_REFERENCE && latest && !it->has_failed;
    auto_free char *call = it->call;
    struct err e = {0};

    if (!*it->reference && latest)
        set_reference(it, image_top(&latest->image));

    /* After a failure, the last one is not what this call began from. */
    const struct snapshot_order order = {.tenant = entry->tenant,
                                         .is_unbound = entry->is_unbound,
                                         .kind =
                                             is_hidden ? SNAPSHOT_TEMPORARY : SNAPSHOT_CHECKPOINT,
                                         .call = call,
                                         .previous = latest && !it->has_failed ? latest->id : NULL,
                                         .unless_layer = latest ? it->reference : NULL,
                                         .done = on_taken,
                                         .owner = it};
    it->call = NULL;
    it->due = DUE_NOT;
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
    if (it->entry && it->due) {
        take(it);
    } else if (it->entry) {
        sandbox_reconsider(it->entry->sandbox);
    } else {
        set_reference(it, "");
        LIST_REMOVE(it, link);
        timer_stop(&it->period);
        free(it->call);
        free(it);
    }
    end_waits(snapshots);
}

/* Of calls that end together, the last one gets it. */
static void want(struct checkpointer *it, enum due due, const char *call)
{
    if (call)
        mem_replace(&it->call, call);
    it->due = due > it->due ? due : it->due;
    it->due_since = it->due_since ?: ++it->snapshots->last_ticket;
    timer_start(&it->stepping, 0, step);
}

static void on_period(struct timer *timer)
{
    struct checkpointer *it = CONTAINER_OF(timer, struct checkpointer, period);
    const struct sandbox *sandbox = it->entry ? it->entry->sandbox : NULL;

    if (!sandbox || !sandbox->policy->checkpoints.every_ms || !sandbox_has_processes(sandbox))
        return;
    want(it, DUE_CHECKPOINT, NULL);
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

static void begin(struct checkpointer *it, enum due due)
{
    const struct sandbox *sandbox = it->entry->sandbox;

    if (sandbox->policy->checkpoints.follow_calls)
        want(it, strcmp(it->disk_id, sandbox->disk_id) == 0 ? due : DUE_CHECKPOINT, NULL);
    else
        timer_ensure(&it->period, sandbox->policy->checkpoints.every_ms, on_period);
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
        begin(it, DUE_REFERENCE);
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
    if (json_text_is(event, "event", "policy.applied"))
        begin(it, DUE_CHECKPOINT);
    else if (entry->sandbox->policy->checkpoints.follow_calls &&
             text_is_among(json_get_text(event, "event"), changes))
        want(it, DUE_CHECKPOINT, json_get_text(event, "call"));
}

void checkpoints_open(struct snapshots *snapshots)
{
    snapshots->checkpointing.changed = on_changed;
    snapshots->listener.heard = on_event;
    registry_watch(snapshots->registry, &snapshots->checkpointing);
    activity_listen(snapshots->registry->activity, &snapshots->listener);
}
