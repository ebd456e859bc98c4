/*
 * Layers share blocks, so each is counted by what it adds to its base: a layer that it was cloned
 * from, or with. When that goes, its part passes to those that came from it. The sums can be too
 * high, and never too low.
 */
#include <stdio.h>
#include <sys/param.h>

#include "layer_pin.h"

uint64_t lineage_charge(const struct layer_pin *pin)
{
    return *pin->base && map_get(&pin->pins->by_id, pin->base) ? pin->added : pin->bytes;
}

void lineage_set(struct layer_pin *pin, const char *base, uint64_t added)
{
    snprintf(pin->base, sizeof pin->base, "%s", base);
    pin->added = MIN(added, pin->bytes);
    db_run(pin->pins->registry->db, NULL, DB_PROCESS_SAFE,
           "UPDATE holders SET bytes = ?, base = ?, added = ? WHERE id = ?", "ntnt", pin->bytes,
           pin->base, pin->added, pin->id);
}

/* If it had no base, its first heir takes its place. */
void lineage_leave(struct layer_pin *gone)
{
    struct layer_pins *pins = gone->pins;
    const char *successor = layer_pin_base(pins, gone->id);
    uint64_t lacked = gone->added; /* of its blocks, by the successor */
    struct layer_pin *pin;
    struct entry *entry;

    LIST_FOREACH (pin, &pins->all, link) {
        if (strcmp(pin->base, gone->id) != 0)
            continue;
        if (*successor) {
            lineage_set(pin, successor, pin->added + lacked);
            continue;
        }
        lacked = gone->bytes - MIN(gone->bytes, pin->bytes - pin->added);
        lineage_set(pin, "", pin->bytes);
        successor = pin->leaving ? "" : pin->id;
    }
    TAILQ_FOREACH (entry, &pins->registry->entries, link)
        if (strcmp(entry->sandbox->facts.base, gone->id) == 0)
            sandbox_set_base(entry->sandbox, successor);
}

const char *layer_pin_base(const struct layer_pins *pins, const char *id)
{
    const struct layer_pin *pin = map_get(&pins->by_id, id);

    return pin && layer_pin_is_kept(pins, pin->base) ? pin->base : "";
}

bool layer_pin_is_kept(const struct layer_pins *pins, const char *id)
{
    const struct layer_pin *pin = map_get(&pins->by_id, id);

    return pin && !pin->leaving;
}

uint64_t layer_pin_charge(const struct layer_pins *pins, const char *id)
{
    const struct layer_pin *pin = map_get(&pins->by_id, id);

    return pin && !pin->leaving ? lineage_charge(pin) : 0;
}

uint64_t layer_pins_bytes(const struct layer_pins *pins, const char *tenant)
{
    const struct layer_pin *pin;
    uint64_t bytes = 0;

    LIST_FOREACH (pin, &pins->all, link)
        bytes += !pin->leaving && strcmp(pin->tenant, tenant) == 0 ? lineage_charge(pin) : 0;
    return bytes;
}
