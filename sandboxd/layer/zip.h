/* A skill's zip, read by its central directory. */
#pragma once

#include "layer.h"

/*
 * Writes the regular file `input` into the empty directory `root`, without the top directory if all
 * files share one. A damaged archive fails with EBADMSG.
 */
int zip_unpack(int input, int root, const struct unpack_limits *limits, struct err *e);
