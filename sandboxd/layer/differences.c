#include "differences.h"

#include <fcntl.h>
#include <limits.h>

#include "base/io.h"
#include "protocol/layer_tool.h"
#include "trees/xattrs.h"

#define BLOCK (256 * KiB)

/* A directory on the way down, which is told of only once something in it differs. */
struct level {
    struct change change;
    char *path;
    bool is_told;
    struct level *above;
};

struct walk {
    const struct change_visitor *visitor;
    int image;
    uint64_t doubtful_since_us;
    struct level *level;
};

/* Two clones of a disk share a directory's inode even where files in it differ. */
static bool is_same(void *context, const struct change *change, const struct stat *old)
{
    const struct walk *walk = context;
    const struct timespec *changed = &change->status.st_ctim;
    struct stat original;

    if (!changes_is_shared(&change->status, old))
        return false;
    if (S_ISDIR(old->st_mode))
        return fstatat(walk->image, change->path, &original, AT_SYMLINK_NOFOLLOW) == 0 &&
               changes_is_shared(old, &original);
    return (uint64_t)changed->tv_sec * 1000000 + (uint64_t)changed->tv_nsec / 1000 <
           walk->doubtful_since_us;
}

static bool have_same_contents(int a, int b, off_t size)
{
    static char first[BLOCK], second[BLOCK];

    for (off_t at = 0; at < size;) {
        off_t in_a = lseek(a, at, SEEK_DATA), in_b = lseek(b, at, SEEK_DATA);

        if (in_a < 0 && in_b < 0)
            return errno == ENXIO;
        at = in_a < 0 || (in_b >= 0 && in_b < in_a) ? in_b : in_a;

        ssize_t got = pread(a, first, BLOCK, at);
        if (got <= 0 || pread(b, second, BLOCK, at) != got ||
            memcmp(first, second, (size_t)got) != 0)
            return false;
        at += got;
    }
    return true;
}

static bool have_same_target(const struct change *change)
{
    char first[PATH_MAX + 1] = "", second[PATH_MAX + 1] = "";

    return readlinkat(change->from, change->name, first, PATH_MAX) >= 0 &&
           readlinkat(change->onto, change->name, second, PATH_MAX) >= 0 && !strcmp(first, second);
}

/* A directory's own time is left out: a temporary file is enough to change that. */
static bool differs(const struct change *change)
{
    const struct stat *new = &change->status;
    struct stat old;

    if (!change->old_type || fstatat(change->onto, change->name, &old, AT_SYMLINK_NOFOLLOW) < 0 ||
        new->st_mode != old.st_mode || new->st_uid != old.st_uid || new->st_gid != old.st_gid)
        return true;
    if (!S_ISDIR(old.st_mode) &&
        (new->st_size != old.st_size || new->st_mtim.tv_sec != old.st_mtim.tv_sec ||
         new->st_mtim.tv_nsec != old.st_mtim.tv_nsec))
        return true;
    if (change->file < 0)
        return S_ISLNK(old.st_mode) && !have_same_target(change);

    auto_fd file = openat(change->onto, change->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    bool is_alike = file >= 0 && xattrs_are_equal(change->file, file) &&
                    (S_ISDIR(old.st_mode) || have_same_contents(change->file, file, old.st_size));
    lseek(change->file, 0, SEEK_SET);
    return !is_alike;
}

static int tell_of_levels(const struct walk *walk, struct level *level, struct err *e)
{
    if (!level || level->is_told)
        return 0;
    level->is_told = true;
    return tell_of_levels(walk, level->above, e)
               ?: walk->visitor->changed(walk->visitor->context, &level->change, e);
}

static int on_changed(void *context, const struct change *change, struct err *e)
{
    struct walk *walk = context;

    if (S_ISDIR(change->status.st_mode)) {
        struct level *level = mem_new(struct level);

        *level = (struct level){*change, mem_strdup(change->path), .above = walk->level};
        level->change.path = level->path;
        walk->level = level;
        return differs(change) ? tell_of_levels(walk, level, e) : 0;
    }
    if (!differs(change))
        return 0;
    return tell_of_levels(walk, walk->level, e)
               ?: walk->visitor->changed(walk->visitor->context, change, e);
}

static int on_left(void *context, const struct change *change, struct err *e)
{
    struct walk *walk = context;
    auto_free struct level *level = walk->level;

    walk->level = level->above;
    free(level->path);
    return 0;
}

static int on_removed(void *context, const struct change *change, struct err *e)
{
    struct walk *walk = context;

    return tell_of_levels(walk, walk->level, e)
               ?: walk->visitor->removed(walk->visitor->context, change, e);
}

static int read_since(uint64_t *since_us, struct err *e)
{
    char text[24] = "";

    if (pread(STDIN_FILENO, text, sizeof text - 1, 0) <= 0)
        return err_sys(e, "read the order");
    *since_us = strtoull(text, NULL, 10);
    return 0;
}

int differences_walk(int image, const struct change_visitor *visitor, struct err *e)
{
    auto_fd source = open(LAYER_SOURCE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_fd base = open(LAYER_BASE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct walk walk = {.visitor = visitor, .image = image};
    const struct change_visitor filter = {on_changed, on_left, on_removed, &walk, is_same};

    if (source < 0 || base < 0)
        return err_sys(e, "open the two trees");

    int result = read_since(&walk.doubtful_since_us, e) ?: changes_walk(source, base, &filter, e);
    while (walk.level)
        on_left(&walk, NULL, e);
    return result;
}
