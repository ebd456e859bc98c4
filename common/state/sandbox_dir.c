#include "state/sandbox_dir.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"
#include "state/permits.h"

int sandbox_dir_open(struct sandbox_dir *sandbox, int home, const char *id,
                     enum sandbox_dir_access access, struct err *e)
{
    const int lock = access == SANDBOX_DIR_ABANDONED ? LOCK_EX | LOCK_NB : LOCK_EX;
    struct stat locked, named;

    *sandbox = (struct sandbox_dir){.home = home, .id = id, .dir = -1};
    /* Whoever held the lock may have deleted the directory, or moved it. */
    do {
        fd_drop(&sandbox->dir);
        sandbox->dir = access == SANDBOX_DIR_CREATE
                           ? io_ensure_dir(home, id, 0700)
                           : openat(home, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (sandbox->dir < 0 || flock(sandbox->dir, lock) < 0 || fstat(sandbox->dir, &locked) < 0)
            return err_sys(e, "open the directory of sandbox %s", id);
    } while (!locked.st_nlink || fstatat(home, id, &named, 0) < 0 || named.st_ino != locked.st_ino);
    return 0;
}

void sandbox_dir_close(struct sandbox_dir *sandbox)
{
    fd_drop(&sandbox->dir);
}

struct disk_file sandbox_dir_disk(const struct sandbox_dir *sandbox)
{
    return disk_file_at(sandbox->dir, POOLED_DISK, sandbox->id);
}

bool sandbox_dir_has_disk(const struct sandbox_dir *sandbox)
{
    return disk_file_exists(sandbox_dir_disk(sandbox));
}

int sandbox_dir_write(const struct sandbox_dir *sandbox, const char *name, int flags,
                      struct span bytes)
{
    auto_fd file = openat(sandbox->dir, name, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600);

    return file < 0 ? -1 : io_write_all(file, bytes.data, bytes.size);
}

int sandbox_dir_list_layers(const struct sandbox_dir *sandbox, const struct strings *ids,
                            struct err *e)
{
    auto_buf struct buf list = {0};

    for (size_t i = 0; i < ids->count; i++)
        buf_printf(&list, "%s\n", ids->items[i]);
    if (sandbox_dir_write(sandbox, SANDBOX_DIR_LAYERS, O_TRUNC, buf_span(&list)) < 0)
        return err_sys(e, "note the sandbox's layers");
    return 0;
}

int sandbox_dir_get_layers(const struct sandbox_dir *sandbox, struct strings *ids, struct err *e)
{
    auto_buf struct buf list = {0};

    if (io_read_file(sandbox->dir, SANDBOX_DIR_LAYERS, 4 * KiB, &list) < 0)
        return err_sys(e, "read the list of the sandbox's layers");
    for (char *rest = list.data; rest && *rest;) {
        const char *id = strsep(&rest, "\n");

        if (!id_valid(id))
            return err_set(e, EUCLEAN, "the list of the sandbox's layers is damaged");
        strings_add(ids, id);
    }
    return 0;
}

int sandbox_dir_sync_notes(const struct sandbox_dir *sandbox, struct err *e)
{
    static const char *const names[] = {SANDBOX_DIR_LAYERS, PERMITS_FILE, ".", ".."};

    for (size_t i = 0; i < COUNT(names); i++) {
        auto_fd file = openat(sandbox->dir, names[i], O_RDONLY | O_CLOEXEC);

        if (file < 0 ? errno != ENOENT : fsync(file) < 0)
            return err_sys(e, "save the sandbox's files");
    }
    return 0;
}

int sandbox_dir_sync(const struct sandbox_dir *sandbox, struct err *e)
{
    if (disk_file_sync(sandbox_dir_disk(sandbox)) < 0 && errno != ENOENT)
        return err_sys(e, "save the sandbox's files");
    return sandbox_dir_sync_notes(sandbox, e);
}
