/* A Dockerfile with its .dockerignore, as the command, the reader and the layer tool all see them.
 */
#pragma once

#include "base/err.h"
#include "base/wire.h"

#define BLANKS " \t"

/* Start it as {0}. */
struct recipe {
    char *path; /* of the Dockerfile; NULL to look for one of its usual names */
    struct buf dockerfile, ignored;
    bool has_dockerfile, has_ignored; /* so that it is not looked for */
};

/* Reads the parts that it lacks. `open_file` leaves the cause of a failure in errno. */
int recipe_complete(struct recipe *recipe, const char *context, int (*open_file)(const char *path),
                    struct err *e);
void recipe_put(struct buf *out, const struct recipe *recipe);
/* In place of what it had. */
void recipe_get(struct wire_frame *frame, struct recipe *recipe);
void recipe_free(struct recipe *recipe);

#define auto_recipe __attribute__((cleanup(recipe_free)))

/* With no byte order mark, and with LF for each line's end. NULL unless it is text. */
char *plain_text(struct span text, struct err *e);
/* `path` from `directory`, with no "." or "..". A last slash stays. */
char *path_clean(const char *directory, const char *path);
/* Adds the clean form of a line of .dockerignore, unless that is a comment or empty. */
void ignored_add(struct strings *patterns, const char *line);
int ignored_parse(struct span text, struct strings *patterns, struct err *e);
