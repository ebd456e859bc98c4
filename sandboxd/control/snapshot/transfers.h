/*
 * What exports and imports share. An archive opens with one member of a fixed name and size, so the
 * control plane can read and write that without knowing tar. All that follows is the layer tool's.
 */
#pragma once

#include "catalog.h"

#define PREAMBLE_SIZE 4096

void preamble_write(const struct image *image, char preamble[PREAMBLE_SIZE]);
/*
 * Loads the image that the archive was made on, or fails if this host's differs. `name` is NULL for
 * the one that it had there.
 */
int preamble_find_image(struct span preamble, const struct snapshots *snapshots, const char *tenant,
                        bool is_root, const char *name, struct image *image, struct err *e);

/*
 * Each, like a diff or a migration, has a scratch sandbox that no ceiling counts.
 * So few may run.
 */
int transfer_admit(struct snapshots *snapshots, const char *tenant, struct err *e);
void transfer_leave(struct snapshots *snapshots, const char *tenant);
/* A pipe to or from the layer tool. Only the end `ours` is non-blocking. */
int transfer_pipe(int ends[2], int ours, struct err *e);
