/* How many warm sandboxes are wanted, and of what. */
#include <sys/param.h>

#include "parts.h"

static struct shelf *shelf_new(struct pool *pool, const struct launcher_request *request,
                               const char *policy)
{
    struct shelf *shelf = mem_new(struct shelf);

    shelf->pool = pool;
    shelf->request = *request;
    shelf->policy = mem_strdup(policy);
    TAILQ_INIT(&shelf->ready);
    LIST_INSERT_HEAD(&pool->shelves, shelf, link);
    return shelf;
}

/*
 * A missing image is for whoever asks for a sandbox to hear of. Host mounts are left out, since a
 * path may lead elsewhere by the time that the sandbox is claimed.
 */
static void want(struct pool *pool, const char *tenant, const char *name,
                 const struct policy *policy)
{
    struct image image;

    if (!policy->warm || policy->mount_count || policy->volume_count)
        return;
    pool->follows_layers |= policy->snapshot || pool->has_layers;
    if (registry_find_image(pool->registry, tenant, policy, &image, &(struct err){0}) < 0)
        return;
    /* Layers are fetched from the store at their first real use, never for the pool. */
    if (pool->has_layers && !pool->has_layers(tenant, &image)) {
        image_free(&image);
        return;
    }

    auto_free struct launcher_request *request = launch_request(LAUNCHER_WARM, "");
    launch_set_policy(request, policy);
    launch_set_image(request, &image);
    image_free(&image);

    struct shelf *shelf = shelf_find(pool, request) ?: shelf_new(pool, request, name);
    /* Limits that are already right make a claim quicker. */
    if (policy->warm > shelf->wanted)
        shelf->request = *request;
    shelf->wanted = MAX(shelf->wanted, policy->warm);
    shelf->not_before = 0;
}

static void want_named(struct pool *pool, const char *tenant, const char *name)
{
    want(pool, tenant, name, settings_policy(pool->settings, name));
}

/* A policy's image may be another for each tenant. */
static void plan(struct timer *timer)
{
    struct pool *pool = CONTAINER_OF(timer, struct pool, planning);
    const struct settings *settings = pool->settings;
    struct shelf *shelf;

    pool->follows_layers = false;
    LIST_FOREACH (shelf, &pool->shelves, link)
        shelf->wanted = 0;
    for (size_t i = 0; i < settings->environment_count; i++)
        want_named(pool, settings->environments[i].tenant, settings->environments[i].policy);
    for (size_t i = 0; i < settings->tenant_count; i++)
        for (size_t j = 0; j < settings->tenants[i].policies.count; j++)
            want_named(pool, settings->tenants[i].name, settings->tenants[i].policies.items[j]);
    for (size_t i = 0; i < settings->policy_count; i++)
        want(pool, DEFAULT_TENANT, settings->policies[i].name, settings->policies[i].policy);
    stock_adjust(pool);
}

void pool_reconfigure(struct pool *pool, const struct settings *settings)
{
    pool->settings = settings;
    timer_start(&pool->planning, 0, plan);
}

void pool_note_layers(struct pool *pool)
{
    if (pool->follows_layers)
        timer_start(&pool->planning, 0, plan);
}

static void on_images_changed(uv_fs_event_t *handle, const char *name, int events, int status)
{
    timer_start(&CONTAINER_OF(handle, struct pool, images)->planning, 0, plan);
}

struct pool *pool_open(struct registry *registry, struct tenants *tenants,
                       pool_has_layers *has_layers, int listener, struct err *e)
{
    struct pool *pool = mem_new(struct pool);

    *pool = (struct pool){registry, tenants, has_layers, .listener = listener};
    lending_start(pool);
    return loop_watch_folder(&pool->images, registry->images, on_images_changed, e) < 0 ? NULL
                                                                                        : pool;
}
