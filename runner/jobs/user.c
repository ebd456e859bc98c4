#include "user.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "protocol/layer_tool.h"

#define MAX_DATABASE_SIZE (16 * MiB)
#define MAX_GROUPS 1024
#define HIGHEST_ID 65535

static FILE *open_database(const char *path, struct err *e)
{
    auto_fd fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0) {
        (void)err_sys(e, "open %s", path);
        return NULL;
    }
    if (!S_ISREG(status.st_mode) || status.st_size > (off_t)MAX_DATABASE_SIZE) {
        (void)err_set(e, EINVAL, "%s is not a regular file of at most 16MiB", path);
        return NULL;
    }
    FILE *file = fdopen(fd_take(&fd), "r");
    if (!file)
        (void)err_sys(e, "open %s", path);
    else
        rewind(file); /* or the C library asks the kernel for its position at every line */
    return file;
}

static bool parse_id(const char *text, unsigned *id)
{
    unsigned long value = strtoul(text, NULL, 10);

    *id = (unsigned)value;
    return *text && !text[strspn(text, "0123456789")] && value <= HIGHEST_ID;
}

/* Goes by `name`, or by user->uid if that is NULL. */
static int read_entry(const char *name, struct user *user, struct err *e)
{
    FILE *file = open_database("/etc/passwd", e);
    const struct passwd *entry;

    if (!file)
        return -1;
    do
        entry = fgetpwent(file);
    while (entry && (name ? strcmp(entry->pw_name, name) != 0 : entry->pw_uid != user->uid));
    fclose(file);
    if (!entry)
        return err_set(e, ENOENT, "no such user in the sandbox's /etc/passwd");
    user->uid = entry->pw_uid;
    user->gid = entry->pw_gid;
    user->name = mem_strdup(entry->pw_name);
    user->home = mem_strdup(entry->pw_dir && *entry->pw_dir ? entry->pw_dir : "/");
    return 0;
}

static int find_account(const char *name, struct user *user, struct err *e)
{
    /* Every system has a root, even one with no /etc/passwd, or a broken one to repair. */
    if (!parse_id(strcmp(name, "root") == 0 ? "0" : name, &user->uid))
        return read_entry(name, user, e);
    if (read_entry(NULL, user, &(struct err){0}) < 0) {
        user->gid = user->uid;
        user->name = user->uid == 0 ? mem_strdup("root") : mem_printf("%u", user->uid);
        user->home = mem_strdup("/");
    }
    return 0;
}

static int find_group(const char *name, gid_t *gid, struct err *e)
{
    if (parse_id(strcmp(name, "root") == 0 ? "0" : name, gid))
        return 0;

    FILE *file = open_database("/etc/group", e);
    const struct group *entry;
    if (!file)
        return -1;
    do
        entry = fgetgrent(file);
    while (entry && strcmp(entry->gr_name, name) != 0);
    fclose(file);
    if (!entry)
        return err_set(e, ENOENT, "no such group in the sandbox's /etc/group");
    *gid = entry->gr_gid;
    return 0;
}

/* It stands in for root where the policy has no sudo, which the launcher marks in this way. */
static int check_usual_user(const char *name, const struct user *user, struct err *e)
{
    if (user->uid != 0 || strcmp(name, SANDBOX_USER) != 0 ||
        prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1)
        return 0;
    return err_set(e, EPERM,
                   "the image's user '" SANDBOX_USER "' is root by another name, and the policy "
                   "has no sudo; name another user in the policy or the request");
}

int user_find(const char *text, struct user *user, struct err *e)
{
    auto_free char *name = mem_strdup(text);
    char *group = name;

    strsep(&group, ":");
    user->has_one_group = group && *group;
    if (find_account(name, user, e) == 0 &&
        (!user->has_one_group || find_group(group, &user->gid, e) == 0))
        return check_usual_user(name, user, e);
    (void)err_wrap(e, "user '%.100s'", text);
    return err_remedy(e, "name a user that the image has, or give uid[:gid] up to %d", HIGHEST_ID);
}

static bool is_member(const struct group *group, const char *name)
{
    for (char **member = group->gr_mem; member && *member; member++)
        if (strcmp(*member, name) == 0)
            return true;
    return false;
}

static size_t read_groups(const struct user *user, gid_t groups[MAX_GROUPS])
{
    FILE *file = user->has_one_group ? NULL : open_database("/etc/group", &(struct err){0});
    size_t count = 0;

    groups[count++] = user->gid;
    if (!file)
        return count;
    for (const struct group *group; count < MAX_GROUPS && (group = fgetgrent(file));)
        if (group->gr_gid != user->gid && group->gr_gid <= HIGHEST_ID &&
            is_member(group, user->name))
            groups[count++] = group->gr_gid;
    fclose(file);
    return count;
}

int user_become(const struct user *user, struct err *e)
{
    gid_t groups[MAX_GROUPS];

    /*
     * A change of ids resets the dumpable flag to the host's fs.suid_dumpable, and until it runs a
     * program this process is a copy of the runner.
     */
    if (setgroups(read_groups(user, groups), groups) < 0 ||
        setresgid(user->gid, user->gid, user->gid) < 0 ||
        setresuid(user->uid, user->uid, user->uid) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return err_sys(e, "become user '%.100s' (%u:%u)", user->name, user->uid, user->gid);
    return 0;
}
