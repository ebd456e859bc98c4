/* The files in images/. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "image/manifest.h"
#include "image/sharing.h"
#include "protocol/launcher.h"
#include "state/state.h"

#define MANIFEST_SUFFIX ".json"
#define FORMAT 1
#define MAX_MANIFEST (4 * MiB)
#define DRAFT ".draft" /* no image's name starts with a dot */

int image_missing(const char *name, struct err *e)
{
    if (strcmp(name, "debian") == 0)
        return err_set(e, ENOENT,
                       "there is no image \"debian\"; make it with `sudo make image` in sandboxd's "
                       "source or with `sudo /usr/share/sandboxd/rootfs/debian` from its package, "
                       "or bring your own with `sandboxd image import debian DIR|TAR`");
    return err_set(e, ENOENT,
                   "there is no image \"%s\"; see `sandboxd image ls`, or add it with `sandboxd "
                   "image pull REF %s` or `sandboxd image import %s DIR|TAR`",
                   name, name, name);
}

bool image_from_json(const cJSON *manifest, struct image *image)
{
    const cJSON *layers = json_get(manifest, "layers"), *layer;
    const char *id = json_get_text(manifest, "id"), *name = json_get_text(manifest, "name");

    if (!id || !id_valid(id) || !cJSON_IsArray(layers))
        return false;
    memcpy(image->id, id, sizeof image->id);
    if (name)
        snprintf(image->name, sizeof image->name, "%s", name);
    image->size = json_get_count(manifest, "size", 0);
    image->created_ms = json_get_count(manifest, "created_ms", 0);
    image->snapshot_layers = json_get_count(manifest, "snapshot_layers", 0);
    image->top_disk = json_get_count(manifest, "top_disk", 0);
    image->top_is_seed = json_is_true(manifest, "top_is_seed");
    image->is_private = json_is_true(manifest, "private");
    image->digest = json_copy_text(manifest, "digest");
    image->directory = json_copy_text(manifest, "directory");
    image->source = json_copy_text(manifest, "source");
    image->is_bare_beneath = json_is_true(manifest, "bare_beneath");
    image_config_from_json(json_get(manifest, "config"), &image->config);
    json_add_texts_to(&image->env, json_get(manifest, "env"));
    cJSON_ArrayForEach (layer, layers) {
        if (!cJSON_IsString(layer) || !id_valid(layer->valuestring))
            return false;
        strings_add(&image->layers, layer->valuestring);
    }
    return image->layers.count > image->snapshot_layers &&
           image->layers.count <= LAUNCHER_MAX_LAYERS;
}

static void translate(char *text, const char from[2], const char to[2])
{
    for (char *at = text; *at; at++)
        if (*at == from[0] || *at == from[1])
            *at = to[*at == from[1]];
}

struct image_key image_key(const char *tenant, const char *name)
{
    struct image_key key;

    snprintf(key.text, sizeof key.text, "%.*s%s%s", NAME_MAX_LENGTH, tenant ?: "",
             tenant ? "@" : "", name);
    translate(key.text + (tenant ? strnlen(tenant, NAME_MAX_LENGTH) + 1 : 0), "/@", "+=");
    return key;
}

struct image_name image_key_name(const char *key)
{
    struct image_name name;

    snprintf(name.text, sizeof name.text, "%s", strchr(key, '@') ? strchr(key, '@') + 1 : key);
    translate(name.text, "+=", "/@");
    return name;
}

bool image_key_is_of(const char *key, const char *tenant)
{
    return strcmp(key, image_key(tenant, image_key_name(key).text).text) == 0;
}

int manifest_read(int images, const char *key, struct image *image, struct strings *diff_ids,
                  struct err *e)
{
    const struct image_name decoded = image_key_name(key);
    const char *name = decoded.text;
    auto_free char *file = mem_printf("%s" MANIFEST_SUFFIX, key);
    auto_buf struct buf text = {0};

    *image = (struct image){0};
    if (io_read_file(images, file, MAX_MANIFEST, &text) < 0)
        return errno == ENOENT ? image_missing(name, e) : err_sys(e, "read image \"%s\"", name);

    auto_json cJSON *manifest = json_parse(buf_span(&text), JSON_STRICT, &(struct err){0});
    uint64_t format = json_get_count(manifest, "format", 0);
    if (format > FORMAT)
        return err_set(e, ENOTSUP,
                       "image \"%s\" has format %" PRIu64 ", and this sandboxd knows only format "
                       "%d; upgrade sandboxd",
                       name, format, FORMAT);
    if (format != FORMAT || !image_from_json(manifest, image)) {
        image_free(image);
        return err_set(e, EBADMSG, "the manifest of image \"%s\" is damaged; import it again",
                       name);
    }
    snprintf(image->name, sizeof image->name, "%s", name);
    image->is_private = image_key_is_of(key, NULL) && image_is_private(images, name);
    if (diff_ids)
        json_add_texts_to(diff_ids, json_get(manifest, "diff_ids"));
    return 0;
}

int image_look_up(int (*read)(const void *context, const char *key, struct image *image,
                              struct err *e),
                  const void *context, const char *tenant, const char *name, struct image *image,
                  struct err *e)
{
    struct image_name full;

    *image = (struct image){0};
    if (image_name_parse(name, &full, e) < 0)
        return -1;

