/* `merge` and `carry`: copying changes from tree to tree, with all that a tar stream would lose. */
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/sendfile.h>

#include "base/io.h"
#include "base/map.h"
#include "base/text.h"
#include "changes.h"
#include "layer.h"
#include "protocol/layer_tool.h"
#include "snapshot_words.h"
#include "trees/xattrs.h"

struct copying {
    int root;
    const char *top;  /* where in it the walk began */
    struct map links; /* for each inode with several names, the path of its first copy */
};

static int copy_contents(int from, int to, off_t size)
{
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);

        if (end < 0 || lseek(to, at, SEEK_SET) < 0)
            return -1;
        while (at < end)
            if (sendfile(to, from, &at, (size_t)(end - at)) <= 0)
                return -1;
    }
    return errno == ENXIO ? ftruncate(to, size) : -1;
}

/* The owner comes first, because a change of owner clears the setuid bit and capabilities. */
static int finish(void *context, const struct change *change, struct err *e)
{
    const struct stat *status = &change->status;
    auto_fd copy = -1;

    if (fchownat(change->onto, change->name, status->st_uid, status->st_gid, AT_SYMLINK_NOFOLLOW) <
        0)
        return err_sys(e, "set its owner");
    if (change->file >= 0 &&
        ((copy = openat(change->onto, change->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)) < 0 ||
         xattrs_copy(change->file, copy) < 0))
        return err_sys(e, "set its extended attributes");
    if (!S_ISLNK(status->st_mode) &&
        fchmodat(change->onto, change->name, status->st_mode & ALLPERMS, 0) < 0)
        return err_sys(e, "set its mode");
    if (utimensat(change->onto, change->name, (struct timespec[]){status->st_atim, status->st_mtim},
                  AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(e, "set its time");
    return 0;
}

static int make_node(const struct change *change)
{
    mode_t type = change->status.st_mode & S_IFMT;

    if (type == S_IFDIR)
        return mkdirat(change->onto, change->name, 0700);
    if (type == S_IFLNK) {
        char target[PATH_MAX + 1] = "";

        return readlinkat(change->from, change->name, target, PATH_MAX) < 0
                   ? -1
                   : symlinkat(target, change->onto, change->name);
    }
    if (type != S_IFREG)
        return mknodat(change->onto, change->name, type | 0600, 0);

    auto_fd copy =
        openat(change->onto, change->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return copy < 0 ? -1 : copy_contents(change->file, copy, change->status.st_size);
}

/* NULL unless it is a further name of something that has been copied. */
static const char *first_copy(struct copying *job, const struct change *change)
{
    const struct stat *status = &change->status;

    if (S_ISDIR(status->st_mode) || status->st_nlink < 2)
        return NULL;

    auto_free char *inode =
        mem_printf("%" PRIu64 ":%" PRIu64, (uint64_t)status->st_dev, (uint64_t)status->st_ino);
    const char *path = map_get(&job->links, inode);
    if (!path)
        map_put(&job->links, inode, mem_printf("%s/%s", job->top, change->path));
    return path;
}

static int remove_old(void *context, const struct change *change, struct err *e)
{
    return tree_remove(change->onto, change->name) < 0 ? err_sys(e, "remove the image's") : 0;
}

static int copy_entry(void *context, const struct change *change, struct err *e)
{
    struct copying *job = context;
    bool is_dir = S_ISDIR(change->status.st_mode);
    const char *first = first_copy(job, change);

    if (is_dir && change->old_type == S_IFDIR)
        return 0;
    if (change->old_type && remove_old(context, change, e) < 0)
        return -1;
    if (first) {
        auto_free char *above = mem_copy(first, (size_t)(strrchr(first, '/') - first));
        auto_fd dir = tree_open(job->root, above, O_PATH | O_DIRECTORY, 0);

        return dir < 0 || linkat(dir, strrchr(first, '/') + 1, change->onto, change->name, 0) < 0
                   ? err_sys(e, "link it")
                   : 0;
    }
    if (make_node(change) < 0)
        return err_sys(e, "copy it");
    return is_dir ? 0 : finish(context, change, e);
}

/* On either side, the directory may be a link to somewhere else in its own tree. */
static int carry_directory(struct copying *job, int source, struct err *e)
{
    const struct change_visitor visitor = {copy_entry, finish, .context = job};
    auto_fd from = tree_open(source, job->top, O_RDONLY | O_DIRECTORY, 0);
    struct change top = {.name = ".", .file = from};

    if (from < 0)
        return errno == ENOENT ? 0 : err_sys(e, "open it");

    auto_fd onto = top.onto = tree_ensure_dir(job->root, job->top);
    if (onto < 0 || fstat(from, &top.status) < 0)
        return err_sys(e, "open it in the new image");
    return changes_walk(from, onto, &visitor, e) < 0 ? -1 : finish(job, &top, e);
}

/* With / as the working directory, the old system's packages and settings would break the new. */
static bool is_of_system(const struct copying *job, const struct change *change)
{
    static const char *const names[] = {"bin",   "boot",   "dev", "etc",  "lib", "lib32",
                                        "lib64", "libx32", "run", "sbin", "usr", "var"};
    const char *path = change->path + strlen("./");
    size_t length = strcspn(path, "/");

    for (size_t i = 0; strcmp(job->top, "/") == 0 && i < COUNT(names); i++)
        if (strlen(names[i]) == length && strncmp(path, names[i], length) == 0)
            return true;
    return false;
}

/* The walk compares two other trees, so the target's directory is looked up for each change. */
static int in_target(struct copying *job, const struct change *change,
                     int (*act)(void *context, const struct change *change, struct err *e),
                     struct err *e)
{
    if (is_of_system(job, change))
        return 0;

    int length = (int)(strrchr(change->path, '/') - change->path);
    auto_free char *above = mem_printf("%s/%.*s", job->top, length, change->path);
    struct change there = *change;
    auto_fd onto = there.onto = tree_ensure_dir(job->root, above);
    struct stat old;

    if (onto < 0)
        return err_sys(e, "open its directory in the new image");
    there.old_type =
        fstatat(onto, change->name, &old, AT_SYMLINK_NOFOLLOW) == 0 ? old.st_mode & S_IFMT : 0;
    return act(job, &there, e);
}

static int copy_in_target(void *job, const struct change *change, struct err *e)
{
    return in_target(job, change, copy_entry, e);
}

static int finish_in_target(void *job, const struct change *change, struct err *e)
{
    return in_target(job, change, finish, e);
}

/* Where the new image has its own version of the directory, the old image's must not hide it. */
static int carry_changes(struct copying *job, int source, int base, struct err *e)
{
    const struct change_visitor visitor = {copy_in_target, finish_in_target, .context = job};
    auto_fd from = tree_open(source, job->top, O_RDONLY | O_DIRECTORY, 0);
    auto_fd old = tree_open(base, job->top, O_RDONLY | O_DIRECTORY, 0);
    auto_fd new = tree_open(job->root, job->top, O_PATH | O_DIRECTORY, 0);

    return from < 0 || old < 0 || new < 0 ? carry_directory(job, source, e)
                                          : changes_walk(from, old, &visitor, e);
}

/* Those of the accounts that have a shell. The others' are places such as /bin and /nonexistent. */
static void add_homes(int source, struct strings *directories)
{
    int passwd = tree_open(source, "/etc/passwd", O_RDONLY | O_NONBLOCK, 0);
    FILE *accounts = passwd < 0 ? NULL : fdopen(passwd, "r");

    strings_add_once(directories, "/root");
    for (const struct passwd *account; accounts && (account = fgetpwent(accounts));) {
        size_t length = strlen(account->pw_shell);

        if (length > 2 && strcmp(account->pw_shell + length - 2, "sh") == 0 &&
            *account->pw_dir == '/' && strcmp(account->pw_dir, "/") != 0 &&
            !text_starts_with(account->pw_dir, "/home/"))
            strings_add_once(directories, account->pw_dir);
    }
    if (accounts)
        fclose(accounts);
}

int word_carry(int root, struct err *e)
{
    static const char *const whole[] = {SANDBOX_WORKSPACE, "/home"};
    auto_fd source = open(LAYER_SOURCE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_fd base = open(LAYER_BASE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_strings struct strings tops = {0};
    auto_buf struct buf working = {0};
    struct copying job = {.root = root};
    int result = 0;

    if (source < 0 || base < 0 || io_read_all(STDIN_FILENO, PATH_MAX, &working) < 0)
        return err_sys(e, "open the old files");
    strings_add_array(&tops, whole, COUNT(whole));
    if (working.size)
        strings_add_once(&tops, working.data);
    add_homes(source, &tops);
    for (size_t i = 0; i < tops.count && result == 0; i++) {
        job.top = tops.items[i];
        /* These may overlap what has been copied, and no file can be linked to itself. */
        if (i >= COUNT(whole))
            map_clear(&job.links, free);
        if ((i < COUNT(whole) ? carry_directory(&job, source, e)
                              : carry_changes(&job, source, base, e)) < 0)
            result = err_wrap(e, "in %s", job.top);
    }
    map_clear(&job.links, free);
    return result;
}
