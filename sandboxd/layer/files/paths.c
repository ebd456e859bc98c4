/* Paths as text, and the directories on the way to one. */
#include <limits.h>
#include <unistd.h>

#include "files.h"

char *path_absolute(const char *path, struct err *e)
{
    auto_free char *here = *path == '/' ? mem_strdup("") : getcwd(NULL, 0);
    auto_buf struct buf clean = {0};

    if (!here) {
        (void)err_sys(e, "find the working directory");
        return NULL;
    }

    auto_free char *whole = mem_printf("%s/%s", here, path);
    for (char *rest = whole, *name; (name = strsep(&rest, "/"));)
        if (*name && strcmp(name, ".") != 0)
            buf_printf(&clean, "/%s", name);
    if (clean.size < PATH_MAX)
        return mem_strdup(clean.size ? clean.data : "/");
    (void)err_set(e, ENAMETOOLONG, "the path is longer than %d bytes; shorten it", PATH_MAX - 1);
    return NULL;
}

char *path_join(const char *directory, const char *name)
{
    return mem_printf("%s/%s", strcmp(directory, "/") == 0 ? "" : directory, name);
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');

    if (!slash)
        return mem_strdup(".");
    return mem_copy(path, slash == path ? 1 : (size_t)(slash - path));
}

int path_make_directories(const char *path, struct err *e)
{
    auto_free char *part = mem_strdup(path);
    struct stat status;

    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return 0;
    for (size_t end = 0; path[end];) {
        end += 1 + strcspn(path + end + 1, "/");
        part[end] = '\0';
        if (mkdir(part, ACCESSPERMS) < 0 && errno != EEXIST)
            return err_sys(e, "make the directory " QUOTED, part);
        if (stat(part, &status) < 0)
            return err_sys(e, "enter " QUOTED, part);
        if (!S_ISDIR(status.st_mode))
            return err_set(e, ENOTDIR, QUOTED " is not a directory", part);
        part[end] = path[end];
    }
    return 0;
}

mode_t path_umask(void)
{
    mode_t mask = umask(0);

    umask(mask);
    return mask;
}
