#include "patterns.h"

#include <fnmatch.h>
#include <string.h>

enum match {
    MATCH_NOT,
    MATCH_BENEATH, /* perhaps */
    MATCH,
};

static const char *next_part(const char *text)
{
    return strchrnul(text + 1, '/');
}

static bool parts_match(const char *pattern, const char *path)
{
    auto_free char *wanted = mem_copy(pattern, (size_t)(next_part(pattern) - pattern));
    auto_free char *name = mem_copy(path, (size_t)(next_part(path) - path));

    return fnmatch(wanted, name, 0) == 0;
}

/* Only the last "**" is ever tried again, so that many of them cost no more than one. */
static enum match match(const char *pattern, const char *path)
{
    const char *after_stars = NULL, *retry = NULL;

    while (*pattern) {
        if (strncmp(pattern, "/**", 3) == 0 && next_part(pattern) == pattern + 3) {
            if (!pattern[3])
                return *path ? MATCH : MATCH_BENEATH;
            pattern = after_stars = pattern + 3;
            retry = path;
        } else if (!*path) {
            return MATCH_BENEATH;
        } else if (parts_match(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (after_stars) {
            pattern = after_stars;
            path = retry = next_part(retry);
        } else {
            return MATCH_NOT;
        }
    }
    return MATCH;
}

enum exclusion patterns_judge(const struct strings *patterns, const char *path)
{
    bool may_return = false;

    for (size_t i = patterns->count; *path && i-- > 0;) {
        const char *pattern = patterns->items[i];
        bool is_exception = *pattern == '!';
        enum match found = pattern[is_exception] ? match(pattern + is_exception, path) : MATCH_NOT;

        if (found == MATCH)
            return is_exception ? EXCLUDED_NOT : may_return ? EXCLUDED_ITSELF : EXCLUDED_WHOLLY;
        may_return |= is_exception && found == MATCH_BENEATH;
    }
    return EXCLUDED_NOT;
}
