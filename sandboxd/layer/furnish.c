/* Adds what every image needs, such as its user. Account files are read as text, never by NSS. */
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "layer.h"
#include "protocol/layer_tool.h"

#define USER SANDBOX_USER
#define USER_ID "1000"
#define MAX_TABLE (16 * MiB)

struct account {
    uid_t uid;
    gid_t gid;
    char home[PATH_MAX];
};

/*
 * Appends `line` to a file like /etc/passwd, unless the name that it starts with is there. Returns
 * 1 if it did. Either way `entry` gets that name's line.
 */
static int ensure_entry(int root, const char *path, mode_t mode, const char *line,
                        struct buf *entry, struct err *e)
{
    auto_fd fd = tree_open(root, path, O_RDWR | O_CREAT | O_APPEND | O_NONBLOCK, mode);
    auto_buf struct buf text = {0};
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(e, "open the image's %s", path);
    if (!S_ISREG(status.st_mode))
        return err_set(e, EINVAL, "the image's %s is not a regular file", path);
    buf_add_text(&text, "\n");
    if (io_read_all(fd, MAX_TABLE, &text) < 0)
        return err_sys(e, "read the image's %s", path);

    auto_free char *key = mem_printf("\n%.*s:", (int)strcspn(line, ":"), line);
    const char *found = strstr(buf_text(&text), key);
    const char *chosen = found ? found + 1 : line;
    if (entry)
        buf_add(entry, chosen, strcspn(chosen, "\n"));
    if (found)
        return 0;
    if (dprintf(fd, "%s%s\n", text.data[text.size - 1] == '\n' ? "" : "\n", line) < 0)
        return err_sys(e, "write the image's %s", path);
    return 1;
}

static bool parse_id(const char *text, unsigned *id)
{
    char *end;
    unsigned long value = strtoul(text, &end, 10);

    *id = (unsigned)value;
    return end != text && !*end && value <= LAYER_MAX_ID;
}

static int parse_account(char *line, struct account *account, struct err *e)
{
    enum {
        NAME,
        PASSWORD,
        UID,
        GID,
        COMMENT,
        HOME,
        FIELDS
    };
    const char *fields[FIELDS];

    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = line ? strsep(&line, ":") : "";
    if (!parse_id(fields[UID], &account->uid) || !parse_id(fields[GID], &account->gid))
        return err_set(e, EINVAL, "the image's /etc/passwd must give \"%s\" ids from 0 to %d",
                       fields[NAME], LAYER_MAX_ID);
    snprintf(account->home, sizeof account->home, "%s", fields[HOME]);
    return 0;
}

static bool exists(int root, const char *path, int flags)
{
    auto_fd fd = tree_open(root, path, O_PATH | flags, 0);

    return fd >= 0;
}

/* Returns 1 if the account was missing. Another name that has the same id stays ahead of it. */
static int ensure_account(int root, const char *name, const char *id, const char *home,
                          struct account *account, struct err *e)
{
    const char *shell = exists(root, "/bin/bash", 0) ? "/bin/bash" : "/bin/sh";
    auto_free char *passwd = mem_printf("%s:x:%s:%s::%s:%s", name, id, id, home, shell);
    auto_free char *group = mem_printf("%s:x:%s:", name, id);
    auto_free char *shadow = mem_printf("%s:*:::::::", name);
    auto_free char *gshadow = mem_printf("%s:*::", name);
    auto_buf struct buf entry = {0};
    int added = ensure_entry(root, "/etc/passwd", 0644, passwd, &entry, e);

    if (added < 0 || parse_account(entry.data, account, e) < 0)
        return -1;
    if (added && (ensure_entry(root, "/etc/group", 0644, group, NULL, e) < 0 ||
                  ensure_entry(root, "/etc/shadow", 0600, shadow, NULL, e) < 0 ||
                  (exists(root, "/etc/gshadow", 0) &&
                   ensure_entry(root, "/etc/gshadow", 0600, gshadow, NULL, e) < 0)))
        return -1;
    return added;
}

static int claim_dir(int root, const char *path, uid_t uid, gid_t gid, mode_t mode, struct err *e)
{
    auto_fd dir = tree_ensure_dir(root, path);

    if (dir < 0 || fchown(dir, uid, gid) < 0 || fchmod(dir, mode) < 0)
        return err_sys(e, "make the image's directory %.200s", path);
    return 0;
}

static int replace_file(int root, const char *directory, const char *name, mode_t mode,
                        const char *text, struct err *e)
{
    auto_fd dir = tree_ensure_dir(root, directory);

    if (dir < 0 || (unlinkat(dir, name, 0) < 0 && errno != ENOENT))
        return err_sys(e, "replace the image's %s/%s", directory, name);

    auto_fd file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file < 0 || io_write_all(file, text, strlen(text)) < 0)
        return err_sys(e, "write the image's %s/%s", directory, name);
    return 0;
}

static int furnish_users(int root, struct err *e)
{
    struct account superuser, user;

    if (ensure_account(root, "root", "0", "/root", &superuser, e) < 0)
        return -1;

    int added = ensure_account(root, USER, USER_ID, "/home/" USER, &user, e);
    if (added < 0)
        return -1;
    if ((added || !exists(root, user.home, O_NOFOLLOW)) &&
        claim_dir(root, user.home, user.uid, user.gid, 0755, e) < 0)
        return -1;
    if (claim_dir(root, SANDBOX_WORKSPACE, user.uid, user.gid, 0755, e) < 0)
        return -1;

    /* By number, because sudo goes by the first name that has the id. */
    auto_free char *rule = mem_printf("#%u ALL=(ALL:ALL) NOPASSWD: ALL\n", user.uid);
    return replace_file(root, "/etc/sudoers.d", "sandboxd", 0440, rule, e);
}

int layer_furnish_system(int root, struct err *e)
{
    static const struct {
        const char *name;
        mode_t mode;
    } where_missing[] = {{"proc", 0555}, {"sys", 0555}, {"dev", 0755}};

    for (size_t i = 0; i < COUNT(where_missing); i++)
        if (mkdirat(root, where_missing[i].name, where_missing[i].mode) < 0 && errno != EEXIST)
            return err_sys(e, "make the image's directory /%s", where_missing[i].name);
    if (replace_file(root, "/etc", "hostname", 0644, SANDBOX_HOSTNAME "\n", e) < 0 ||
        replace_file(root, "/etc", "hosts", 0644,
                     "127.0.0.1\tlocalhost\n"
                     "127.0.1.1\t" SANDBOX_HOSTNAME "\n"
                     "::1\tlocalhost ip6-localhost ip6-loopback\n",
                     e) < 0)
        return -1;
    return 0;
}

int layer_furnish(int root, struct err *e)
{
    if (mkdirat(root, "root", 0700) < 0 && errno != EEXIST)
        return err_sys(e, "make the image's directory /root");
    return layer_furnish_system(root, e) ?: claim_dir(root, "/tmp", 0, 0, 01777, e) ?: furnish_users(root, e);
}

int layer_furnish_directory(int root, const char *path, struct err *e)
{
    struct account user;

    if (exists(root, path, O_DIRECTORY))
        return 0;
    if (ensure_account(root, USER, USER_ID, "/home/" USER, &user, e) < 0)
        return -1;
    return claim_dir(root, path, user.uid, user.gid, 0755, e);
}
