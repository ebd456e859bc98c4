/* The layer tool's subcommands that read a snapshot at LAYER_SOURCE. See protocol/layer_tool.h. */
#pragma once

#include "base/err.h"

int word_carry(int root, struct err *e);
int word_export(int root, struct err *e);
int word_diff(int root, struct err *e);
int word_diff_archive(int root, struct err *e);
