/* What the files of this folder share. */
#pragma once

#include "volume/volume.h"

struct volumes {
    struct layer_pins *pins;
    const struct volume_hooks *hooks;
    TAILQ_HEAD(, volume) all;
};

/* catalog.c. A new one, which nobody can find until it `is_ready`. */
struct volume *volume_add(struct volumes *volumes, const char *id, const char *tenant,
                          const char *name, uint64_t size, uint64_t created_us);
/* Safe from a power cut. `wait` may be NULL. */
void volume_save(const struct volume *volume, struct db_wait *wait);
void volume_announce(const struct volume *volume);
void volume_record(const struct volume *volume, const char *kind);
