/*
 * Wildcards within one name: *, ?, [set], [!set] and [^set]. They stand for characters, which
 * fnmatch() cannot do without a locale. There is no escape character.
 */
#pragma once

#include <stdbool.h>

/* False if a range runs backwards. */
bool glob_name_valid(const char *pattern);
/* A leading wildcard does not match a leading dot. The time is at most the product of the sizes. */
bool glob_name_matches(const char *pattern, const char *name);
