#include "changes.h"

#include <fcntl.h>

#include "base/io.h"
#include "layer.h"

struct walk {
    const struct change_visitor *visitor;
    struct buf path;
};

static int walk_children(struct walk *walk, int from, int onto, unsigned depth, struct err *e);

/*
 * Whether both show one inode of a shared layer. Any change copies a file up, and every directory
 * above it, and a copy has a later change time, which nobody can set. So this holds for all beneath
 * a directory too. The high bits of an inode's number count the overlay's layers, and may differ.
 */
bool changes_is_shared(const struct stat *a, const struct stat *b)
{
    return (uint32_t)a->st_ino == (uint32_t)b->st_ino && a->st_ctim.tv_sec == b->st_ctim.tv_sec &&
           a->st_ctim.tv_nsec == b->st_ctim.tv_nsec && a->st_mode == b->st_mode &&
           a->st_size == b->st_size;
}

static int open_entry(int dir, const char *name)
{
    return openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
}

static int blame(const struct walk *walk, struct err *e)
{
    return err_wrap(e, "\"%.200s\"", buf_text(&walk->path) + 1);
}

static int fail(const struct walk *walk, const char *what, struct err *e)
{
    err_sys(e, "%s", what);
    return blame(walk, e);
}

static int walk_directory(struct walk *walk, struct change *change, unsigned depth, struct err *e)
{
    const struct change_visitor *visitor = walk->visitor;
    auto_fd onto = change->onto < 0 ? -1
                                    : openat(change->onto, change->name,
                                             O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (onto < 0 && change->onto >= 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        return fail(walk, "open the image's directory", e);
    if (depth > LAYER_MAX_DEPTH) {
        err_set(e, ENAMETOOLONG, "the path is more than %d levels deep", LAYER_MAX_DEPTH);
        return blame(walk, e);
    }
    if (walk_children(walk, change->file, onto, depth + 1, e) < 0)
        return -1;
    change->path = buf_text(&walk->path);
    return visitor->left && visitor->left(visitor->context, change, e) < 0 ? blame(walk, e) : 0;
}

static int walk_present(struct walk *walk, struct change *change, unsigned depth, struct err *e)
{
    const struct change_visitor *visitor = walk->visitor;
    struct stat old;

    if (fstatat(change->from, change->name, &change->status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail(walk, "inspect it", e);
    if (change->onto >= 0 && fstatat(change->onto, change->name, &old, AT_SYMLINK_NOFOLLOW) == 0) {
        if (visitor->is_same ? visitor->is_same(visitor->context, change, &old)
                             : changes_is_shared(&change->status, &old))
            return 0;
        change->old_type = old.st_mode & S_IFMT;
    }

    bool opens = S_ISREG(change->status.st_mode) || S_ISDIR(change->status.st_mode);
    auto_fd file = change->file = opens ? open_entry(change->from, change->name) : -1;
    if (opens && file < 0)
        return fail(walk, "open it", e);
    if (visitor->changed(visitor->context, change, e) < 0)
        return blame(walk, e);
    return S_ISDIR(change->status.st_mode) ? walk_directory(walk, change, depth, e) : 0;
}

static int walk_absent(struct walk *walk, struct change *change, unsigned depth, struct err *e)
{
    const struct change_visitor *visitor = walk->visitor;

    if (fstatat(change->from, change->name, &change->status, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    if (errno != ENOENT)
        return fail(walk, "inspect it", e);
    return visitor->removed(visitor->context, change, e) < 0 ? blame(walk, e) : 0;
}

static int each_name(struct walk *walk, int listed, const struct change *place, unsigned depth,
                     int (*visit)(struct walk *, struct change *, unsigned, struct err *),
                     struct err *e)
{
    auto_strings struct strings names = {0};
    size_t length = walk->path.size;

    if (io_list_dir(listed, ".", &names) < 0)
        return fail(walk, "list it", e);
    strings_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        struct change change = *place;

        buf_printf(&walk->path, "/%s", names.items[i]);
        change.path = buf_text(&walk->path);
        change.name = names.items[i];
        if (visit(walk, &change, depth, e) < 0)
            return -1;
        buf_resize(&walk->path, length);
    }
    return 0;
}

static int walk_children(struct walk *walk, int from, int onto, unsigned depth, struct err *e)
{
    const struct change place = {.from = from, .onto = onto, .file = -1};

    if (onto >= 0 && walk->visitor->removed &&
        each_name(walk, onto, &place, depth, walk_absent, e) < 0)
        return -1;
    return each_name(walk, from, &place, depth, walk_present, e);
}

int changes_walk(int from, int onto, const struct change_visitor *visitor, struct err *e)
{
    struct walk walk = {.visitor = visitor};

    buf_add_text(&walk.path, ".");

    int result = walk_children(&walk, from, onto, 1, e);
    buf_free(&walk.path);
    return result;
}
