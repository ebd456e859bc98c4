/*
 * The build cache. An entry is a file in STATE_BUILD_CACHE, named by its tenant and a digest of its
 * inputs, with a line of text. Whoever fills it holds its lock. A tenant's builds share a lock on
 * its file in locks/, so that no layer is pruned under them.
 */
#pragma once

#include "base/err.h"
#include "base/text.h"
#include "crypto/crypto.h"
#include "state/layers.h"

struct cache_entry {
    int file; /* holds the lock */
    char name[NAME_MAX_LENGTH + 1 + DIGEST_DIGITS + 1];
    char text[128]; /* empty if it has none yet; it starts with the id of any layer that it keeps */
};

/* Gives the folder, and the shared lock. `tenant` may be NULL. */
int build_cache_open(int state, const char *tenant, int *lock, struct err *e);
/* Drops what no build has used for a month, of each tenant that has none under way. */
void build_cache_close(int state, int cache, const char *tenant, int lock);

/* Waits for its lock. An entry whose layer has gone comes back empty. `tenant` may be NULL. */
int cache_entry_open(int state, int cache, const char *tenant, struct hasher inputs,
                     enum layer_user kind, struct cache_entry *entry, struct err *e);
/* Gives it other text, or with "" none. It claims any layer that this names. */
int cache_entry_set(int state, struct cache_entry *entry, enum layer_user kind, const char *text,
                    struct err *e);
void cache_entry_close(int cache, struct cache_entry *entry);
