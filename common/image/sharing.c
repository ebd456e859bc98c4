#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "image/manifest.h"
#include "image/sharing.h"
#include "state/programs.h"

#define FOLDER "private"

int image_sharing_prepare(int images, struct err *e)
{
    auto_fd folder = service_home_open(images, FOLDER, service_user_find(), 0700, e);

    return folder < 0 ? -1 : 0;
}

/* If that cannot be told, it counts as private. */
bool image_is_private(int images, const char *name)
{
    auto_free char *path = mem_printf(FOLDER "/%s", image_key(NULL, name).text);
    struct stat status;

    return fstatat(images, path, &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}

static int write_mark(int folder, const char *name, bool is_private)
{
    if (!is_private)
        return unlinkat(folder, name, 0) < 0 && errno != ENOENT ? -1 : 0;

    auto_fd mark = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return mark < 0 && errno != EEXIST ? -1 : 0;
}

int image_mark_private(int images, const char *name, bool is_private, struct err *e)
{
    if (image_is_private(images, name) == is_private)
        return 0;

    auto_fd folder = io_ensure_dir(images, FOLDER, 0700);
    /* A watch on images/ sees this folder's times change, but not its files. */
    if (folder < 0 || write_mark(folder, image_key(NULL, name).text, is_private) < 0 ||
        fsync(folder) < 0 || futimens(folder, NULL) < 0)
        return err_sys(e, "cannot record whether image \"%s\" is shared", name);
    return 0;
}

int image_share(int images, const char *name, bool is_shared, struct err *e)
{
    struct image image;

    if (image_load(images, NULL, name, &image, e) < 0)
        return e->code != ENOENT
                   ? -1
                   : err_set(e, ENOENT,
                             "root has no image \"%s\" on this host; see `sandboxd "
                             "image ls`, and in a fleet ask the host that imported it",
                             name);
    image_free(&image);
    return image_mark_private(images, image.name, !is_shared, e);
}

static bool sees_private(const struct settings *settings, const char *tenant, const char *name,
                         const char *source)
{
    const struct tenant_settings *listed = settings_tenant(settings, tenant, NULL);

    for (size_t i = 0; listed && i < listed->policies.count; i++) {
        const char *named = settings_policy(settings, listed->policies.items[i])->image;

        if (strcmp(named, name) == 0 || strcmp(named, source ?: "") == 0)
            return true;
    }
    return strcmp(tenant, DEFAULT_TENANT) == 0;
}

int image_check_visible(const struct settings *settings, const char *tenant,
                        const struct image *image, struct err *e)
{
    return !image->is_private || sees_private(settings, tenant, image->name, image->source)
               ? 0
               : image_missing(image->name, e);
}

void image_keep_visible(const struct settings *settings, const char *tenant, cJSON *list)
{
    for (cJSON *item = list->child, *next; item; item = next) {
        next = item->next;
        if (!json_get_text(item, "tenant") && !json_is_true(item, "shared") &&
            !sees_private(settings, tenant, json_get_text(item, "name"),
                          json_get_text(item, "source")))
            cJSON_Delete(cJSON_DetachItemViaPointer(list, item));
    }
}
