/*
 * How LAYER_SOURCE differs from LAYER_BASE. Unlike an export's changes, these leave out a file that
 * was only copied up, and a directory in which nothing differs.
 */
#pragma once

#include "changes.h"

/*
 * Reads from standard input since when, in microseconds, a change time proves nothing. The
 * visitor's `left` is not called.
 */
int differences_walk(int image, const struct change_visitor *visitor, struct err *e);
