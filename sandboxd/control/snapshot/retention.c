/* Snapshots that nobody asked for by name go by themselves: with their sandboxes, or with age. */
#include "catalog.h"

#define SWEEP_EVERY_MS (3600 * 1000ULL)
#define BACKUP_KEPT_MS (24 * 3600 * 1000ULL)

uint64_t snapshot_expires_ms(const struct snapshot *snapshot)
{
    return snapshot->kind == SNAPSHOT_BACKUP ? snapshot->created_us / 1000 + BACKUP_KEPT_MS : 0;
}

static bool is_for(const struct snapshot *snapshot, const struct sandbox *sandbox)
{
    if (snapshot->kind == SNAPSHOT_FORK)
        return strcmp(sandbox->policy->snapshot ?: "", snapshot->id) == 0;
    return snapshot->kind != SNAPSHOT_MANUAL && strcmp(snapshot->sandbox, sandbox->id) == 0;
}

static bool is_wanted(const struct snapshots *snapshots, const struct snapshot *snapshot)
{
    const struct entry *entry = registry_find(snapshots->registry, NULL, snapshot->sandbox);

    if (snapshot->kind == SNAPSHOT_BACKUP && snapshot_expires_ms(snapshot) <= clock_wall_ms())
        return false;
    if (snapshot->kind == SNAPSHOT_FORK)
        TAILQ_FOREACH (entry, &snapshots->registry->entries, link)
            if (is_for(snapshot, entry->sandbox) && entry->sandbox->state < SANDBOX_DELETING)
                break;
    return (entry && entry->sandbox->state < SANDBOX_DELETING) ||
           snapshots->pins.hooks->is_wanted_elsewhere(snapshot);
}

static void sweep(struct timer *timer);

void retention_consider(const struct snapshot *snapshot)
{
    struct snapshots *snapshots = catalog_of(snapshot);

    if (snapshot->kind == SNAPSHOT_MANUAL)
        return;
    if (is_wanted(snapshots, snapshot))
        retention_watch(snapshots);
    else
        snapshot_delete(snapshot, NULL, NULL);
}

void retention_watch(struct snapshots *snapshots)
{
    timer_ensure(&snapshots->retaining, SWEEP_EVERY_MS, sweep);
}

static void sweep(struct timer *timer)
{
    const struct snapshots *snapshots = CONTAINER_OF(timer, struct snapshots, retaining);

    for (const struct snapshot *it = NULL; (it = snapshots_next(snapshots, it));)
        retention_consider(it);
}

void retention_trim(struct snapshots *snapshots, const char *sandbox, enum snapshot_kind kind,
                    size_t keep)
{
    size_t count = 0;

    for (const struct snapshot *it = NULL; (it = snapshots_previous(snapshots, it));)
        if (it->kind == kind && strcmp(it->sandbox, sandbox) == 0 && ++count > keep)
            snapshot_delete(it, NULL, NULL);
}

static void on_changed(struct registry_watch *watch, struct entry *entry)
{
    const struct snapshots *snapshots = CONTAINER_OF(watch, struct snapshots, retention);

    if (entry->sandbox->state < SANDBOX_DELETING || entry->has_moved)
        return;
    for (const struct snapshot *it = NULL; (it = snapshots_next(snapshots, it));)
        if (is_for(it, entry->sandbox))
            retention_consider(it);
}

void retention_open(struct snapshots *snapshots)
{
    snapshots->retention.changed = on_changed;
    registry_watch(snapshots->registry, &snapshots->retention);
    timer_start(&snapshots->retaining, 0, sweep);
}
