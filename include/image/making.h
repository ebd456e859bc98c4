/*
 * Making images, which needs root and no daemon. A new image replaces the one of its name in one
 * step, and a failure changes nothing. Each call starts a launcher, which may restart the whole
 * command (see state/programs.h), so read no input before it.
 */
#pragma once

#include "image/image.h"
#include "policy/network.h"
#include "protocol/fetch.h"

enum layer_stage {
    LAYER_COMING,
    LAYER_DONE,
    LAYER_SHARED, /* another image has it, so it is not fetched */
};

struct layer_progress {
    enum layer_stage stage;
    size_t index, count;
    const char *diff_id;
    uint64_t bytes, total_bytes;
};

/* For a registry. Either may be empty. */
struct login {
    struct buf auth;     /* "USER:PASSWORD" in base64 */
    struct buf identity; /* a token to trade for others, as `docker login` saves for some */
};

void login_set_password(struct login *login, const char *user, struct span password);
void login_free(struct login *login);

struct image_order {
    const char *tenant; /* NULL for an image that all may use */
    const char *name;
    void (*progress)(const struct layer_progress *progress); /* may be NULL */
    void (*note)(const char *text); /* of what had to be changed on the way; may be NULL */

    /* These may all be left out. */
    const struct login *login;     /* in place of any that the caller has saved */
    const struct network *network; /* that registries must be within */
    uint64_t layer_disk;           /* the size of the disk that each archive is unpacked to */
    uint32_t millicores;           /* for the layer tool */
    int (*grew)(struct err *e);    /* once a layer is charged to the tenant; it may refuse that */
    /* What its sandboxes have used since the last call. It may come in a child. */
    void (*used)(uint64_t cpu_ms, uint64_t egress_bytes);
};

/*
 * `source` is a directory, a tar file, or "-" for a tar on standard input. It holds a root
 * filesystem, or OCI images, of which `tag` chooses one unless it is NULL.
 */
int image_import(const struct image_order *order, const char *source, const char *tag,
                 struct err *e);

/* [https://|http://][HOST[:PORT]/]REPOSITORY[:TAG][@DIGEST] */
struct reference {
    char host[264]; /* with the port */
    char repository[256];
    char version[129]; /* the digest, or else the tag */
    enum fetch_transport transport;
    char name[NAME_MAX_LENGTH + 1]; /* for the image, when none is given */
    struct image_name full;         /* as it was typed; empty if that is too long for a name */
};

int reference_parse(const char *text, struct reference *reference, struct err *e);

/* What `docker login` and its like have saved for the caller, if anything. */
int login_find(const struct reference *reference, struct login *login, struct err *e);

struct pull {
    struct reference reference;
    struct span authorities; /* as PEM; empty for the system's */
};

int image_pull(const struct image_order *order, const struct pull *pull, struct err *e);

struct build {
    const char *base;
    /* As image_find(). */
    int (*find_base)(int state, const char *tenant, const char *name, struct image *image,
                     struct err *e);
    struct strings env;    /* on top of the base's */
    const char *directory; /* NULL for the base's */
    /*
     * Changes the files of a sandbox that it has `launcher` make on `image`, under the id
     * `sandbox`. They become the new image's next layer.
     */
    int (*run)(struct build *build, const struct image *image, int launcher, const char *sandbox,
               struct err *e);
};

int image_build(const struct image_order *order, struct build *build, struct err *e);
