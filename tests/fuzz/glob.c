/* The input is a pattern and then the names of a path, a line each. */
#include <fnmatch.h>

#include "fuzz.h"
#include "runner/tools/glob_name.h"
#include "runner/tools/glob_pattern.h"

/* Where the two have the same rules, libc is the judge. */
static void compare_with_libc(const char *pattern, const char *name)
{
    static const char plain[] = "abc.*?";

    if (!pattern[strspn(pattern, plain)] && !name[strspn(name, plain)] && strlen(pattern) < 24)
        require(glob_name_matches(pattern, name) == !fnmatch(pattern, name, FNM_PERIOD));
}

static void fuzz(struct span input)
{
    auto_free char *pattern = take_line(&input);
    auto_buf struct buf normal = {0};
    auto_buf struct buf compiled = {0};
    auto_glob_state state = {0};

    glob_normalize(&normal, pattern);
    if (glob_compile(buf_text(&normal), &compiled, &state, &(struct err){0}) < 0)
        return;
    for (int depth = 0; input.size && depth < 8; depth++) {
        auto_free char *name = take_line(&input);
        struct glob_state below = {0};

        name[strnlen(name, NAME_MAX)] = '\0';
        compare_with_libc(pattern, name);
        glob_step(&compiled, &state, name, &below);
        for (size_t i = 0; i < below.count; i++)
            require(below.parts[i] <= compiled.size && (!i || below.parts[i - 1] < below.parts[i]));
        glob_state_free(&state);
        state = below;
    }
}
