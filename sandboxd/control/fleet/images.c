/*
 * Each host lists its own images in the directory. For other names it uses the newest entry, and so
 * it does for a tenant's, which cannot tell the hosts apart.
 */
#include "image/manifest.h"
#include "share.h"

struct search {
    const struct fleet *fleet;
    const char *key; /* NULL for any of `tenant`, on a host that takes new work */
    const char *tenant;
    bool includes_own;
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

/*
 * With no fleet, another host's entry comes from a restore. In a fleet, a tenant's outlasts its
 * host. This host may replace either.
 */
static void replace_restored(const struct fleet *fleet, struct change *change, const char *name)
{
    auto_strings struct strings names = {0};

    directory_list(fleet->directory, KIND_IMAGE, "", &names);
    for (size_t i = 0; i < names.count; i++) {
        auto_free char *host = mem_copy(names.items[i], strnlen(names.items[i], ID_LENGTH));

        if (strcmp(names.items[i], name) != 0 &&
            strcmp(key_in(names.items[i]), key_in(name)) == 0 &&
            (fleet_is_lone_host(fleet) || !directory_get(fleet->directory, KIND_MEMBER, host)))
            change_delete(change, KIND_IMAGE, names.items[i]);
    }
}

const struct share shared_images = {KIND_IMAGE, false, list_own, read_own,
                                    .publishing = replace_restored};

static bool takes_work(const struct fleet *fleet, const char *host)
{
    return host_is_up(fleet, host) &&
           !json_is_true(directory_get(fleet->directory, KIND_HOST, host), "draining");
}

static void consider(const char *name, const cJSON *manifest, void *context)
{
    struct search *search = context;
    const char *host = json_get_text(manifest, "host") ?: "";
    bool fits = search->key ? strcmp(key_in(name), search->key) == 0
                            : image_key_is_of(key_in(name), search->tenant) &&
                                  takes_work(search->fleet, host);

    if (fits && (search->includes_own || strcmp(host, search->fleet->host) != 0) &&
        json_get_count(manifest, "created_ms", 0) >=
            json_get_count(search->newest, "created_ms", 0))
        search->newest = manifest;
}

static const cJSON *find_newest(struct search search)
{
    directory_each(search.fleet->directory, KIND_IMAGE, consider, &search);
    return search.newest;
}

static const cJSON *newest_of_others(const struct fleet *fleet, const char *key)
{
    return find_newest((struct search){fleet, .key = key});
}

const cJSON *image_find_entry(const struct fleet *fleet, const char *tenant, const char *name)
{
    struct image_name full;

    if (!name || image_name_parse(name, &full, &(struct err){0}) < 0)
        return NULL;

    const struct image_key key = image_key(tenant, full.text);
    const struct image_key brief = image_key(tenant, image_name_shorten(full.text).text);
    const cJSON *pulled = find_newest((struct search){fleet, brief.text, .includes_own = true});
    return find_newest((struct search){fleet, key.text, .includes_own = true})
               ?: json_text_is(pulled, "source", full.text) ? pulled
                                                            : NULL;
}

bool fleet_place_image(const struct fleet *fleet, const char *tenant, const char *name,
                       struct peer *peer)
{
    const char *host = json_get_text(image_find_entry(fleet, tenant, name), "host");

    if (!host || !host_is_up(fleet, host))
        host = json_get_text(
            find_newest((struct search){fleet, .tenant = tenant, .includes_own = true}), "host");
    if (!host || strcmp(host, fleet->host) == 0)
        return false;
    *peer = (struct peer){host, host_label(fleet, host)};
    return true;
}

static bool is_superseded(const struct fleet *fleet, const char *key, const struct image *own)
{
    const cJSON *other = image_key_is_of(key, NULL) ? NULL : newest_of_others(fleet, key);

    return json_get_count(other, "created_ms", 0) > own->created_ms;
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

    if (manifest_read(fleet->registry->images, key, image, NULL, e) == 0) {
        if (!is_superseded(fleet, key, image))
            return 0;
        image_free(image);
        image_missing(image_key_name(key).text, e);
    }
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

static cJSON *find_listed(const cJSON *list, const char *name)
{
    cJSON *item;

    cJSON_ArrayForEach (item, list)
        if (json_text_is(item, "name", name))
            return item;
    return NULL;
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
            cJSON *listed = find_listed(list, image_key_name(key).text);

            if (!image_key_is_of(key, owners[round]) || (listed && !owners[round]) ||
                read_anywhere(fleet, key, &image, &(struct err){0}) < 0)
                continue;
            if (listed)
                cJSON_ReplaceItemViaPointer(list, listed, image_describe(key, &image));
            else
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
            manifest_read(fleet->registry->images, key, &image, NULL, &(struct err){0}) == 0 &&
            !is_superseded(fleet, key, &image);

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
