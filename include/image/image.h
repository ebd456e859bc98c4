/* Images: a name for a stack of layers, kept as images/NAME.json or images/TENANT@NAME.json. */
#pragma once

#include <stdint.h>

#include "base/image_name.h"
#include "base/json.h"
#include "base/mem.h"
#include "base/text.h"
#include "image/config.h"

struct image {
    char name[IMAGE_NAME_MAX_LENGTH + 1];
    char id[ID_LENGTH + 1];
    struct strings layers;  /* the lowest first */
    size_t snapshot_layers; /* in a snapshot or its fork: how many at the top are not the image's */
    uint64_t top_disk;      /* if the top one is a sandbox's disk, its size; so it can be cloned */
    bool top_is_seed;   /* a new sandbox's disk is to be that clone, and not to lie on top of it */
    char *digest;       /* "sha256:...", the same wherever this content is imported; may be NULL */
    struct strings env; /* "NAME=value", beneath the policy's */
    char *directory;    /* where commands start; NULL for /workspace */
    struct image_config config;
    char *source; /* the reference that it was pulled by, which it answers to as well; or NULL */
    bool is_bare_beneath; /* its top layer holds only what makes it fit to run */
    uint64_t size;        /* bytes that the layers take on disk */
    uint64_t created_ms;
    bool is_private; /* it is root's, and not shared; see image/sharing.h */
};

/*
 * `images` is the directory STATE_IMAGES. A tenant's own image comes before root's of that name;
 * with no tenant, there are only root's. A missing image is ENOENT, with the remedy.
 */
int image_load(int images, const char *tenant, const char *name, struct image *image,
               struct err *e);
/* The same by way of `read`, which is given a key (see manifest.h). */
int image_look_up(int (*read)(const void *context, const char *key, struct image *image,
                              struct err *e),
                  const void *context, const char *tenant, const char *name, struct image *image,
                  struct err *e);
/* The same, for root, from the state directory itself. */
int image_find(int state, const char *tenant, const char *name, struct image *image, struct err *e);
/* By its name or by its `source`, in any of Docker's forms. */
bool image_is_called(const struct image *image, const char *name);
/* Has `image rm` count it as in use for as long as this process lasts. */
void image_hold(int state, const struct image *image);
/* What image_load() says of a missing image, for callers that find no state directory at all. */
int image_missing(const char *name, struct err *e);
void image_free(struct image *image);
void image_copy(const struct image *from, struct image *to);
const char *image_top(const struct image *image);
/* Sets `top_is_seed` for a disk of that size. A clone can grow, and cannot shrink. */
void image_fit_disk(struct image *image, uint64_t size);
/* Once the disk has been made. If there is a seed, its id goes to `seed`, unless that is NULL. */
void image_drop_seed(struct image *image, char seed[ID_LENGTH + 1]);
/* The manifest, which is also how a sandbox remembers the image that it began on. */
cJSON *image_to_json(const struct image *image);
bool image_from_json(const cJSON *manifest, struct image *image);
/*
 * An array that describes root's images and a tenant's own, by name; with no tenant, all. Why any
 * was left out as unreadable is added to `faults`.
 */
cJSON *image_describe_all(int images, const char *tenant, struct strings *faults, struct err *e);
/* Takes the one that answers to that name out of such an array, or fails. */
cJSON *image_pick(cJSON *list, const char *name, struct err *e);

/* These need root. With no tenant, the first is about one of root's. */
int image_remove(const char *tenant, const char *name, struct err *e);
/* Adds one whose layers are here already, and which the caller holds. */
int image_adopt(int state, const char *tenant, const struct image *image, struct err *e);
/* Even those that are in use: sandboxes and snapshots keep their layers. Gives their number. */
int image_remove_all(int state, const char *tenant, struct err *e);
