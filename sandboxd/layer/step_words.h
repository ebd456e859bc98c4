/* The layer tool's subcommands for the steps of a build. Each is given LAYER_TARGET. */
#pragma once

#include "base/err.h"

int word_place(int root, struct err *e);
int word_prepare(int root, struct err *e);
