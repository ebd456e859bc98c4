/* Each host lists its own images in the directory. For other names, it uses the newest entry. */
#include "image/manifest.h"
#include "share.h"

struct search {
    const struct fleet *fleet;
    const char *key;
    const cJSON *newest;
};

char *image_entry_name(const char *host, const char *tenant, const char *name)
{
    return mem_printf("%s/%s", host, image_key(tenant, name).text);
}

static const char *key_in(const char *entry_name)
{
    return entry_name + strnlen(entry_name, ID_LENGTH + 1);
}

static void list_own(const struct fleet *fleet, struct strings *names)
{
    auto_strings struct strings keys = {0};

    manifest_list(fleet->registry->images, &keys, &(struct err){0});
    for (size_t i = 0; i < keys.count; i++)
        strings_take(names, mem_printf("%s/%s", fleet->host, keys.items[i]));
}

static int read_own(const struct fleet *fleet, const char *name, cJSON **value)
{
    struct image image;
    struct err e = {0};

    if (manifest_read(fleet->registry->images, key_in(name), &image, NULL, &e) < 0)
        return e.code == ENOENT || e.code == EBADMSG ? 0 : -1;
    *value = image_to_json(&image);
    json_set_text(*value, "host", fleet->host);
    image_free(&image);
    return 0;
}

/* With no fleet, another host's entry comes from a restore, so this host may replace it. */
static void replace_restored(const struct fleet *fleet, struct change *change, const char *name)
{
    auto_strings struct strings names = {0};

    if (fleet_is_lone_host(fleet))
        directory_list(fleet->directory, KIND_IMAGE, "", &names);
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) != 0 && strcmp(key_in(names.items[i]), key_in(name)) == 0)
            change_delete(change, KIND_IMAGE, names.items[i]);
}

const struct share shared_images = {KIND_IMAGE, false, list_own, read_own,
                                    .publishing = replace_restored};

static void consider(const char *name, const cJSON *manifest, void *context)
{
    struct search *search = context;

    if (strcmp(key_in(name), search->key) == 0 &&
        !json_text_is(manifest, "host", search->fleet->host) &&
        json_get_count(manifest, "created_ms", 0) >=
            json_get_count(search->newest, "created_ms", 0))
        search->newest = manifest;
}

static const cJSON *newest_of_others(const struct fleet *fleet, const char *key)
{
    struct search search = {.fleet = fleet, .key = key};

    directory_each(fleet->directory, KIND_IMAGE, consider, &search);
    return search.newest;
}

static bool load_others(const struct fleet *fleet, const char *key, struct image *image)
{
    *image = (struct image){0};
    if (image_from_json(newest_of_others(fleet, key), image))
        return true;
    image_free(image);
    return false;
}

static int read_anywhere(const void *context, const char *key, struct image *image, struct err *e)
{
    const struct fleet *fleet = context;

    if (manifest_read(fleet->registry->images, key, image, NULL, e) == 0)
        return 0;
    return e->code == ENOENT && load_others(fleet, key, image) ? 0 : -1;
}

int fleet_load_image(const struct fleet *fleet, const char *tenant, const char *name,
                     struct image *image, struct err *e)
{
    return image_look_up(read_anywhere, fleet, tenant, name, image, e);
}

bool image_is_own(const struct fleet *fleet, const char *tenant, const struct image *image)
{
    struct image own;

    if (image->snapshot_layers ||
        image_load(fleet->registry->images, tenant, image->name, &own, &(struct err){0}) < 0)
        return false;

    bool is_same = strcmp(own.id, image->id) == 0;
    image_free(&own);
    return is_same;
}

static bool is_listed(const cJSON *list, const char *name)
{
    const cJSON *item;

    cJSON_ArrayForEach (item, list)
        if (json_text_is(item, "name", name))
            return true;
    return false;
}

void fleet_add_images(const struct fleet *fleet, const char *tenant, cJSON *list)
{
    const char *const owners[] = {tenant, NULL};
    auto_strings struct strings names = {0};
    struct image image;

    directory_list(fleet->directory, KIND_IMAGE, "", &names);
    for (size_t round = 0; round < COUNT(owners); round++) {
        for (size_t i = 0; i < names.count; i++) {
            const char *key = key_in(names.items[i]);

            if (!image_key_is_of(key, owners[round]) || is_listed(list, image_key_name(key).text) ||
                !load_others(fleet, key, &image))
                continue;
            cJSON_AddItemToArray(list, image_describe(key, &image));
            image_free(&image);
        }
    }
}

int fleet_load_others_image(const struct fleet *fleet, const char *key, struct image *image,
                            struct err *e)
{
    if (load_others(fleet, key, image))
        return 0;
    return err_set(e, ENOENT, "the store has no image \"%.130s\" of another host's", key);
}

cJSON *fleet_describe_others_images(const struct fleet *fleet)
{
    auto_strings struct strings names = {0};
    cJSON *list = cJSON_CreateArray();
    struct image image;

    directory_list(fleet->directory, KIND_IMAGE, "", &names);
    for (size_t i = 0; i < names.count; i++) {
        const cJSON *manifest = directory_get(fleet->directory, KIND_IMAGE, names.items[i]);
        const char *key = key_in(names.items[i]);
        bool is_here =
            manifest_read(fleet->registry->images, key, &image, NULL, &(struct err){0}) == 0;

        image_free(&image);
        if (is_here || manifest != newest_of_others(fleet, key) || !load_others(fleet, key, &image))
            continue;

        cJSON *item = cJSON_CreateObject();
        cJSON_AddItemToObject(item, "image", image_describe(key, &image));
        json_set_text(
            item, "host",
            fleet_is_lone_host(fleet) ? NULL : host_label(fleet, json_get_text(manifest, "host")));
        cJSON_AddItemToArray(list, item);
        image_free(&image);
    }
    return list;
}

bool fleet_has_images_of(const struct fleet *fleet, const char *tenant)
{
    auto_strings struct strings names = {0};

    directory_list(fleet->directory, KIND_IMAGE, "", &names);
    for (size_t i = 0; i < names.count; i++)
        if (image_key_is_of(key_in(names.items[i]), tenant))
            return true;
    return false;
}
