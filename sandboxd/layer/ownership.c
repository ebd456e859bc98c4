#include "ownership.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "layer.h"

static bool is_number(const char *text, const char *digits)
{
    return *text && !text[strspn(text, digits)];
}

static int find_id(int root, const char *name, bool is_group, unsigned *id, gid_t *own_group,
                   struct err *e)
{
    const char *path = is_group ? "/etc/group" : "/etc/passwd";
    bool is_found = is_number(name, "0123456789") || strcmp(name, "root") == 0;
    unsigned long number = strtoul(name, NULL, 10), group = number;
    FILE *file = is_found ? NULL : fdopen(tree_open(root, path, O_RDONLY | O_NONBLOCK, 0), "r");

    for (const struct group *it; file && is_group && !is_found && (it = fgetgrent(file));) {
        is_found = strcmp(it->gr_name, name) == 0;
        number = it->gr_gid;
    }
    for (const struct passwd *it; file && !is_group && !is_found && (it = fgetpwent(file));) {
        is_found = strcmp(it->pw_name, name) == 0;
        number = it->pw_uid;
        group = it->pw_gid;
    }
    if (file)
        fclose(file);
    if (!is_found)
        return err_set(
            e, ENOENT,
            "there is no \"%.100s\" in the image's %s; add it in an earlier step, or give a number",
            name, path);
    if (number > LAYER_MAX_ID || group > LAYER_MAX_ID)
        return err_set(e, ERANGE, "a sandbox's ids end at %d; give \"%.100s\" a lower one",
                       LAYER_MAX_ID, name);
    *id = (unsigned)number;
    if (own_group)
        *own_group = (gid_t)group;
    return 0;
}

int owner_find(int root, const char *text, uid_t *uid, gid_t *gid, struct err *e)
{
    auto_free char *user = mem_copy(text, strcspn(text, ":"));
    const char *group = text + strlen(user);

    if (find_id(root, *user ? user : "0", false, uid, gid, e) < 0)
        return -1;
    return *group && group[1] ? find_id(root, group + 1, true, gid, NULL, e) : 0;
}

static mode_t bits_of(char letter, const char *letters, const mode_t *bits)
{
    return letter && strchr(letters, letter) ? bits[strchr(letters, letter) - letters] : 0;
}

int mode_apply(const char *text, bool is_dir, mode_t *mode, struct err *e)
{
    static const mode_t classes[] = {04700, 02070, 01007, 07777},
                        rights[] = {0444, 0222, 0111, 0111, 06000, 01000};

    if (is_number(text, "01234567") && strtoul(text, NULL, 8) <= ALLPERMS) {
        *mode = (mode_t)strtoul(text, NULL, 8);
        return 0;
    }
    for (const char *at = text;; at++) {
        mode_t who = 0;
        bool has_change = false;

        for (; bits_of(*at, "ugoa", classes); at++)
            who |= bits_of(*at, "ugoa", classes);
        who = who ?: ALLPERMS;
        for (char sign; (sign = *at) && strchr("+-=", sign); has_change = true) {
            mode_t what = 0;

            for (at++; bits_of(*at, "rwxXst", rights); at++)
                what |= *at != 'X' || is_dir || *mode & 0111 ? bits_of(*at, "rwxXst", rights) : 0;
            *mode = sign == '-' ? *mode & ~(who & what)
                                : (sign == '=' ? *mode & ~who : *mode) | (who & what);
        }
        if (has_change && !*at)
            return 0;
        if (!has_change || *at != ',')
            return err_set(e, EINVAL, "\"%.40s\" is no mode; write one like 755 or u=rwX,go=rX",
                           text);
    }
}
