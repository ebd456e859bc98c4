/* The layer tool's subcommands for the steps of a build. Each is given LAYER_TARGET. */
#pragma once

#include "base/err.h"

int word_place(int root, struct err *e);
int word_prepare(int root, struct err *e);

/* context.c, for a context that comes as an archive. The last runs on the host. */
int word_context(int root, struct err *e);
int word_recipe(int root, struct err *e);
int word_fingerprint(int root, struct err *e);
int context_pack(const char *directory, struct err *e);
