/* Loop devices. Each detaches by itself when its last user goes, so a crash leaks none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"

struct loop {
    int device; /* the file stays attached while this is open or the device is mounted */
    unsigned number;
};

/* `flags` are those of <linux/loop.h>. The device keeps any lock that `file` holds. */
int loop_attach(int file, uint32_t flags, struct loop *loop, struct err *e);
/* Opens device `number` if it still carries that file. */
bool loop_find(int file, unsigned number, struct loop *loop);
/*
 * Finds or attaches the one device that all of a file's users share, and so one superblock. The
 * file `hint` in `dir` keeps its number.
 */
int loop_share(int file, uint32_t flags, int dir, const char *hint, struct loop *loop,
               struct err *e);
