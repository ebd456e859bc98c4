/* The patterns of .dockerignore. They and the paths start with a slash, and are clean. */
#pragma once

#include "base/mem.h"

enum exclusion {
    EXCLUDED_NOT,
    EXCLUDED_ITSELF, /* but something beneath it may not be */
    EXCLUDED_WHOLLY,
};

/* The last pattern to match it, or a directory above it, decides. One with a '!' is an exception.
 */
enum exclusion patterns_judge(const struct strings *patterns, const char *path);
