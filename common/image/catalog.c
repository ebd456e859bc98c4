/*
 * An image claims a layer before its manifest names it, and gives it back only after the manifest
 * has stopped naming it. So a crash can leave a claim too many, never one too few, and one sweep
 * finishes a replacement, a removal and an interrupted import alike.
 */
#include "catalog.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/io.h"
#include "image/charges.h"
#include "image/manifest.h"
#include "image/sharing.h"
#include "state/layers.h"
#include "state/programs.h"
#include "state/state.h"

struct catalog {
    int images; /* holds the lock */
    int layers;
};

static bool claim_is_stale(int images, const char *key, const char *layer)
{
    struct image image;
    struct err e = {0};

    /* A manifest that cannot be read may well name the layer. */
    if (manifest_read(images, key, &image, NULL, &e) < 0)
        return e.code == ENOENT;

    bool named = strings_contain(&image.layers, layer);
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
        /* An empty release deletes a layer that a crash left with no claim. */
        if (names.count == 0)
            layer_release(catalog->layers, layer, LAYER_USER_IMAGE, "");
    }
}

/* Waits for its turn. */
static int catalog_open(int state, struct catalog *catalog, struct err *e)
{
    auto_fd images = openat(state, STATE_IMAGES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_fd layers = openat(state, STATE_LAYERS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (images < 0 || layers < 0 || TEMP_FAILURE_RETRY(flock(images, LOCK_EX)) < 0)
        return err_sys(e, "lock the images in %s", state_path());
    *catalog = (struct catalog){fd_take(&images), fd_take(&layers)};
    sweep(catalog);
    return 0;
}

static void catalog_close(struct catalog *catalog)
{
    sweep(catalog);
    charges_sweep(catalog->images, catalog->layers);
    fd_drop(&catalog->layers);
    fd_drop(&catalog->images);
}

static bool is_missing(int images, const char *key)
{
    struct image image;
    struct err e = {0};

    manifest_read(images, key, &image, NULL, &e);
    image_free(&image);
    return e.code == ENOENT;
}

/* A new image of root's is private before it can be seen. A replacement stays as its name was. */
static int write_manifest(int images, const char *key, const struct image *image,
                          const struct strings *diff_ids, struct err *e)
{
    bool hides = image_key_is_of(key, NULL) && is_missing(images, key);

    if (hides && image_mark_private(images, key, true, e) < 0)
        return -1;
    if (manifest_write(images, key, image, diff_ids, e) == 0)
        return 0;
    if (hides && is_missing(images, key))
        image_mark_private(images, key, false, &(struct err){0});
    return -1;
}

int image_publish(int state, const char *key, const struct image *image,
                  const struct strings *diff_ids, struct err *e)
{
    struct catalog catalog;
    int result = 0;

    if (catalog_open(state, &catalog, e) < 0)
        return -1;
    for (size_t i = 0; result == 0 && i < image->layers.count; i++)
        result = layer_use(catalog.layers, image->layers.items[i], LAYER_USER_IMAGE, key, e);
    if (result == 0)
        result = write_manifest(catalog.images, key, image, diff_ids, e);
    catalog_close(&catalog);
    return result;
}

int image_adopt(int state, const char *tenant, const struct image *image, struct err *e)
{
    auto_fd images = openat(state, STATE_IMAGES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (tenant && !name_valid(tenant))
        return err_set(e, EINVAL, "\"%.100s\" cannot be a tenant's name", tenant);
    if (image_name_parse(image->name, &(struct image_name){0}, e) < 0 ||
        image_publish(state, image_key(tenant, image->name).text, image, &(struct strings){0}, e) <
            0)
        return -1;
    return tenant ? 0 : image_mark_private(images, image->name, image->is_private, e);
}

/* Those who have `layer` only because their own image was built on it. */
static void add_indirect_users(const struct catalog *catalog, const char *layer,
                               struct strings *users)
{
    auto_strings struct strings keys = {0};

    layer_users(catalog->layers, layer, LAYER_USER_IMAGE, &keys);
    for (size_t i = 0; i < keys.count; i++) {
        struct image built;

        if (manifest_read(catalog->images, keys.items[i], &built, NULL, &(struct err){0}) < 0)
            continue;
        if (strcmp(image_top(&built), layer) != 0)
            layer_users(catalog->layers, image_top(&built), LAYER_USER_SANDBOX, users);
        image_free(&built);
    }
}

static int lock_top_layer(int layers, const struct image *image, int how)
{
    auto_fd layer = openat(layers, image_top(image), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return layer < 0 || flock(layer, how | LOCK_NB) < 0 ? -1 : fd_take(&layer);
}

void image_hold(int state, const struct image *image)
{
    auto_fd layers = openat(state, STATE_LAYERS, O_PATH | O_DIRECTORY | O_CLOEXEC);

    lock_top_layer(layers, image, LOCK_SH);
}

/* The claims of warm sandboxes, and of throwaway ones that are on their way out, do not count. */
static bool is_lasting(const struct catalog *catalog, const char *user)
{
    auto_free char *path = mem_printf("../" STATE_SANDBOXES "/%s", user);

    return faccessat(catalog->layers, path, F_OK, 0) == 0;
}

/* A sandbox that starts after this check has a claim of its own, and keeps its layers. */
static int check_unused(const struct catalog *catalog, const char *tenant,
                        const struct image *image, struct err *e)
{
    auto_strings struct strings users = {0};
    auto_strings struct strings indirect = {0};
    auto_fd unheld = lock_top_layer(catalog->layers, image, LOCK_EX);
    size_t sandboxes = unheld < 0 && errno == EWOULDBLOCK;
    bool has_snapshots = false;

    layer_users(catalog->layers, image_top(image), LAYER_USER_SANDBOX, &users);
    add_indirect_users(catalog, image_top(image), &indirect);
    for (size_t i = 0; i < users.count; i++) {
        /* A pin on the image's own top layer is left from fetching it from the store. */
        if (strings_contain(&indirect, users.items[i]) ||
            strcmp(users.items[i], image_top(image)) == 0)
            continue;
        /* A snapshot's layer pin has the id of its layer. */
        if (faccessat(catalog->layers, users.items[i], F_OK, 0) == 0)
            has_snapshots = true;
        else if (is_lasting(catalog, users.items[i]))
            sandboxes++;
    }
    if (sandboxes == 0 && !has_snapshots)
        return 0;
    if (sandboxes == 0)
        return err_set(
            e, EBUSY,
            "image \"%s\" is in use by snapshots; find them with `sandboxd snapshot ls`, "
            "and delete them with `sandboxd snapshot rm`",
            image->name);
    /* A claim has the id of a disk, which after a migration is not its sandbox's. */
    return err_set(e, EBUSY,
                   "image \"%s\" is in use by %zu sandbox%s%s; see `sandboxd ls %s%s --image %s`, "
                   "and use `sandboxd rm` or `sandboxd migrate`, or let a `sandboxd run` end",
                   image->name, sandboxes, sandboxes == 1 ? "" : "es",
                   has_snapshots ? " and by snapshots" : "", tenant ? "--tenant " : "-A",
                   tenant ? tenant : "", image->name);
}

static int nothing_to_remove(const char *tenant, const char *name, struct err *e)
{
    if (tenant)
        return err_set(
            e, ENOENT,
            "tenant \"%s\" has no image \"%s\" of its own; see `sandboxd image ls --tenant %s`",
            tenant, name, tenant);
    return err_set(
        e, ENOENT,
        "there is no image \"%s\"; see `sandboxd image ls`, and add --tenant for a tenant's own",
        name);
}

static int remove_unused(const struct catalog *catalog, const char *tenant, const char *key,
                         struct err *e)
{
    struct image image;

    if (manifest_read(catalog->images, key, &image, NULL, e) < 0)
        return e->code == EBADMSG ? manifest_remove(catalog->images, key, e) : -1;

    int unused = check_unused(catalog, tenant, &image, e);
    image_free(&image);
    return unused < 0 ? -1 : manifest_remove(catalog->images, key, e);
}

int image_remove(const char *tenant, const char *name, struct err *e)
{
    struct private_launcher launcher;
    struct catalog catalog;
    struct image_name full;
    struct image image;

    if (image_name_parse(name, &full, e) < 0)
        return -1;

    auto_fd state = state_open(false, e);
    if (state < 0)
        return e->code == ENOENT ? nothing_to_remove(tenant, name, e) : -1;
    /* As it ends, a launcher clears away the sandboxes of killed ones, and their claims. */
    if (private_launcher_start(state, &launcher, e) < 0)
        return -1;
    private_launcher_finish(&launcher);
    if (catalog_open(state, &catalog, e) < 0)
        return -1;

    /* It may go by the reference that it was pulled by. */
    bool is_found = image_load(catalog.images, tenant, name, &image, &(struct err){0}) == 0;
    int result = remove_unused(&catalog, tenant,
                               image_key(tenant, is_found ? image.name : full.text).text, e);
    image_free(&image);
    catalog_close(&catalog);
    return result < 0 && e->code == ENOENT ? nothing_to_remove(tenant, name, e) : result;
}

int image_remove_all(int state, const char *tenant, struct err *e)
{
    auto_strings struct strings keys = {0};
    struct catalog catalog;

    if (catalog_open(state, &catalog, e) < 0)
        return -1;

    int result = manifest_list(catalog.images, &keys, e);
    int count = 0;
    for (size_t i = 0; result == 0 && i < keys.count; i++) {
        if (image_key_is_of(keys.items[i], tenant)) {
            result = manifest_remove(catalog.images, keys.items[i], e);
            count++;
        }
    }
    catalog_close(&catalog);
    return result < 0 ? -1 : count;
}
