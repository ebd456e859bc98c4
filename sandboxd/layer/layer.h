/* The layer tool's jobs on images, and the path handling that they share. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/err.h"
#include "crypto/digest.h"

/* As deep as a path can name. */
#define LAYER_MAX_DEPTH (PATH_MAX / 2)
#define LAYER_MAX_ID 65535

struct unpack_limits {
    uint64_t entries;
    uint64_t bytes; /* of the tar stream, once it is decompressed */
};

/* Writes the tar stream `input` into the directory `root`. Needs a umask of 0. */
int layer_unpack(int input, int root, const struct unpack_limits *limits, struct err *e);
/* The same for a tar stream of changes, whose whiteouts remove what `root` had before. */
int layer_apply(int input, int root, const struct unpack_limits *limits, struct err *e);
/* The same for a layer of an OCI image. Only `digest` tells whether the stream was whole. */
int layer_stack(int input, int root, const struct unpack_limits *limits, struct digest *digest,
                struct err *e);

struct source;
struct archive_entry;

#define UNPACK_SKIP 1

struct unpack_filter {
    /* It may change the entry, or deal with it itself and give UNPACK_SKIP. */
    int (*adjust)(struct unpack_filter *filter, struct source *source, struct archive_entry *entry,
                  struct err *e);
};

/* As layer_unpack(), for an archive that may be empty. */
int layer_unpack_through(int input, int root, const struct unpack_limits *limits,
                         struct unpack_filter *filter, struct err *e);
/* Writes one regular file, which holds the rest of `input`. */
int layer_unpack_file(int input, struct archive_entry *entry, int root, struct err *e);

/* The part of layer_furnish() that has no users: mount points, and the host's name. */
int layer_furnish_system(int root, struct err *e);
/* Adds what every sandbox expects of its image: the user, /workspace, /tmp and the like. */
int layer_furnish(int root, struct err *e);
/* After that: makes the image's working directory, for the user, unless it is there. */
int layer_furnish_directory(int root, const char *path, struct err *e);
/* Writes `directory` as a tar stream, and leaves a process of root's confined to it. */
int layer_pack(const char *directory, int output, struct err *e);

struct pack_options {
    bool follow; /* a link at the end of the path */
    bool exact;  /* pax, with attributes and whole times, and not for any reader of tar */
};

/*
 * Writes the file, link or tree at `path` as a tar stream in which it is called `name`. Whatever
 * cannot be read is found out before the first byte is written.
 */
int layer_pack_as(const char *path, const char *name, struct pack_options options, int output,
                  struct err *e);

struct place {
    char parent[PATH_MAX];
    char name[NAME_MAX + 1]; /* empty for the root itself */
};

/* Splits a path from an archive, which is refused if it holds ".." or is past the limits. */
int place_parse(const char *path, struct place *place, struct err *e);

/* These take `root` for "/", whatever links the path leads through, and leave a cause in errno. */
int tree_open(int root, const char *path, int flags, mode_t mode);
/*
 * The path with no link in it, for the caller to free; its end need not exist. It is ENOENT if
 * `hides`, which may be NULL, says so of any name on the way.
 */
char *tree_resolve(int root, const char *path,
                   bool (*hides)(const char *path, bool is_dir, const void *context),
                   const void *context);
/* Opens a directory, first making it and its parents if they are missing. */
int tree_ensure_dir(int root, const char *path);
/* Removes what has this name and all beneath it, to any depth and through no link. */
int tree_remove(int parent, const char *name);

/* The same for the same files, however they came there. */
int tree_digest(int root, struct digest *digest, struct err *e);
