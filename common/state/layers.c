#include "state/layers.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"

#define USERS "users"
#define FOUNDING_ATTEMPTS 3

static const char *prefix_of(enum layer_user kind)
{
    static const char *const prefixes[] = {"sandbox.", "image.", "step.", "mount."};

    return prefixes[kind];
}

static char *entry_path(const char *layer, enum layer_user kind, const char *user)
{
    return mem_printf("%s/" USERS "/%s%s", layer, prefix_of(kind), user);
}

/* A sweep removes a layer that has no user, so it may undo the first steps. */
int layer_found(int layers, const char *layer, const char *user)
{
    auto_free char *entry = entry_path(layer, LAYER_USER_SANDBOX, user);
    auto_free char *users = mem_printf("%s/" USERS, layer);

    for (int attempt = 0; attempt < FOUNDING_ATTEMPTS; attempt++)
        if ((mkdirat(layers, layer, 0700) == 0 || errno == EEXIST) &&
            (mkdirat(layers, users, 0700) == 0 || errno == EEXIST) &&
            (mknodat(layers, entry, S_IFREG | 0600, 0) == 0 || errno == EEXIST))
            return openat(layers, layer, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return -1;
}

int layer_open_disk(int layers, const char *layer)
{
    auto_fd dir = openat(layers, layer, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return dir < 0 ? -1 : disk_file_open(disk_file_at(dir, POOLED_LAYER, layer), O_RDONLY);
}

int layer_publish(int layers, const char *layer, struct disk_file disk, struct err *e)
{
    auto_fd dir = layer_found(layers, layer, layer);
    auto_fd users = dir < 0 ? -1 : io_ensure_dir(dir, USERS, 0700);
    const struct disk_file own = disk_file_at(dir, POOLED_LAYER, layer);

    if (users < 0 || disk_file_rename(disk, own) < 0 || disk_file_sync(own) < 0 ||
        fsync(users) < 0 || fsync(dir) < 0 || fsync(layers) < 0) {
        err_sys(e, "store layer %s", layer);
        layer_release(layers, layer, LAYER_USER_SANDBOX, layer);
        return -1;
    }
    return 0;
}

static int sync_users(int layers, const char *layer)
{
    auto_free char *path = mem_printf("%s/" USERS, layer);
    auto_fd users = openat(layers, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return users < 0 ? -1 : fsync(users);
}

int layer_use(int layers, const char *layer, enum layer_user kind, const char *user, struct err *e)
{
    auto_free char *entry = entry_path(layer, kind, user);

    if ((mknodat(layers, entry, S_IFREG | 0600, 0) == 0 || errno == EEXIST) &&
        (kind != LAYER_USER_IMAGE || sync_users(layers, layer) == 0))
        return 0;
    if (errno == ENOENT)
        return err_set(e, ENOENT, "the image's layer %s is gone; import the image again", layer);
    return err_sys(e, "use layer %s", layer);
}

void layer_release(int layers, const char *layer, enum layer_user kind, const char *user)
{
    auto_free char *entry = entry_path(layer, kind, user);
    auto_fd dir = openat(layers, layer, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    char charge[256] = "";

    unlinkat(layers, entry, 0);
    if (dir < 0 || (unlinkat(dir, USERS, AT_REMOVEDIR) < 0 && errno != ENOENT))
        return;
    disk_file_remove(disk_file_at(dir, POOLED_LAYER, layer));
    if (readlinkat(dir, LAYER_CHARGE, charge, sizeof charge - 1) > 0)
        unlinkat(dir, charge, 0);
    unlinkat(dir, LAYER_CHARGE, 0);
    unlinkat(dir, LAYER_LOOP, 0);
    unlinkat(layers, layer, AT_REMOVEDIR);
}

void layer_users(int layers, const char *layer, enum layer_user kind, struct strings *users)
{
    auto_free char *path = mem_printf("%s/" USERS, layer);
    auto_strings struct strings entries = {0};
    size_t prefix = strlen(prefix_of(kind));

    io_list_dir(layers, path, &entries);
    for (size_t i = 0; i < entries.count; i++)
        if (strncmp(entries.items[i], prefix_of(kind), prefix) == 0)
            strings_add(users, entries.items[i] + prefix);
}
