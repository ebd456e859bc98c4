/* Turning a Dockerfile's instructions into the builder's steps. */
#pragma once

#include "image/config.h"
#include "parser.h"
#include "protocol/build.h"
#include "words.h"

struct stage {
    char *name; /* in lower case; may be NULL */
    const struct instruction *from;
    size_t length; /* of its instructions, with FROM */
    bool is_built, has_own_command;
    uint32_t tree;
    struct strings env, arguments;
    char *directory;
    struct image_config config;
};

struct plan {
    /* Sends a whole frame, and waits for the answer. */
    int (*ask)(struct span request, struct buf *storage, struct wire_frame *answer, struct err *e);
    struct strings given; /* --build-arg */

    /* The rest is the module's own. */
    struct dockerfile file;
    struct strings ignored, globals;
    struct stage *stages;
    size_t stage_count;
};

/* One instruction on its way. */
struct step {
    struct plan *plan;
    struct stage *stage;
    const struct instruction *instruction;
    const char *title;
    unsigned line;
    struct scope scope;
    struct err *e;
};

/* Carries out BUILD_ORDER, and gives the last frame in `result`. */
void plan_run(struct plan *plan, struct wire_frame *order, struct buf *result);
void plan_free(struct plan *plan);

/* The tree of an earlier stage, by its name or number, or else of an image. */
int plan_find_tree(const struct step *step, const char *name, uint32_t *tree);
void step_begin(const struct step *step, enum build_frame type, struct buf *request);
/* Sends it, and the answer becomes the stage's tree. */
int step_send(const struct step *step, struct buf *request);
/* The flag's last value, expanded: "true" if it has none, "" if it is absent; NULL for a failure.
 */
char *step_flag(const struct step *step, const char *name);
/* Adds every value of a flag that may be repeated. */
int step_flags(const struct step *step, const char *name, struct strings *values);
int step_truth(const struct step *step, const char *name, const char *value, bool *truth);
/* The instruction's arguments, expanded: a JSON array, or words. */
int step_words(const struct step *step, struct strings *words);
/* Adds the stage's shell, and the text for it. */
void step_add_command(const struct step *step, const char *text, struct strings *argv);

/* settings.c: the instructions that change no file. */
int set_argument(const struct step *step);
int set_variables(const struct step *step);
int set_labels(const struct step *step);
int set_command(const struct step *step);
int set_entrypoint(const struct step *step);
int set_shell(const struct step *step);
int set_user(const struct step *step);
int set_stop_signal(const struct step *step);
int set_volumes(const struct step *step);
int set_ports(const struct step *step);
int set_health_check(const struct step *step);
int set_trigger(const struct step *step);

/* files.c */
int step_copy(const struct step *step);
int step_work_directory(const struct step *step);
/* Has `order` take its sources from the stage or image `from`, or with "" from the context. */
int step_choose_origin(const struct step *step, const char *from, struct file_order *order);

/* run.c */
int step_run(const struct step *step);
