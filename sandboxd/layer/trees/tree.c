/* Paths that cannot leave a directory. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "../layer.h"
#include "base/io.h"
#include "base/mem.h"

#define MAX_ATTEMPTS 1000
#define MAX_LINKS 40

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

char *tree_resolve(int root, const char *path,
                   bool (*hides)(const char *path, bool is_dir, const void *context),
                   const void *context)
{
    auto_free char *left = mem_strdup(path);
    auto_buf struct buf real = {0};
    char link[PATH_MAX];
    int links = 0;

    for (char *rest = left, *name; (name = strsep(&rest, "/"));) {
        size_t above = real.size;
        struct stat status = {0};

        if (strcmp(name, "..") == 0 && above)
            buf_resize(&real, (size_t)(strrchr(real.data, '/') - real.data));
        if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        buf_printf(&real, "/%s", name);

        auto_fd handle = tree_open(root, real.data, O_PATH | O_NOFOLLOW, 0);
        ssize_t size = fstat(handle, &status) == 0 && S_ISLNK(status.st_mode)
                           ? readlinkat(handle, "", link, sizeof link)
                           : 0;
        links += size > 0;
        if (links > MAX_LINKS || (hides && hides(real.data, S_ISDIR(status.st_mode), context))) {
            errno = links > MAX_LINKS ? ELOOP : ENOENT;
            return NULL;
        }
        if (size <= 0)
            continue;

        char *next = mem_printf("%.*s/%s", (int)size, link, rest ?: "");
        buf_resize(&real, *link == '/' ? 0 : above);
        free(left);
        rest = left = next;
    }
    return mem_strdup(buf_text(&real));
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
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
        if (!*name || strcmp(name, ".") == 0)
            continue;
        if (strcmp(name, "..") == 0)
            return err_set(e, EINVAL, "a path must not hold \"..\"");
        if (strlen(name) > NAME_MAX)
            return err_set(e, ENAMETOOLONG, "a name is longer than %d bytes", NAME_MAX);
        if (*place->name)
            end = stpcpy(stpcpy(end, "/"), place->name);
        memcpy(place->name, name, strlen(name) + 1);
    }
    return 0;
}
