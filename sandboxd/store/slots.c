#include "slots.h"

void slot_seize(struct entry *entry)
{
    struct registry *registry = entry->registry;

    slot_release(entry);
    entry->slot = SLOT_HELD;
    registry->slots_held++;
    TAILQ_INSERT_TAIL(&registry->holding, entry, slot_link);
}

void slot_release(struct entry *entry)
{
    struct registry *registry = entry->registry;

    if (entry->slot == SLOT_AWAITED)
        TAILQ_REMOVE(&registry->waiting, entry, slot_link);
    if (entry->slot == SLOT_HELD) {
        TAILQ_REMOVE(&registry->holding, entry, slot_link);
        registry->slots_held--;
    }
    entry->slot = SLOT_NONE;
}

bool slot_request(struct entry *entry)
{
    if (entry->slot == SLOT_NONE) {
        entry->slot = SLOT_AWAITED;
        TAILQ_INSERT_TAIL(&entry->registry->waiting, entry, slot_link);
        slots_balance(entry->registry);
    }
    return entry->slot == SLOT_HELD;
}

static bool gives_way_before(const struct entry *a, const struct entry *b)
{
    if (a->claimed != b->claimed)
        return b->claimed;
    return a->sandbox->facts.idle_since_ms < b->sandbox->facts.idle_since_ms;
}

static bool stop_one_idle(struct registry *registry)
{
    struct entry *entry, *chosen = NULL;

    TAILQ_FOREACH (entry, &registry->holding, slot_link) {
        const struct sandbox *sandbox = entry->sandbox;

        if (sandbox->state == SANDBOX_RUNNING && !sandbox_is_expected_in_use(sandbox) &&
            !sandbox_is_ending(sandbox) && (!chosen || gives_way_before(entry, chosen)))
            chosen = entry;
    }
    if (chosen)
        sandbox_retire(chosen->sandbox, RETIRE_IF_IDLE, "while idle, to make room for another");
    return chosen != NULL;
}

void slots_balance(struct registry *registry)
{
    struct entry *entry;
    size_t wanted = registry->slots_held;

    while (registry->slots_held < registry->slot_count &&
           (entry = TAILQ_FIRST(&registry->waiting))) {
        slot_seize(entry);
        sandbox_reconsider(entry->sandbox);
        wanted++;
    }
    if (TAILQ_EMPTY(&registry->waiting))
        return;
    TAILQ_FOREACH (entry, &registry->waiting, slot_link)
        wanted++;
    TAILQ_FOREACH (entry, &registry->holding, slot_link)
        wanted -= sandbox_is_ending(entry->sandbox);
    while (wanted > registry->slot_count && stop_one_idle(registry))
        wanted--;
}

void registry_set_slots(struct registry *registry, uint32_t count)
{
    registry->slot_count = count;
    slots_balance(registry);
}
