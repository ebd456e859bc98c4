/* Who a job runs as, where, and with which variables. */
#pragma once

#include "base/wire.h"

struct context {
    char *user;
    char *directory;
    struct strings environment;
};

/* Also sets the variables that do not depend on the user's entry in /etc/passwd. */
void context_get(struct wire_frame *frame, struct context *context);
/* The value of a variable, or NULL. */
const char *context_variable(const struct context *context, const char *name);
/* Sets a variable unless it has a value already. */
void context_default(struct context *context, const char *name, const char *value);
void context_free(struct context *context);

#define auto_context __attribute__((cleanup(context_free))) struct context

static inline struct context context_take(struct context *context)
{
    struct context taken = *context;

    *context = (struct context){0};
    return taken;
}
