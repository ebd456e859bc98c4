#include "replacement.h"

#include <inttypes.h>

#include "tenant/tenant.h"

static bool is_wanted(const struct replacement *replacement)
{
    return replacement->entry && !sandbox_is_deleting(replacement->entry->sandbox);
}

static void report(const struct replacement *replacement)
{
    registry_record(replacement->entry,
                    (struct activity_event){
                        .kind = replacement->kind->event,
                        .snapshot = *replacement->origin   ? replacement->origin
                                    : *replacement->backup ? replacement->backup
                                                           : NULL,
                        .detail = *replacement->origin ? replacement->backup
                                                       : replacement->entry->sandbox->image.name});
}

/* `no_start` is why it did not start again, if it was to. */
static void finish(struct replacement *replacement, const struct err *no_start)
{
    struct snapshots *snapshots = replacement->snapshots;
    const struct snapshot *backup =
        snapshots_find(snapshots, replacement->tenant, replacement->backup, &(struct err){0});
    bool has_failed = replacement->failure.code;
    struct err e = replacement->failure;

    if (!is_wanted(replacement)) {
        err_set(&e, SANDBOX_ASKED_TO_STOP, "cannot %s: it has been deleted",
                replacement->kind->action);
        has_failed = true;
    } else if (has_failed) {
        if (e.code == PROGRAM_FAILED)
            err_recode(&e, EBUSY);
        err_wrap(&e, "cannot %s, which keeps its files and its image", replacement->kind->action);
    } else if (no_start && no_start->code != SANDBOX_ASKED_TO_STOP) {
        e = *no_start;
        err_wrap(&e, "the sandbox has its new disk%s%s, but does not start again",
                 backup ? ", and its old files are the snapshot " : "", backup ? backup->name : "");
    }
    map_remove(&snapshots->replacements, replacement->sandbox);
    replacement->done(replacement->owner, replacement->entry, backup, e.code ? &e : NULL);
    if (backup && has_failed)
        snapshot_delete(backup, NULL, NULL);
    if (replacement->kind->ended)
        replacement->kind->ended(replacement);

    registry_unwatch(snapshots->registry, &replacement->watch);
    making_end(&replacement->making);
    layer_pins_release_image(&snapshots->pins, &replacement->held);
    image_free(&replacement->held);
    image_free(&replacement->other.image);
    free(replacement->tenant);
    free(replacement->other.policy_image);
    free(replacement->other.policy_snapshot);
    free(replacement);
}

static void on_started(struct sandbox_user *user)
{
    sandbox_leave(user);
    finish(CONTAINER_OF(user, struct replacement, waker), NULL);
}

static void on_not_started(struct sandbox_user *user, const struct err *why)
{
    finish(CONTAINER_OF(user, struct replacement, waker), why);
}

static void conclude(struct replacement *replacement, const struct err *failure)
{
    if (failure)
        replacement->failure = *failure;
    if (is_wanted(replacement) && !failure)
        report(replacement);
    if (replacement->entry)
        sandbox_keep_stopped(replacement->entry->sandbox, false);
    if (!is_wanted(replacement) || !replacement->was_awake) {
        finish(replacement, NULL);
        return;
    }
    replacement->waker =
        (struct sandbox_user){.ready = on_started, .lost = on_not_started, .for_this_run = true};
    sandbox_enter(replacement->entry->sandbox, &replacement->waker);
}

static void swap(struct sandbox *sandbox, struct disk_and_image *other)
{
    struct disk_and_image own = {.image = sandbox->image,
                                 .policy_image = sandbox->policy->image,
                                 .policy_snapshot = sandbox->policy->snapshot,
                                 .disk_size = sandbox->policy->resources.disk,
                                 .disk_bytes = sandbox->facts.disk_bytes};

    memcpy(own.record, sandbox->disk_id, sizeof own.record);
    memcpy(own.base, sandbox->facts.base, sizeof own.base);
    /* Its files are the usual user's, whom every image has. */
    if (!sandbox->image.config.user && other->image.config.user && !sandbox->policy->user)
        sandbox->policy->user = mem_strdup(sandbox_default_user(sandbox));
    sandbox->image = (struct image){0};
    sandbox_replace_disk(sandbox, other->record, &other->image);
    sandbox_set_base(sandbox, other->base);
    sandbox->policy->image = other->policy_image;
    sandbox->policy->snapshot = other->policy_snapshot;
    sandbox->policy->resources.disk = other->disk_size;
    sandbox->facts.disk_bytes = other->disk_bytes;
    *other = own;
}

static void on_saved(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct replacement *replacement = CONTAINER_OF(wait, struct replacement, saving);
    struct layer_pins *pins = &replacement->snapshots->pins;

    if (failure && is_wanted(replacement)) {
        /* A failed write may still have reached the disk, so the next daemon is to decide. */
        layer_pins_hold(pins, replacement->making.id);
        layer_pins_hold_image(pins, &replacement->held);
        swap(replacement->entry->sandbox, &replacement->other);
        registry_save(replacement->entry, NULL);
        layer_pins_release(pins, replacement->entry->sandbox->disk_id);
        layer_pins_release_image(pins, &replacement->entry->sandbox->image);
    } else {
        layer_pins_release(pins, replacement->other.record);
        layer_pins_release_image(pins, &replacement->other.image);
    }
    conclude(replacement, failure);
}

