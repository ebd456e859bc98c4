/* The routes under /v1/images. */
#include <microhttpd.h>

#include "image/sharing.h"
#include "images.h"

struct sharing {
    struct exchange *exchange;
    struct chore chore;
    int images;
    char *name;
    bool is_shared;
    struct err failure;
};

static cJSON *describe_all(const struct exchange *exchange, struct err *e)
{
    const struct services *services = exchange->services;
    auto_strings struct strings faults = {0};
    cJSON *images = image_describe_all(services->registry->images, exchange->tenant, &faults, e);

    if (images && services->fleet)
        services->fleet_hooks->add_images(services->fleet, exchange->tenant, images);
    if (images)
        image_keep_visible(services->settings, exchange->tenant, images);
    return images;
}

static void list_images(struct exchange *exchange)
{
    static const struct field no_fields[] = {{0}};
    struct err e = {0};

    if (exchange_read_query(exchange, no_fields, NULL) < 0)
        return;

    cJSON *images = describe_all(exchange, &e);
    exchange_finish(exchange, MHD_HTTP_OK, json_wrap("images", images), images ? NULL : &e);
}

cJSON *describe_image(const struct exchange *exchange, const char *name, struct err *e)
{
    auto_json cJSON *images = describe_all(exchange, e);

    return images ? image_pick(images, name, e) : NULL;
}

static void show_image(struct exchange *exchange)
{
    struct err e = {0};
    cJSON *image = describe_image(exchange, exchange->subject, &e);

    exchange_finish(exchange, MHD_HTTP_OK, image, image ? NULL : &e);
}

static void conclude_removal(void *exchange, const struct err *failure)
{
    exchange_finish(exchange, MHD_HTTP_NO_CONTENT, NULL, failure);
}

static void on_removed(void *owner, uint64_t freed, const struct err *failure)
{
    struct exchange *exchange = owner;
    const struct services *services = exchange->services;

    if (services->fleet && !failure)
        services->fleet_hooks->publish_images(services->fleet, conclude_removal, exchange);
    else if (!services->fleet || failure->code != ENOENT ||
             !services->fleet_hooks->remove_image(services->fleet, exchange->tenant,
                                                  exchange->subject, conclude_removal, exchange))
        conclude_removal(exchange, failure);
}

static void remove_image(struct exchange *exchange)
{
    static const struct image_job_hooks hooks = {.ended = on_removed};
    struct image_name name;
    struct err e = {0};

    if (image_name_parse(exchange->subject, &name, &e) < 0) {
        exchange_fail_with(exchange, &e);
        return;
    }

    struct builder_order order = {BUILDER_REMOVE, mem_strdup(exchange->tenant),
                                  .name = mem_strdup(name.text)};
    image_job_start(exchange->services->builds, &order, NULL, true, &hooks, exchange);
}

static void on_pruned(void *exchange, uint64_t freed, const struct err *failure)
{
    exchange_bind(exchange, NULL, NULL);
    exchange_finish(exchange, MHD_HTTP_OK,
                    json_wrap("freed_bytes", cJSON_CreateNumber((double)freed)), failure);
}

static void abandon_prune(void *job)
{
    image_job_abandon(job);
}

static void prune_cache(struct exchange *exchange)
{
    static const struct image_job_hooks job_hooks = {.ended = on_pruned};
    static const struct exchange_hooks hooks = {.gone = abandon_prune};
    struct builder_order order = {BUILDER_PRUNE, .tenant = mem_strdup(exchange->tenant)};

    exchange_bind(
        exchange, &hooks,
        image_job_start(exchange->services->builds, &order, NULL, true, &job_hooks, exchange));
}

static void write_sharing(void *data)
{
    struct sharing *sharing = data;

    image_share(sharing->images, sharing->name, sharing->is_shared, &sharing->failure);
}

static void on_sharing_written(struct chore *chore, void *data)
{
    const struct sharing *sharing = data;

    exchange_finish(sharing->exchange, MHD_HTTP_NO_CONTENT, NULL,
                    sharing->failure.code ? &sharing->failure : NULL);
}

static void free_sharing(void *data)
{
    free(((struct sharing *)data)->name);
    free(data);
}

static void set_shared(struct exchange *exchange, bool is_shared)
{
    static const struct chore_steps steps = {write_sharing, on_sharing_written, free_sharing};

    if (strcmp(exchange->tenant, DEFAULT_TENANT) != 0) {
        exchange_fail(exchange, MHD_HTTP_BAD_REQUEST, "bad_request",
                      "only root's own images can be shared, and with all tenants at once; name no "
                      "tenant");
        return;
    }

    struct sharing *sharing = mem_new(struct sharing);
    *sharing = (struct sharing){.exchange = exchange,
                                .images = exchange->services->registry->images,
                                .name = mem_strdup(exchange->subject),
                                .is_shared = is_shared};
    chore_start(&sharing->chore, &steps, sharing);
}

static void share_image(struct exchange *exchange)
{
    set_shared(exchange, true);
}

static void unshare_image(struct exchange *exchange)
{
    set_shared(exchange, false);
}

const struct route image_routes[] = {
    {"GET", "/v1/images", list_images, FOR_TENANTS, .about = ABOUT_SHARED},
    {"GET", "/v1/images/*", show_image, FOR_TENANTS, .about = ABOUT_SHARED},
    {"PUT", "/v1/images/*", import_image, FOR_TENANTS, ABOUT_IMAGE, .streams_body = true},
    {"DELETE", "/v1/images/*", remove_image, FOR_TENANTS, .about = ABOUT_IMAGE},
    {"POST", "/v1/images/*/pull", pull_image, FOR_TENANTS, .about = ABOUT_IMAGE},
    {"POST", "/v1/images/*/build", build_image, FOR_TENANTS, ABOUT_IMAGE, .streams_body = true},
    {"DELETE", "/v1/build-cache", prune_cache, FOR_TENANTS, .about = ABOUT_IMAGE},
    {"POST", "/v1/images/*/share", share_image, FOR_ROOT, .about = ABOUT_SHARED},
    {"POST", "/v1/images/*/unshare", unshare_image, FOR_ROOT, .about = ABOUT_SHARED},
    {0},
};
