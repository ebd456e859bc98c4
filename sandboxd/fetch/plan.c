#include "plan.h"

#include <limits.h>

#include "base/units.h"
#include "image/platform.h"
#include "protocol/layer_tool.h"

#define MAX_INDEX_DEPTH 4
#define MAX_NAMED_PLATFORMS 16

/* A descriptor's `urls` are never followed: an image is fetched only from where it was named. */
static int read_descriptor(const cJSON *descriptor, enum part_kind kind, struct part *part,
                           struct err *e)
{
    const char *digest = json_text_or(descriptor, "digest", "");

    *part = (struct part){.kind = kind, .size = json_get_count(descriptor, "size", UINT64_MAX)};
    if (!digest_valid(digest))
        return err_set(e, EBADMSG, "\"%.100s\" is not a SHA-256 digest", digest);
    if (part->size == UINT64_MAX)
        return err_set(e, EBADMSG, "the size of %s is not given", digest);
    memcpy(part->digest.text, digest, sizeof part->digest.text);
    part->name = mem_strdup(digest);
    return 0;
}

static bool runs_here(const cJSON *platform)
{
    return strcmp(json_text_or(platform, "os", "linux"), "linux") == 0 &&
           strcmp(json_text_or(platform, "architecture", ARCHITECTURE), ARCHITECTURE) == 0;
}

static void name_platform(struct buf *text, const cJSON *platform)
{
    buf_printf(text, "%s%.16s/%.16s", text->size ? ", " : "", json_text_or(platform, "os", "linux"),
               json_text_or(platform, "architecture", ARCHITECTURE));
}

static int refuse_platforms(const struct buf *offered, struct err *e)
{
    return err_set(e, ENOEXEC, "the image is for %s; this host needs one for linux/" ARCHITECTURE,
                   offered->size ? offered->data : "no platform");
}

/* A later variant may need instructions that this processor lacks, so it comes second. */
static const cJSON *choose_manifest(const cJSON *manifests, struct err *e)
{
    auto_buf struct buf offered = {0};
    const cJSON *entry, *second_best = NULL;
    size_t count = 0;

    cJSON_ArrayForEach (entry, manifests) {
        const cJSON *platform = json_get(entry, "platform");

        if (count++ < MAX_NAMED_PLATFORMS)
            name_platform(&offered, platform);
        if (!runs_here(platform))
            continue;
        if (platform && strcmp(json_text_or(platform, "variant", BASE_VARIANT), BASE_VARIANT) == 0)
            return entry;
        second_best = second_best ? second_best : entry;
    }
    if (!second_best)
        (void)refuse_platforms(&offered, e);
    return second_best;
}

int plan_add_layer(struct plan *plan, const struct part *layer, struct err *e)
{
    uint64_t total = 0;

    if (plan->layer_count == FETCH_MAX_LAYERS) {
        free(layer->name);
        return err_set(e, EFBIG, "the image has more than %d layers; flatten it", FETCH_MAX_LAYERS);
    }
    plan->layers[plan->layer_count++] = *layer;
    for (size_t i = 0; i < plan->layer_count; i++)
        total += plan->layers[i].size;
    if (total > LAYER_MAX_BYTES)
        return err_set(e, EFBIG, "the image's layers have more than %s; leave something out",
                       size_format(LAYER_MAX_BYTES).text);
    return 0;
}

/* As other runtimes do, this passes over an item that is no assignment. */
static int read_environment(struct plan *plan, const cJSON *list, struct err *e)
{
    const cJSON *item;
    size_t size = 0;

    cJSON_ArrayForEach (item, list) {
        if (!cJSON_IsString(item) || *item->valuestring == '=' || !strchr(item->valuestring, '='))
            continue;
        size += strlen(item->valuestring) + 1;
        if (size > FETCH_MAX_ENVIRONMENT)
            return err_set(e, EFBIG, "the image's environment has more than %s",
                           size_format(FETCH_MAX_ENVIRONMENT).text);
        strings_set_variable(&plan->env, item->valuestring);
    }
    return 0;
}

static void add_keys(struct strings *list, const cJSON *object)
{
    const cJSON *item;

    cJSON_ArrayForEach (item, object)
        if (item->string)
            strings_add(list, item->string);
}

static uint64_t milliseconds(const cJSON *health, const char *key)
{
    return json_get_count(health, key, 0) / 1000000;
}

