/* Paths that cannot leave a directory. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "io.h"
#include "layer.h"
#include "mem.h"

#define MAX_ATTEMPTS 1000

int tree_open(int root, const char *path, int flags, mode_t mode)
{
    const struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC),
        .mode = mode,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV,
    };

    /* A rename or mount anywhere on the host makes the kernel give up on a link that holds "..". */
    for (int attempt = 1;; attempt++) {
        int fd = (int)syscall(SYS_openat2, root, *path ? path : ".", &how, sizeof how);

        if (fd >= 0 || errno != EAGAIN || attempt == MAX_ATTEMPTS)
            return fd;
    }
}

int tree_ensure_dir(int root, const char *path)
{
    int fd = tree_open(root, path, O_RDONLY | O_DIRECTORY, 0);

    if (fd >= 0 || errno != ENOENT || !*path)
        return fd;

    const char *slash = strrchr(path, '/');
    auto_free char *above = mem_copy(path, slash ? (size_t)(slash - path) : 0);
    auto_fd parent = tree_ensure_dir(root, above);
    const char *name = slash ? slash + 1 : path;

    if (parent < 0 || (*name && mkdirat(parent, name, 0755) < 0 && errno != EEXIST))
        return -1;
    return tree_open(root, path, O_RDONLY | O_DIRECTORY, 0);
}

int place_parse(const char *path, struct place *place, struct err *e)
{
    char *end = place->parent;

    place->parent[0] = place->name[0] = '\0';
    if (strlen(path) >= PATH_MAX - 1)
        return err_set(e, ENAMETOOLONG, "the path is longer than %d bytes", PATH_MAX - 2);

    auto_free char *copy = mem_strdup(path);
    size_t depth = 0;
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
        if (!*name || strcmp(name, ".") == 0)
            continue;
        if (strcmp(name, "..") == 0)
            return err_set(e, EINVAL, "a path must not hold \"..\"");
        if (strlen(name) > NAME_MAX)
            return err_set(e, ENAMETOOLONG, "a name is longer than %d bytes", NAME_MAX);
        if (++depth > LAYER_MAX_DEPTH)
            return err_set(e, ENAMETOOLONG, "the path is more than %d levels deep",
                           LAYER_MAX_DEPTH);
        if (*place->name)
            end = stpcpy(stpcpy(end, "/"), place->name);
        memcpy(place->name, name, strlen(name) + 1);
    }
    return 0;
}

static int remove_below(int parent, const char *name, unsigned depth)
{
    auto_strings struct strings names = {0};

    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR || depth > LAYER_MAX_DEPTH)
        return -1;
    if (faccessat(parent, name, R_OK | W_OK | X_OK, 0) < 0 && fchmodat(parent, name, 0700, 0) < 0)
        return -1;

    auto_fd dir = tree_open(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0);
    if (dir < 0 || io_list_dir(dir, ".", &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (remove_below(dir, names.items[i], depth + 1) < 0)
            return -1;
    return unlinkat(parent, name, AT_REMOVEDIR);
}

int tree_remove(int parent, const char *name)
{
    return remove_below(parent, name, 0);
}
