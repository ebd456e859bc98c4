/* The files that a step of a build takes from its context or from another tree. */
#pragma once

#include "crypto/digest.h"
#include "layer.h"
#include "protocol/build.h"

/* In the stream, each path starts with one of these, and goes on from the destination. */
#define SELECTED_FILE "f/"     /* a source that is no directory */
#define SELECTED_CONTENTS "d/" /* what a directory holds, or alone that directory */

/*
 * Writes them as a tar stream, unless `output` is -1. The digest, which may be NULL, covers their
 * names, modes, attributes and contents, and not their times or owners.
 */
int selection_pack(int root, const struct file_order *order, int output, struct digest *digest,
                   struct err *e);
/* From standard input. Its texts point into `storage`. */
int selection_read_order(struct buf *storage, struct file_order *order, struct err *e);
/* `sandboxd-layer fingerprint DIR` and `select DIR`. */
int selection_from_host(const char *directory, bool packs, struct err *e);
