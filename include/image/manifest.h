/*
 * The files in images/. Each goes by a key: NAME for one of root's, TENANT@NAME for a tenant's.
 * There, a name has '+' for '/' and '=' for '@'.
 */
#pragma once

#include "image/image.h"

struct image_key {
    char text[NAME_MAX_LENGTH + 1 + IMAGE_NAME_MAX_LENGTH + 1];
};

struct image_key image_key(const char *tenant, const char *name);
struct image_name image_key_name(const char *key);
/* With no tenant: whether the image is one of root's. */
bool image_key_is_of(const char *key, const char *tenant);

/* As an item of image_describe_all(). */
cJSON *image_describe(const char *key, const struct image *image);

/* Adds all keys, in the order of the names. */
int manifest_list(int images, struct strings *keys, struct err *e);
/*
 * `diff_ids`, which may be NULL here, are the verified digests of the OCI layers that the image's
 * lowest layers were made from: an item for each, with spaces between the digests of several.
 */
int manifest_read(int images, const char *key, struct image *image, struct strings *diff_ids,
                  struct err *e);
/* These two are durable, and need the catalog's lock. */
int manifest_write(int images, const char *key, const struct image *image,
                   const struct strings *diff_ids, struct err *e);
int manifest_remove(int images, const char *key, struct err *e);
