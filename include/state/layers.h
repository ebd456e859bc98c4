/*
 * Layers on disk: layers/ID/ has the disk (see disk_file.h) and users/, with an empty file for each
 * sandbox and image that is built on it. Removing users/ succeeds only while it is empty, and
 * nothing can be added to it afterwards, so the count needs no lock and survives any crash. Needs
 * root.
 */
#pragma once

#include "base/err.h"
#include "base/mem.h"
#include "state/disk_file.h"

#define LAYER_LOOP "loop"     /* the number of the loop device that last held the disk */
#define LAYER_CHARGE "charge" /* a link to a file that goes with the layer; see image/charges.h */

enum layer_user {
    LAYER_USER_SANDBOX, /* or the layer pin of a snapshot */
    LAYER_USER_IMAGE,
    LAYER_USER_STEP,        /* an entry of the build cache */
    LAYER_USER_CACHE_MOUNT, /* likewise, but the layer is a disk that steps write to */
};

/* `layers` is the directory STATE_LAYERS. */

/* Opens or makes its directory, and adds a sandbox as a user. A failure is in errno. */
int layer_found(int layers, const char *layer, const char *user);
/* For reading. A failure is in errno. */
int layer_open_disk(int layers, const char *layer);
/* Durably moves the disk in as a new layer, whose first user is its layer pin. */
int layer_publish(int layers, const char *layer, struct disk_file disk, struct err *e);
/* Fails with ENOENT if the layer is gone. An image's claim is durable. */
int layer_use(int layers, const char *layer, enum layer_user kind, const char *user, struct err *e);
/* Deletes the layer if that was its last user. Safe to repeat. */
void layer_release(int layers, const char *layer, enum layer_user kind, const char *user);
/* Adds the names of the layer's users of one kind to `users`. */
void layer_users(int layers, const char *layer, enum layer_user kind, struct strings *users);
