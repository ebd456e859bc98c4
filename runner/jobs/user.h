/* The image's users. This reads the tenant's files, so it is for short-lived children only. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/err.h"

struct user {
    uid_t uid;
    gid_t gid;
    bool has_one_group; /* as under Docker, a group that is named replaces all of the user's own */
    char *name;
    char *home;
};

/* `text` is USER[:GROUP], each a name or a number. A number needs no entry in /etc. */
int user_find(const char *text, struct user *user, struct err *e);
/* Takes on the user's ids and groups for good. Anyone but root loses every capability. */
int user_become(const struct user *user, struct err *e);
