/* Disk files, each a sparse ext4 filesystem, and the loop devices that carry them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "state/disk_file.h"
#include "state/loop_device.h"

/* The filesystem's label, which ends with the version of what is in it. */
#define DISK_LABEL "sandboxd-"
#define DISK_FORMAT "1"
/* What a disk holds. As a layer, only DISK_UPPER counts. */
#define DISK_UPPER "upper"
#define DISK_WORK "work"

/* Makes an empty disk, whole or not at all. */
int disk_create(int templates, uint64_t size, bool journal, struct disk_file disk, struct err *e);
/* Likewise, as a copy of the file `original` that is grown to `size`, unless that is 0. */
int disk_copy(int original, uint64_t size, struct disk_file disk, struct err *e);
/* For one that is not attached, and was made while there was no pool. It may stay where it is. */
void disk_move_to_pool(struct disk_file disk);
/* Gives up what the pool has set aside for it, if that is much. */
void disk_compact(struct disk_file disk);
/* Attaches it, for one writer. */
int disk_attach(struct disk_file disk, struct loop *loop, struct err *e);
/* Opens device `number` if it still carries the disk. */
bool disk_find(struct disk_file disk, unsigned number, struct loop *loop);
/* Finds or attaches the one read-only device that all of a layer's users share. */
int disk_attach_layer(int layers, const char *layer, struct loop *loop, struct err *e);
/* A detached mount. A device that is mounted already gives the same filesystem again. */
int disk_mount(const struct loop *loop, const char *options, struct err *e);

/*
 * An overlay needs a little room to mount, which a full disk would not have. So each disk holds
 * some back, outside DISK_UPPER, and lends it for that moment. `root` is the mounted disk.
 */
void disk_release_spares(int root);
void disk_reserve_spares(int root);
