/*
 * An image in the making. Its layers belong to a private launcher until it is published, so they
 * go when the command does, however it ends, and no lock is held while they are made.
 */
#pragma once

#include "crypto/digest.h"
#include "image/making.h"
#include "state/programs.h"

/* The rest is for what makes it fit to run, for builds on top, and for snapshots. */
#define DRAFT_MOST_LAYERS 110

struct draft {
    const struct image_order *order;
    struct image_name name;
    int state;
    struct private_launcher launcher;
    struct image image;
    struct strings diff_ids; /* see manifest.h */
};

int draft_open(struct draft *draft, const struct image_order *order, struct err *e);
void draft_close(struct draft *draft);
/* Waits for input on `fd`, but fails as soon as the host's disk is nearly full. */
int draft_await(const struct draft *draft, int fd, struct err *e);
/* Puts a layer that the launcher has made on top. */
int draft_add_layer(struct draft *draft, const char *layer, struct err *e);
/*
 * Whether the next layer should begin as a copy of the top one of these, and take its place. Each
 * layer is a mount at every start, and copying a small one costs less than that.
 */
bool draft_folds_into(const struct draft *draft, const struct strings *layers);
/* Makes a new layer of the disk of a sandbox, which is gone afterwards. */
int draft_keep_disk(struct draft *draft, const char *sandbox, char layer[ID_LENGTH + 1],
                    struct err *e);
/* A sandbox, or a layer's pin. */
int draft_delete(struct draft *draft, const char *id, struct err *e);
/* Adds the last layer, which makes the files fit to run, and takes the digest of them all. */
int draft_furnish(struct draft *draft, struct err *e);
/* For a build, whose digest is its base's with what each of its layers changes. */
int draft_digest_top(struct draft *draft, struct err *e);
int draft_furnish_built(struct draft *draft, struct err *e);
int draft_publish(struct draft *draft, struct err *e);

struct tool_order {
    const char *word;
    int input;
    const struct strings *layers; /* beneath its target; NULL for the draft's */
    const char *seed;             /* a layer that its disk is a copy of; may be NULL */
    bool takes_seed;              /* and no copy, since nothing else will use that layer */
    uint64_t disk;                /* 0 for the size that an archive gets */
    const struct strings *shown;  /* the layers to show at LAYER_SOURCE; may be NULL */
    bool stays_disk;              /* and does not become a layer */
};

/* The layer tool, making a layer. */
struct tool_run {
    char layer[ID_LENGTH + 1], shown[ID_LENGTH + 1];
    bool is_layer;
    int reply, output, report;
    char answer[8 * KiB];
    size_t answer_size;
};

/* From its start to its end. */
int draft_run_tool(struct draft *draft, const struct tool_order *order, struct tool_run *run,
                   struct err *e);
int draft_start_tool(struct draft *draft, const struct tool_order *order, struct tool_run *run,
                     struct err *e);
/* Waits for its answer, which stays empty if it fails. */
int draft_hear_tool(const struct draft *draft, struct tool_run *run, struct err *e);
/* Has the launcher end it, and throw its layer away. */
void draft_abandon_tool(struct tool_run *run);
/* Waits for its end. */
int draft_end_tool(struct draft *draft, struct tool_run *run, struct err *e);
/* The same. After a success, the layer has been added and the answer is a digest. */
int draft_finish_tool(struct draft *draft, struct tool_run *run, struct err *e);
/* What a tool said about its failure tells more than how it ended. Callers escape the text. */
int draft_adopt_reason(int report, struct err *e);
