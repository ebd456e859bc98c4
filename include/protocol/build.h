/*
 * Between the builder, which is root, and a front end such as sandboxd-dockerfile, which is not
 * and is not trusted. They talk in the frames of wire.h, on a stream socket. A *tree* is the files
 * after some step. It never changes, and goes by a number; 0 is the empty one.
 */
#pragma once

#include "base/wire.h"

#define BUILD_FD_SOCKET 3
#define BUILD_MAX_DOCKERFILE (1 * MiB) /* and .dockerignore */
#define BUILD_MAX_SECRET (1 * MiB)
#define BUILD_MAX_FRAME (4 * MiB)
#define BUILD_MAX_STEPS 5000
#define BUILD_MAX_CPU_SECONDS 5 /* of the front end, in all */
#define BUILD_MAX_MOUNTS 8

enum build_frame {
    /* From the builder, first: bytes Dockerfile, bytes .dockerignore, strings arguments, text
     * target. */
    BUILD_ORDER = 1,
    /* Its answer to a step: u32 tree. After BUILD_FROM also strings environment, text directory and
     * image_config_put(). */
    BUILD_TREE,

    /* Steps. Each starts with u32 line, text title and u32 tree. If one fails, the socket closes.
     */
    BUILD_NOTE,  /* it changes no file */
    BUILD_FROM,  /* text image */
    BUILD_FILES, /* file_order_put() */
    /*
     * strings argv, strings environment, strings variables that are no input to the cache, text
     * user, text directory, u32 whether it has no network, u32 count, and each mount_order_put().
     */
    BUILD_RUN,

    /* The last frame is one of these. */
    BUILD_DONE,   /* u32 tree, strings environment, text directory, image_config_put() */
    BUILD_FAILED, /* u32 line or 0, text */
};

enum file_origin {
    FILES_NONE, /* it only makes the destination, a directory */
    FILES_CONTEXT,
    FILES_TREE,
    FILES_TEXT, /* one file, called as the first source says, that holds `text` */
    FILES_URL,  /* likewise, but `text` says where to fetch it */
    FILES_ORIGIN_COUNT,
};

enum file_flags {
    FILES_PARENTS = 1, /* sources keep their directories, from any "/./" on */
    FILES_UNPACK = 2,  /* a source that is a tar archive gives its contents */
    FILES_PLAIN = 4,   /* the stream is an ordinary archive, and not for `place` */
    FILES_SHOWN = 8,   /* the context lies in LAYER_SOURCE */
};

/* Files to put in a tree. The layer tool reads this too. Its texts point into the frame. */
struct file_order {
    uint32_t origin, tree, flags;
    struct strings sources;  /* patterns */
    struct strings ignored;  /* as in .dockerignore, but clean */
    struct strings excluded; /* the same, from each source on */
    struct span text;
    const char *checksum;    /* of what a URL gives, or "" */
    const char *destination; /* absolute; a directory if it ends with a slash */
    const char *owner;       /* USER[:GROUP], or "" */
    const char *mode;        /* as for chmod, or "" */
};

enum mount_kind {
    MOUNT_BIND,
    MOUNT_CACHE,
    MOUNT_SECRET,
    MOUNT_TMPFS,
    MOUNT_KIND_COUNT,
};

struct mount_order {
    uint32_t kind, is_writable, is_required;
    const char *id;          /* of a cache or a secret */
    const char *target;      /* absolute; may be "" for a secret */
    const char *variable;    /* for a secret, or "" */
    uint64_t size;           /* of a tmpfs, or 0 */
    struct file_order files; /* what it starts with; the builder chooses the destination */
};

/* NULL texts are written as "". */
void file_order_put(struct buf *out, const struct file_order *order);
void file_order_get(struct wire_frame *frame, struct file_order *order);
void file_order_free(struct file_order *order);
void mount_order_put(struct buf *out, const struct mount_order *order);
void mount_order_get(struct wire_frame *frame, struct mount_order *order);

#define auto_file_order __attribute__((cleanup(file_order_free)))
