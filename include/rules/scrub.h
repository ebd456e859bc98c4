/* Blots secrets out of a stream, whatever pieces it comes in, and keeps its length. No I/O. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/mem.h"

/* Anything shorter would turn up in replies by chance. */
#define SCRUB_MIN_SIZE 6

/* Start it as {0} but for the secrets, which it borrows. */
struct scrubber {
    const struct strings *secrets;

    struct buf tail; /* the end of the stream, as it came */
    struct buf held; /* the part of that which has not been given out, as it will be */
};

/*
 * Appends to `out`, but for a last word that a secret might continue. What is held back never
 * depends on how much of a secret it matches: a client could guess one byte by byte otherwise.
 */
void scrub(struct scrubber *scrubber, struct span bytes, struct buf *out);
/* Gives that out too. If a secret does go on from there, its rest is still blotted out. */
void scrub_flush(struct scrubber *scrubber, struct buf *out);
void scrubber_clear(struct scrubber *scrubber);
