/* The layer tool's subcommands that make images. Each is given LAYER_TARGET. */
#pragma once

#include "base/err.h"

int word_unpack(int root, struct err *e);
int word_stack(int root, struct err *e);
int word_furnish(int root, struct err *e);
int word_finish(int root, struct err *e);
int word_digest_changes(int root, struct err *e);
