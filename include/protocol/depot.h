/*
 * Requests to the depot, which moves disks between the state directory and the object store. Each
 * is one byte on a SOCK_SEQPACKET socket, with a socket for the reply and a file that holds one
 * frame of wire.h. The reply is a `struct err`, and on success a file with one frame too. Closing
 * that socket ends the work at once, and every request is safe to repeat.
 *
 * An object is a random id. Its manifest, and its pack if it has one, lie in the store's folder
 * `area`, and neither is written with other content once it is in use. A key is given by its id.
 *
 * "A place" is texts area and keeper. A host with no fleet gives its id as the keeper, and is
 * refused once another has taken its store over. The others give "". "A base" is texts kind, id and
 * object, of something that is stored; the last is "" for none.
 */
#pragma once

#include "protocol/courier.h"

#define DEPOT_VERSION 4    /* the byte */
#define DEPOT_MAX_PACKS 16 /* that one manifest draws on */

#define MANIFEST_SUFFIX ".manifest"
#define PACK_SUFFIX ".pack"
#define KEEPER_OBJECT "keeper" /* the id of the host that may write */
#define STORE_TAKEN_OVER                                                                          \
    "another host has taken this store over; give each host a \"store.url\" of its own, or make " \
    "them a fleet"

/* The kinds of what is stored. */
#define STORED_DISK "disk"
#define STORED_LAYER "layer"

/* With this argument, the depot reads a key from its first descriptor, and answers with the id. */
#define DEPOT_KEY_ID "--key-id"

static inline bool object_is_damaged(const struct err *e)
{
    return e->code == OBJECT_MISSING || e->code == OBJECT_CORRUPT;
}

/* What the depot is given when it starts. */
enum {
    DEPOT_FD_REQUESTS = 3,
    DEPOT_FD_STATE,
    DEPOT_FD_PROGRAMS,
    /* A file with a frame: strings keys, and bytes that are COURIER_SETTINGS. It is written again
     * at a reload, under a record lock. */
    DEPOT_FD_SETTINGS,
};

enum depot_verb {
    /* Gives a keyring that every host with the same keys gets, and from which none can be found. */
    DEPOT_SECRET = 1,
    /*
     * A place, texts id and object, a base, text key, and bytes session rows. Uploads a disk that
     * is at rest, but for the chunks that the base has. Gives strings: the objects whose packs it
     * draws on.
     */
    DEPOT_SAVE_DISK,
    DEPOT_SAVE_LAYER, /* likewise */
    /*
     * Texts area, id and object, u32 wants_rows, strings layers, strings: their objects, and u32:
     * how many of the top ones are no image's.
     * Makes the launcher's directory `id`, downloading what is missing. With no object, that is a
     * layer pin. Gives bytes: the session rows, if they are wanted.
     */
    DEPOT_FETCH,
    /*
     * Gives u64: the bytes of the layers that are no image's. Then, for each of the launcher's
     * directories: text id, u32 enum depot_holding, and u64: the bytes of its disk or its top
     * layer.
     */
    DEPOT_SURVEY,
    DEPOT_ASK_STORE, /* bytes: a request to a packer that has no key. Gives what that gives. */
    /*
     * A place, texts kind, id and object, and u32 reads_all. Without that, it reads the manifest
     * and the end of each pack. Gives text: the damage, or ""; and u32: whether the disk is on this
     * host.
     */
    DEPOT_CHECK,
    /* A place, and texts kind, id, object, new object and key. The new one has one pack, its own.
     */
    DEPOT_REWRITE,
    DEPOT_FETCH_ROWS, /* texts area, id and object. Gives bytes: the session rows alone. */
    /* A place, texts id and object, and a base, which becomes that disk's copy. Gives as a save. */
    DEPOT_SAVE_CHECKPOINT,
};

enum depot_holding {
    HOLDS_PART,
    HOLDS_LAYERS,
    HOLDS_DISK,
};
