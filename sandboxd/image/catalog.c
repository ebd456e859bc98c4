/*
 * An image claims a layer before its manifest names it, and gives it back only after the manifest
 * has stopped naming it. So a crash can leave a claim too many, never one too few, and one sweep
 * finishes a replacement, a removal and an interrupted import alike.
 */
#include "catalog.h"

#include <fcntl.h>
#include <sys/file.h>

#include "io.h"
#include "layer_store.h"
#include "programs.h"
#include "state.h"

#define MAX_NAMED_SANDBOXES 10

static bool claim_is_stale(int images, const char *name, const char *layer)
{
    struct image image;
    struct err e = {0};
    bool named = false;

    /* A manifest that cannot be read may well name the layer. */
    if (image_load(images, NULL, name, &image, &e) < 0)
        return e.code == ENOENT;
    for (size_t i = 0; i < image.layers.count; i++)
        named |= strcmp(image.layers.items[i], layer) == 0;
    image_free(&image);
    return !named;
}

static void sweep(const struct catalog *catalog)
{
    auto_strings struct strings layers = {0};

    io_list_dir(catalog->layers, ".", &layers);
    for (size_t i = 0; i < layers.count; i++) {
        const char *layer = layers.items[i];
        auto_strings struct strings names = {0};

        if (!id_valid(layer))
            continue;
        layer_users(catalog->layers, layer, LAYER_USER_IMAGE, &names);
        for (size_t j = 0; j < names.count; j++)
            if (claim_is_stale(catalog->images, names.items[j], layer))
                layer_release(catalog->layers, layer, LAYER_USER_IMAGE, names.items[j]);
        /* Releasing nobody's claim finishes off a layer that a crash left with none. */
        if (names.count == 0)
            layer_release(catalog->layers, layer, LAYER_USER_IMAGE, "");
    }
}

int catalog_open(int state, struct catalog *catalog, struct err *e)
{
    auto_fd images = openat(state, STATE_IMAGES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_fd layers = openat(state, STATE_LAYERS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (images < 0 || layers < 0 || TEMP_FAILURE_RETRY(flock(images, LOCK_EX)) < 0)
        return err_sys(e, "lock the images in %s", state_path());
    *catalog = (struct catalog){fd_take(&images), fd_take(&layers)};
    sweep(catalog);
    return 0;
}

void catalog_close(struct catalog *catalog)
{
    sweep(catalog);
    fd_drop(&catalog->layers);
    fd_drop(&catalog->images);
}

/* A sandbox that starts after this check has a claim of its own, and keeps its layers. */
static int check_unused(int layers, const struct image *image, struct err *e)
{
    auto_buf struct buf list = {0};
    auto_strings struct strings users = {0};

    layer_users(layers, image->layers.items[image->layers.count - 1], LAYER_USER_SANDBOX, &users);
    for (size_t i = 0; i < users.count && i < MAX_NAMED_SANDBOXES; i++)
        buf_printf(&list, "%s%s", i ? ", " : "", users.items[i]);
    if (users.count > MAX_NAMED_SANDBOXES)
        buf_printf(&list, " and %zu more", users.count - MAX_NAMED_SANDBOXES);
    if (list.size == 0)
        return 0;
    return err_set(e, EBUSY,
                   "image \"%s\" is in use by these sandboxes: %s; delete them with `sandboxd rm`, "
                   "or let their `sandboxd run` end",
                   image->name, buf_text(&list));
}

static int nothing_to_remove(const char *name, struct err *e)
{
    return err_set(e, ENOENT, "there is no image \"%.100s\"; see `sandboxd image ls`", name);
}

static int remove_unused(const struct catalog *catalog, const char *name, struct err *e)
{
    struct image image;

    if (image_load(catalog->images, NULL, name, &image, e) < 0) {
        if (e->code == EBADMSG)
            return manifest_remove(catalog->images, name, e);
        return e->code == ENOENT ? nothing_to_remove(name, e) : -1;
    }

    int unused = check_unused(catalog->layers, &image, e);
    image_free(&image);
    return unused < 0 ? -1 : manifest_remove(catalog->images, name, e);
}

static int remove_from(int state, const char *name, struct err *e)
{
    struct private_launcher launcher;
    struct catalog catalog;

    /* As it ends, a launcher clears away the sandboxes of killed ones, and their claims. */
    if (private_launcher_start(state, &launcher, e) < 0)
        return -1;
    private_launcher_finish(&launcher);
    if (catalog_open(state, &catalog, e) < 0)
        return -1;

    int result = remove_unused(&catalog, name, e);
    catalog_close(&catalog);
    return result;
}

int image_remove(const char *name, struct err *e)
{
    auto_fd state = state_open(false, e);

    if (state < 0)
        return e->code == ENOENT ? nothing_to_remove(name, e) : -1;
    return remove_from(state, name, e);
}
