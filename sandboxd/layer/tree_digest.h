/* Digests of files. tree_digest() itself is in layer.h. */
#pragma once

#include "base/err.h"
#include "crypto/crypto.h"

/* A hole and zeroes count alike. A failure is in errno. */
int digest_add_contents(struct hasher *hash, int file);
/* Of how `tree` differs from `base`, which may be -1. */
int changes_digest(int tree, int base, struct digest *digest, struct err *e);
