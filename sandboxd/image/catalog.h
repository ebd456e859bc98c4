/* Changing the set of images, which one process does at a time. */
#pragma once

#include "image.h"

#define MANIFEST_SUFFIX ".json"

struct catalog {
    int images; /* holds the lock */
    int layers;
};

/* Waits for its turn. */
int catalog_open(int state, struct catalog *catalog, struct err *e);
/* Also gives back the layers that the change has left without an image. */
void catalog_close(struct catalog *catalog);

int image_check_name(const char *name, struct err *e);
/* These two are durable, and need the catalog's lock. */
int manifest_write(int images, const struct image *image, struct err *e);
int manifest_remove(int images, const char *name, struct err *e);
