/* The words of a Dockerfile: their quotes, escapes and variables. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/mem.h"
#include "protocol/recipe.h"

struct scope {
    char escape;
    /* Of "NAME=value". The first comes before the second, which may be NULL. */
    const struct strings *variables, *arguments;
};

/* The value of that name in a list of "NAME=value", or NULL. */
const char *variable_find(const struct strings *list, const char *name);
/* Cuts the first word off `*text`, with its quotes and escapes. NULL at the end. */
char *word_next(const char **text, char escape);
/* Takes the quotes and escapes away, and puts the variables in. With no `variables`, a dollar
 * stays. */
char *word_expand(const char *word, const struct scope *scope, struct err *e);
/* The same for a here-document, in which quotes are plain text. */
char *document_expand(const char *text, const struct scope *scope, struct err *e);
