#include "builtin.h"

#include <string.h>

/* The path is relative to where the compiler runs: the repository's root. */
#define EMBED(name)                                       \
    extern const char builtin_##name[];                   \
    __asm__(".pushsection .rodata\n"                      \
            ".globl builtin_" #name "\n"                  \
            "builtin_" #name ":\n"                        \
            ".incbin \"policy/builtin/" #name ".json\"\n" \
            ".byte 0\n"                                   \
            ".popsection")

EMBED(default);
EMBED(large);
EMBED(online);
EMBED(small);
EMBED(strict);

const struct builtin_policy builtin_policies[] = {
    {"default", builtin_default}, {"large", builtin_large},   {"online", builtin_online},
    {"small", builtin_small},     {"strict", builtin_strict}, {0},
};

const struct builtin_policy *builtin_find(const char *name)
{
    for (const struct builtin_policy *builtin = builtin_policies; builtin->name; builtin++)
        if (strcmp(builtin->name, name) == 0)
            return builtin;
    return NULL;
}
