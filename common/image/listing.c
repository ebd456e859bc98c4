/* Describing images to their users. */
#include "base/units.h"
#include "image/manifest.h"

cJSON *image_describe(const char *key, const struct image *image)
{
    auto_free char *tenant = image_key_is_of(key, NULL) ? NULL : mem_copy(key, strcspn(key, "@"));
    cJSON *object = cJSON_CreateObject();

    json_set_text(object, "name", image->name);
    json_set_text(object, "id", image->id);
    json_set_text(object, "tenant", tenant);
    cJSON_AddBoolToObject(object, "shared", !tenant && !image->is_private);
    json_set_text(object, "digest", image->digest);
    json_set_count(object, "size", image->size);
    json_set_count(object, "layers", image->layers.count);
    cJSON_AddItemToObject(object, "env", json_from_texts(&image->env));
    json_set_text(object, "directory", image->directory);
    json_set_text(object, "source", image->source);
    image_config_to_json(&image->config, object);
    json_set_text(object, "created_at", time_format(image->created_ms).text);
    return object;
}

cJSON *image_describe_all(int images, const char *tenant, struct strings *faults, struct err *e)
{
    auto_strings struct strings keys = {0};
    struct image_name last_own = {""};

    if (manifest_list(images, &keys, e) < 0)
        return NULL;

    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < keys.count; i++) {
        const char *key = keys.items[i];
        struct err fault = {0};
        struct image image;

        if (tenant && image_key_is_of(key, tenant))
            last_own = image_key_name(key);
        else if (tenant && (!image_key_is_of(key, NULL) ||
                            strcmp(image_key_name(key).text, last_own.text) == 0))
            continue;
        if (manifest_read(images, key, &image, NULL, &fault) == 0)
            cJSON_AddItemToArray(list, image_describe(key, &image));
        else if (fault.code != ENOENT)
            strings_add(faults, fault.text);
        image_free(&image);
    }
    return list;
}

/* In the order of image_look_up(). */
cJSON *image_pick(cJSON *list, const char *name, struct err *e)
{
    cJSON *item, *found = NULL;
    struct image_name full;
    int best = 0;

    if (image_name_parse(name, &full, e) < 0)
        return NULL;
    cJSON_ArrayForEach (item, list) {
        bool is_named = json_text_is(item, "name", full.text);
        bool answers = json_text_is(item, "source", full.text) &&
                       json_text_is(item, "name", image_name_shorten(full.text).text);
        int rank = is_named || answers ? 1 + is_named + 2 * !!json_get_text(item, "tenant") : 0;

        if (rank > best) {
            best = rank;
            found = item;
        }
    }
    if (!found)
        image_missing(full.text, e);
    return cJSON_DetachItemViaPointer(list, found);
}
