/*
 * The file of a sandbox's, a volume's or a layer's disk. It lies in that one's directory, or else
 * in the disk pool, if this process has opened that. These need root, and leave a failure in errno.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

#define DISK_FILE "disk.ext4"
/* Names in the pool are one of these and an id. */
#define POOLED_DISK "disk."
#define POOLED_LAYER "layer."

struct disk_file {
    int dir;
    char pooled[sizeof POOLED_LAYER + ID_LENGTH];
};

struct disk_file disk_file_at(int dir, const char *prefix, const char *id);

int disk_file_open(struct disk_file disk, int access);
bool disk_file_exists(struct disk_file disk);
/* Whether the open file is in the pool. */
bool disk_file_is_pooled(int file);
/* The host's disk that it takes, with what it shares. 0 if it is missing. */
uint64_t disk_file_bytes(struct disk_file disk);
uint64_t disk_file_size_on_host(int file);

/* A file with no name, to fill and then to link. It is in the pool if `may_pool` and there is one.
 */
int disk_file_draft(struct disk_file disk, bool may_pool);
int disk_file_link(int draft, struct disk_file disk);
int disk_file_rename(struct disk_file from, struct disk_file to);
/* Makes it and its name safe from a power cut, but for `dir` itself. */
int disk_file_sync(struct disk_file disk);
/* One that is missing is no failure. */
int disk_file_remove(struct disk_file disk);
