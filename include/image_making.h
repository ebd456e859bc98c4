/*
 * Making images, which needs root and no daemon. A new image replaces the one of its name in one
 * step, and a failure changes nothing. Each call starts a launcher, and so possibly the whole
 * command again (see programs.h): read no input before it.
 */
#pragma once

#include "image.h"

struct image_order {
    const char *tenant; /* NULL for an image that all may use */
    const char *name;
};

/* `source` is a directory, a tar file, or "-" for a tar on standard input. */
int image_import(const struct image_order *order, const char *source, struct err *e);