    const struct image_name names[] = {full, image_name_shorten(full.text)};
    for (size_t i = tenant ? 0 : COUNT(names); i < 2 * COUNT(names); i++) {
        bool is_short = i % COUNT(names);
        struct err failure = {0};

        if (is_short && strcmp(names[0].text, names[1].text) == 0)
            continue;
        if (read(context, image_key(i < COUNT(names) ? tenant : NULL, names[is_short].text).text,
                 image, &failure) < 0) {
            if (failure.code != ENOENT)
                return *e = failure, -1;
        } else if (!is_short || strcmp(image->source ?: "", full.text) == 0) {
            return 0;
        }
        image_free(image);
    }
    return image_missing(full.text, e);
}

static int read_here(const void *images, const char *key, struct image *image, struct err *e)
{
    return manifest_read(*(const int *)images, key, image, NULL, e);
}

int image_load(int images, const char *tenant, const char *name, struct image *image, struct err *e)
{
    return image_look_up(read_here, &images, tenant, name, image, e);
}

bool image_is_called(const struct image *image, const char *name)
{
    struct image_name full;

    return image_name_parse(name, &full, &(struct err){0}) == 0 &&
           (strcmp(image->name, full.text) == 0 || strcmp(image->source ?: "", full.text) == 0);
}

int image_find(int state, const char *tenant, const char *name, struct image *image, struct err *e)
{
    auto_fd images = openat(state, STATE_IMAGES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return images < 0 ? err_sys(e, "cannot open the images")
                      : image_load(images, tenant, name, image, e);
}

void image_free(struct image *image)
{
    strings_free(&image->layers);
    strings_free(&image->env);
    free(image->digest);
    free(image->directory);
    free(image->source);
    image_config_free(&image->config);
    image->digest = image->directory = image->source = NULL;
}

/* A tenant's image comes right before root's of that name. */
static int by_name(const void *a, const void *b)
{
    const char *first = *(char *const *)a, *second = *(char *const *)b;
    int order = strcmp(image_key_name(first).text, image_key_name(second).text);

    if (order == 0)
        order = image_key_is_of(first, NULL) - image_key_is_of(second, NULL);
    return order ? order : strcmp(first, second);
}

int manifest_list(int images, struct strings *keys, struct err *e)
{
    auto_strings struct strings files = {0};

    if (io_list_dir(images, ".", &files) < 0)
        return err_sys(e, "list the images");
    for (size_t i = 0; i < files.count; i++) {
        char *suffix = strrchr(files.items[i], '.');

        if (suffix && strcmp(suffix, MANIFEST_SUFFIX) == 0) {
            *suffix = '\0';
            if (image_name_parse(image_key_name(files.items[i]).text, &(struct image_name){0},
                                 &(struct err){0}) == 0)
                strings_add(keys, files.items[i]);
        }
    }
    if (keys->count)
        qsort(keys->items, keys->count, sizeof *keys->items, by_name);
    return 0;
}

cJSON *image_to_json(const struct image *image)
{
    cJSON *manifest = cJSON_CreateObject();

    cJSON_AddNumberToObject(manifest, "format", FORMAT);
    json_set_text(manifest, "name", image->name);
    json_set_text(manifest, "id", image->id);
    cJSON_AddItemToObject(manifest, "layers", json_from_texts(&image->layers));
    cJSON_AddNumberToObject(manifest, "snapshot_layers", (double)image->snapshot_layers);
    if (image->top_disk) {
        json_set_count(manifest, "top_disk", image->top_disk);
        cJSON_AddBoolToObject(manifest, "top_is_seed", image->top_is_seed);
    }
    json_set_text(manifest, "digest", image->digest);
    json_set_text(manifest, "directory", image->directory);
    cJSON_AddItemToObject(manifest, "env", json_from_texts(&image->env));
    if (image->source)
        json_set_text(manifest, "source", image->source);
    if (image->is_bare_beneath)
        cJSON_AddTrueToObject(manifest, "bare_beneath");
    if (!image_config_equal(&image->config, &(struct image_config){0}))
        image_config_to_json(&image->config, cJSON_AddObjectToObject(manifest, "config"));
    cJSON_AddNumberToObject(manifest, "size", (double)image->size);
    cJSON_AddNumberToObject(manifest, "created_ms", (double)image->created_ms);
    cJSON_AddBoolToObject(manifest, "private", image->is_private);
    return manifest;
}

int manifest_write(int images, const char *key, const struct image *image,
                   const struct strings *diff_ids, struct err *e)
{
    auto_json cJSON *manifest = image_to_json(image);
    auto_buf struct buf text = {0};

    json_replace(manifest, "private", NULL);
    cJSON_AddItemToObject(manifest, "diff_ids", json_from_texts(diff_ids));
    json_print(&text, manifest, true);
    buf_add_text(&text, "\n");

    auto_free char *file = mem_printf("%s" MANIFEST_SUFFIX, key);
    auto_fd draft = openat(images, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (draft < 0 || fchmod(draft, 0644) < 0 || io_write_all(draft, text.data, text.size) < 0 ||
        fsync(draft) < 0 || renameat(images, DRAFT, images, file) < 0 || fsync(images) < 0)
        return err_sys(e, "write the manifest");
    return 0;
}

int manifest_remove(int images, const char *key, struct err *e)
{
    auto_free char *file = mem_printf("%s" MANIFEST_SUFFIX, key);

    if (unlinkat(images, file, 0) < 0 || fsync(images) < 0)
        return err_sys(e, "remove image \"%s\"", image_key_name(key).text);
    return image_key_is_of(key, NULL) ? image_mark_private(images, key, false, e) : 0;
}
