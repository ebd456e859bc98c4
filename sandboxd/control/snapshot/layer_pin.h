/* What layer_pins.c, lineage.c and making.c share. */
#pragma once

#include "snapshot/layer_pins.h"

struct layer_pin {
    struct layer_pins *pins;
    char id[ID_LENGTH + 1];
    char *tenant;
    uint64_t bytes;
    char base[ID_LENGTH + 1]; /* see lineage.c; or empty */
    uint64_t added;
    unsigned holds;
    bool in_use, leaving;
    char frozen[ID_LENGTH + 1]; /* a disk that making it may have left frozen; or empty */
    struct making *making;      /* while that is under way */
    struct launch launch;
    LIST_ENTRY(layer_pin) link;
};

/* A new one, held. `wait` may be NULL. */
struct layer_pin *layer_pin_claim(struct layer_pins *pins, const char *id, const char *tenant,
                                  struct db_wait *wait);

/* lineage.c. The first also saves its `bytes`. Call the last as it begins to leave. */
void lineage_set(struct layer_pin *pin, const char *base, uint64_t added);
uint64_t lineage_charge(const struct layer_pin *pin);
void lineage_leave(struct layer_pin *gone);
