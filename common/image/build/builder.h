/* The builder, which makes a new tree from each step. See protocol/build.h. */
#pragma once

#include "../draft.h"
#include "cache.h"
#include "image/building.h"
#include "protocol/build.h"

struct tree {
    struct strings layers;
    size_t base_layers; /* how many of the lowest are its base image's */
    char *base_digest;  /* NULL for none */
    bool is_furnished;
};

struct builder {
    struct draft draft;
    struct dockerfile_build *build;
    uint64_t disk; /* the size of each step's */
    int cache;
    const char *label;      /* the Dockerfile's path, for errors */
    struct strings context; /* its layer, if it has come as an archive */
    struct tree *trees;
    size_t tree_count;
    /* What `prepare` last made with no mounts, and on which layer. */
    char plain_props[ID_LENGTH + 1], plain_props_on[ID_LENGTH + 1];
};

/* One step on its way. */
struct step {
    struct builder *builder;
    const char *title;
    const struct tree *tree;
    struct hasher inputs;
    /* Where its disk goes: on these layers, as a clone of any `seed`. */
    struct strings beneath;
    const char *seed;
    bool stands_alone; /* it is not to be folded into the layer beneath, if that can be helped */
    char layer[ID_LENGTH + 1]; /* the result */
    struct err *e;
};

/* steps.c */
/* Adds something to what the step's result depends on. */
void step_depend(struct step *step, struct span bytes);
void step_depend_on_layers(struct step *step, const struct strings *layers);
/*
 * Fills in `layer`, from the cache if it has these inputs, and otherwise by calling `make`. It
 * gives 1 for the first, and waits while another build makes the same step.
 */
int step_obtain(struct step *step, int (*make)(struct step *step, void *context), void *context);

/* context.c. Makes a layer of the archive, and completes the recipe from that. */
int context_receive(struct builder *builder, struct err *e);

/* files.c. Start it as {0}, with a `given` of -1. */
struct file_supply {
    struct file_order order;
    int given;                 /* the order, and after it a lone file's bytes */
    bool is_dir;               /* once it has been placed as VOLUME_PART */
    struct digest fingerprint; /* of what it takes from the context */
};

/* Has the step depend on the files, which it reads or fetches for that. */
int supply_open(struct step *step, struct file_supply *supply);
/* Has the layer tool place them. `tool` says where, and `id` gets the layer or the disk. */
int supply_place(struct step *step, struct file_supply *supply, struct tool_order tool,
                 char id[ID_LENGTH + 1]);
void supply_close(struct file_supply *supply);
/* These two give what step_obtain() does. */
int step_files(struct step *step, struct wire_frame *frame);
/* run.c */
int step_execute(struct step *step, struct wire_frame *frame);

/* mounts.c */
struct step_mount {
    struct mount_order order;
    struct file_supply supply;
    const struct build_secret *secret;
    struct cache_entry kept;  /* of a cache mount, while it is in use */
    char disk[ID_LENGTH + 1]; /* empty unless it is mounted */
};

/* Has the step depend on it, as far as it should. */
int mount_open(struct step *step, struct step_mount *mount);
int mounts_make(struct step *step, struct step_mount *mounts, size_t count);
/* Keeps what is in a cache mount, and deletes any other. Nothing may use it any more. */
void mount_close(struct step *step, struct step_mount *mount);