/* Once both the backup and the new disk are there, or have failed. */
static void proceed(struct replacement *replacement, const struct err *failure)
{
    struct layer_pins *pins = &replacement->snapshots->pins;
    struct disk_and_image *other = &replacement->other;

    if (failure && !replacement->failure.code)
        replacement->failure = *failure;
    if (replacement->awaits_backup || replacement->awaits_disk)
        return;
    if (replacement->failure.code || !is_wanted(replacement)) {
        conclude(replacement, &replacement->failure);
        return;
    }
    memcpy(other->record, replacement->making.id, sizeof other->record);
    other->disk_bytes = replacement->making.bytes;
    image_drop_seed(&other->image, other->base);
    layer_pins_adopt(pins, replacement->entry);
    layer_pins_hold_image(pins, &replacement->entry->sandbox->image);
    swap(replacement->entry->sandbox, other);
    if (replacement->kind->swapping)
        replacement->kind->swapping(replacement);
    replacement->saving.done = on_saved;
    registry_save(replacement->entry, &replacement->saving);
}

static void on_disk_made(struct making *making, const struct err *failure)
{
    struct replacement *replacement = CONTAINER_OF(making, struct replacement, making);

    replacement->awaits_disk = false;
    proceed(replacement, failure);
}

static void on_taken(void *owner, const struct snapshot *snapshot, const struct err *failure)
{
    struct replacement *replacement = owner;
    struct err e = failure ? *failure : (struct err){0};

    replacement->awaits_backup = false;
    if (snapshot && snapshot->kind != SNAPSHOT_TEMPORARY)
        memcpy(replacement->backup, snapshot->id, sizeof replacement->backup);
    if (snapshot && is_wanted(replacement) && replacement->kind->make_disk)
        replacement->awaits_disk = replacement->kind->make_disk(replacement, snapshot, &e) == 0;
    proceed(replacement, e.code ? &e : NULL);
}

static void on_stopped(struct timer *timer)
{
    struct replacement *replacement = CONTAINER_OF(timer, struct replacement, beginning);
    const struct replacement_kind *kind = replacement->kind;
    auto_free char *name = kind->backup_prefix ? mem_printf("%s-%s-%" PRIu64, kind->backup_prefix,
                                                            replacement->sandbox, clock_wall_ms())
                                               : NULL;
    const struct snapshot_order order = {replacement->tenant,     name,
                                         replacement->is_unbound, kind->backup,
                                         .done = on_taken,        .owner = replacement};
    struct err e = {0};

    if (!is_wanted(replacement) || replacement->failure.code ||
        snapshot_take(replacement->snapshots, replacement->entry, &order, &e) < 0)
        on_taken(replacement, NULL, &e);
}

static void on_changed(struct registry_watch *watch, struct entry *entry)
{
    struct replacement *replacement = CONTAINER_OF(watch, struct replacement, watch);
    enum sandbox_state state = entry->sandbox->state;

    if (entry != replacement->entry || (state != SANDBOX_STOPPED && state != SANDBOX_DELETED))
        return;
    if (state == SANDBOX_DELETED)
        replacement->entry = NULL;
    if (replacement->awaits_stop)
        timer_start(&replacement->beginning, 0, on_stopped);
    replacement->awaits_stop = false;
}

int replacement_check(const struct snapshots *snapshots, const struct sandbox *sandbox,
                      struct err *e)
{
    if (map_get(&snapshots->replacements, sandbox->id))
        return err_set(e, EBUSY,
                       "the sandbox is already being migrated, restored or grown; wait for that "
                       "to end");
    return making_check_source(sandbox, e);
}

struct replacement *replacement_begin(const struct replacement_kind *kind,
                                      struct snapshots *snapshots, struct entry *entry,
                                      struct image *image, bool is_unbound, replacement_done *done,
                                      void *owner)
{
    struct replacement *replacement = mem_new(struct replacement);
    struct sandbox *sandbox = entry->sandbox;

    *replacement =
        (struct replacement){.kind = kind,
                             .snapshots = snapshots,
                             .entry = entry,
                             .tenant = mem_strdup(entry->tenant),
                             .other = {.image = *image,
                                       .policy_image = mem_strdup(sandbox->policy->image),
                                       .disk_size = sandbox->policy->resources.disk},
                             .making.done = on_disk_made,
                             .is_unbound = is_unbound,
                             .was_awake = sandbox_is_live(sandbox) && !sandbox_is_ending(sandbox),
                             .awaits_stop = true,
                             .awaits_backup = true,
                             .awaits_disk = !kind->make_disk,
                             .watch.changed = on_changed,
                             .done = done,
                             .owner = owner};
    mem_replace(&replacement->other.policy_snapshot, sandbox->policy->snapshot);
    image_copy(image, &replacement->held);
    layer_pins_hold_image(&snapshots->pins, image);
    memcpy(replacement->sandbox, sandbox->id, sizeof sandbox->id);
    map_put(&snapshots->replacements, sandbox->id, replacement);
    registry_watch(snapshots->registry, &replacement->watch);
    sandbox_keep_stopped(sandbox, true);
    sandbox_stop(sandbox, kind->why);
    on_changed(&replacement->watch, entry);
    return replacement;
}
