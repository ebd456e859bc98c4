/* A sandbox's directory while nothing runs: its lock, its disk and the list of its layers. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/err.h"
#include "base/mem.h"
#include "state/disk_file.h"

#define SANDBOX_DIR_LAYERS "layers"

struct sandbox_dir {
    int home;
    const char *id;
    int dir; /* locked */
};

#define SANDBOX_DIR_CLOSED ((struct sandbox_dir){.dir = -1})
#define auto_sandbox_dir __attribute__((cleanup(sandbox_dir_close)))

enum sandbox_dir_access {
    SANDBOX_DIR_CREATE,
    SANDBOX_DIR_EXISTING,  /* an unknown sandbox is ENOENT */
    SANDBOX_DIR_ABANDONED, /* and one that is locked is EAGAIN, where the others wait */
};

int sandbox_dir_open(struct sandbox_dir *sandbox, int home, const char *id,
                     enum sandbox_dir_access access, struct err *e);
void sandbox_dir_close(struct sandbox_dir *sandbox);

struct disk_file sandbox_dir_disk(const struct sandbox_dir *sandbox);
bool sandbox_dir_has_disk(const struct sandbox_dir *sandbox);
/* `flags` are added to those of a write. The cause of a failure is in errno. */
int sandbox_dir_write(const struct sandbox_dir *sandbox, const char *name, int flags,
                      struct span bytes);
/* Write the list before claiming the layers, so that a deletion finds every claim. */
int sandbox_dir_list_layers(const struct sandbox_dir *sandbox, const struct strings *ids,
                            struct err *e);
int sandbox_dir_get_layers(const struct sandbox_dir *sandbox, struct strings *ids, struct err *e);
/* These make it safe against a power cut. The first leaves out the disk. */
int sandbox_dir_sync_notes(const struct sandbox_dir *sandbox, struct err *e);
int sandbox_dir_sync(const struct sandbox_dir *sandbox, struct err *e);
