/* Snapshots: a sandbox's files at one moment, kept as layers on top of its image. */
#pragma once

#include "registry.h"

struct snapshots;

/* Loads them, and clears away what the last daemon left half made. Sets the registry's `snapshots`.
 */
struct snapshots *snapshots_open(struct registry *registry, struct err *e);

/* What a new sandbox is built on, by the snapshot's id or name. ENOENT if the tenant has no such.
 */
int snapshots_image(const struct snapshots *snapshots, const char *tenant, const char *snapshot,
                    struct image *image, struct err *e);
/* The policy that it was taken under, less its `startup`. NULL if it is unknown or has none. */
const struct policy *snapshots_policy(const struct snapshots *snapshots, const char *tenant,
                                      const char *snapshot, const char **policy_name);

/* The host's disk that the tenant's snapshot layers take, those that only forks still use included.
 */
uint64_t snapshots_bytes(const struct snapshots *snapshots, const char *tenant);
/* Begins to delete all of a tenant's. The count, which includes those on their way, then falls to
 * 0. */
void snapshots_delete_all(struct snapshots *snapshots, const char *tenant);
size_t snapshots_count(const struct snapshots *snapshots, const char *tenant);