static int read_running(struct image_config *config, const cJSON *json, struct err *e)
{
    const cJSON *health = json_get(json, "Healthcheck"), *label;
    auto_buf struct buf bytes = {0};

    config->user = mem_strdup(json_text_or(json, "User", "root"));
    mem_replace(&config->stop_signal, json_text_or(json, "StopSignal", NULL));
    json_add_texts_to(&config->entrypoint, json_get(json, "Entrypoint"));
    json_add_texts_to(&config->command, json_get(json, "Cmd"));
    json_add_texts_to(&config->shell, json_get(json, "Shell"));
    json_add_texts_to(&config->on_build, json_get(json, "OnBuild"));
    json_add_texts_to(&config->health.test, json_get(health, "Test"));
    config->health.interval_ms = milliseconds(health, "Interval");
    config->health.timeout_ms = milliseconds(health, "Timeout");
    config->health.start_period_ms = milliseconds(health, "StartPeriod");
    config->health.start_interval_ms = milliseconds(health, "StartInterval");
    config->health.retries = json_get_count(health, "Retries", 0);
    add_keys(&config->ports, json_get(json, "ExposedPorts"));
    add_keys(&config->volumes, json_get(json, "Volumes"));
    cJSON_ArrayForEach (label, json_get(json, "Labels"))
        if (label->string && cJSON_IsString(label))
            strings_take(&config->labels, mem_printf("%s=%s", label->string, label->valuestring));
    image_config_put(&bytes, config);
    if (bytes.size > IMAGE_MAX_CONFIG)
        return err_set(e, EFBIG, "the image's labels and commands have more than %s; shorten them",
                       size_format(IMAGE_MAX_CONFIG).text);
    return 0;
}

int plan_read_config(struct plan *plan, struct origin *origin, struct part *config, struct err *e)
{
    auto_json cJSON *document = origin_read_json(origin, config, e);
    auto_buf struct buf offered = {0};

    if (!document)
        return err_wrap(e, "the image's configuration");
    name_platform(&offered, document);
    if (!runs_here(document))
        return refuse_platforms(&offered, e);

    json_add_texts_to(&plan->diff_ids, json_get(json_get(document, "rootfs"), "diff_ids"));
    if (plan->diff_ids.count != plan->layer_count)
        return err_set(e, EBADMSG, "the image has %zu layers, and its configuration names %zu",
                       plan->layer_count, plan->diff_ids.count);
    for (size_t i = 0; i < plan->diff_ids.count; i++)
        if (!digest_valid(plan->diff_ids.items[i]))
            return err_set(e, EBADMSG, "\"%.100s\" is not a SHA-256 digest",
                           plan->diff_ids.items[i]);

    /* Builders write "/" where nobody chose a directory. */
    const char *directory = json_text_or(json_get(document, "config"), "WorkingDir", "/");
    if (strlen(directory) >= PATH_MAX - 1)
        return err_set(e, ENAMETOOLONG, "the image's working directory has too long a name");
    if (strcmp(directory, "/") != 0)
        plan->directory = mem_printf("%s%s", *directory == '/' ? "" : "/", directory);
    return read_running(&plan->config, json_get(document, "config"), e)
               ?: read_environment(plan, json_get(json_get(document, "config"), "Env"), e);
}

static int read_manifest(struct plan *plan, struct origin *origin, const cJSON *manifest,
                         struct err *e)
{
    const cJSON *layer;
    struct part part;

    if (json_get_count(manifest, "schemaVersion", 0) != 2 || !json_get(manifest, "config"))
        return err_set(e, ENOTSUP,
                       "the manifest is neither OCI's nor Docker's version 2; "
                       "`skopeo copy` can convert an older one");
    cJSON_ArrayForEach (layer, json_get(manifest, "layers")) {
        const char *type = json_text_or(layer, "mediaType", "");

        if (!strstr(type, ".image.") || !strstr(type, ".tar") || strstr(type, "+encrypted"))
            return err_set(e, ENOTSUP,
                           "a layer has the type \"%.100s\", and only an image's tar "
                           "archives can be used: plain, gzip or zstd",
                           type);
        if (read_descriptor(layer, PART_BLOB, &part, e) < 0 || plan_add_layer(plan, &part, e) < 0)
            return -1;
    }
    if (read_descriptor(json_get(manifest, "config"), PART_BLOB, &part, e) < 0)
        return -1;

    int result = plan_read_config(plan, origin, &part, e);
    free(part.name);
    return result;
}

int plan_from_document(struct plan *plan, struct origin *origin, const cJSON *document,
                       struct err *e)
{
    auto_json cJSON *fetched = NULL;

    for (int depth = 0; json_get(document, "manifests"); depth++) {
        const cJSON *chosen = choose_manifest(json_get(document, "manifests"), e);
        struct part part;

        if (depth == MAX_INDEX_DEPTH)
            return err_set(e, ELOOP, "indexes are nested more than %d deep", MAX_INDEX_DEPTH);
        if (!chosen || read_descriptor(chosen, PART_MANIFEST, &part, e) < 0)
            return -1;
        cJSON_Delete(fetched);
        document = fetched = origin_read_json(origin, &part, e);
        free(part.name);
        if (!document)
            return err_wrap(e, "the manifest");
    }
    return read_manifest(plan, origin, document, e);
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->layer_count; i++)
        free(plan->layers[i].name);
    strings_free(&plan->diff_ids);
    strings_free(&plan->env);
    free(plan->directory);
    image_config_free(&plan->config);
}
