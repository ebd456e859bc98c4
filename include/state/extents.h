/* Where a file's data lies. Two reflinked files differ only where theirs lies in different places.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct extent {
    uint64_t start, end; /* in the file */
    uint64_t place;      /* on the device; 0 if that says nothing about the data */
};

/* Lists of them are in order, in a buffer. */
static inline const struct extent *extents_begin(const struct buf *list)
{
    return (const struct extent *)list->data;
}

static inline const struct extent *extents_end(const struct buf *list)
{
    return list->size ? (const struct extent *)(list->data + list->size) : extents_begin(list);
}

/* Those that have been written. The cause of a failure is in errno. */
int extents_read(int file, struct buf *list);
uint64_t extents_bytes(const struct buf *list);
/*
 * Where `file` may differ from `base`, which must not change. Those with a `place` are data that
 * only `file` has; the others are holes. It fails unless both are on one filesystem that can tell.
 */
int extents_changed(int file, int base, struct buf *list);
