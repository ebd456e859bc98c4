/* The policies in builtin/, which are compiled in so that the programs need no data files. */
#pragma once

struct builtin_policy {
    const char *name;
    const char *text;
};

/* Ends with a NULL name. */
extern const struct builtin_policy builtin_policies[];

const struct builtin_policy *builtin_find(const char *name);
