/* Making, listing and deleting volumes. */
#include <microhttpd.h>

#include "api/sandboxes.h"
#include "base/units.h"

struct creation {
    char *name;
    uint64_t size;
};

static cJSON *describe_volume(const struct exchange *exchange, const struct volume *volume)
{
    const struct services *services = exchange->services;
    cJSON *json = cJSON_CreateObject(), *users = cJSON_AddArrayToObject(json, "sandboxes");

    json_set_text(json, "id", volume->id);
    json_set_text(json, "name", volume->name);
    json_set_text(json, "tenant", volume->tenant);
    json_set_count(json, "size_bytes", volume->size);
    json_set_text(json, "created_at", time_format(volume->created_us / 1000).text);
    for (const struct entry *entry = NULL; (entry = volume_next_user(volume, entry));)
        cJSON_AddItemToArray(users, cJSON_CreateString(entry->sandbox->id));
    if (services->fleet)
        services->fleet_hooks->describe_volume(services->fleet, volume, json);
    return json;
}

static void on_created(void *exchange, const struct volume *volume, const struct err *failure)
{
    exchange_finish(exchange, MHD_HTTP_CREATED, volume ? describe_volume(exchange, volume) : NULL,
                    failure);
}

static void create_volume(struct exchange *exchange)
{
    static const struct field fields[] = {
        {"name", &field_name, .offset = offsetof(struct creation, name)},
        {"size", &field_size, .offset = offsetof(struct creation, size), LIMIT_MIN_DISK,
         LIMIT_MAX_DISK},
        {0},
    };
    struct creation creation = {0};
    int result = exchange_read_body(exchange, fields, &creation);
    auto_free char *name = creation.name;
    struct err e = {0};

    if (result < 0)
        return;
    if (!name)
        exchange_fail(exchange, MHD_HTTP_BAD_REQUEST, "bad_request", "give the volume a \"name\"");
    else if (choices_fit_volume(exchange, &creation.size, &e) < 0 ||
             volume_create(exchange->services->volumes, exchange->tenant, name, creation.size,
                           exchange->is_root, on_created, exchange, &e) < 0)
        exchange_fail_with(exchange, &e);
}

static void list_volumes(struct exchange *exchange)
{
    static const struct field fields[] = {{"all_tenants", &field_flag, .offset = 0}, {0}};
    bool all_tenants = false;

    if (exchange_read_query(exchange, fields, &all_tenants) < 0)
        return;

    cJSON *list = cJSON_CreateArray();
    for (const struct volume *it = NULL; (it = volumes_next(exchange->services->volumes, it));)
        if (is_visible(exchange, it->tenant, all_tenants))
            cJSON_AddItemToArray(list, describe_volume(exchange, it));
    exchange_reply(exchange, MHD_HTTP_OK, json_wrap("volumes", list));
}

static struct volume *find_volume(struct exchange *exchange)
{
    struct err e = {0};
    struct volume *volume =
        volumes_find(exchange->services->volumes, exchange->tenant, exchange->subject, &e);

    if (!volume)
        exchange_fail_with(exchange, &e);
    return volume;
}

static void show_volume(struct exchange *exchange)
{
    const struct volume *volume = find_volume(exchange);

    if (volume)
        exchange_reply(exchange, MHD_HTTP_OK, describe_volume(exchange, volume));
}

static void on_deleted(void *exchange, const struct volume *volume, const struct err *failure)
{
    exchange_finish(exchange, MHD_HTTP_NO_CONTENT, NULL, failure);
}

static void delete_volume(struct exchange *exchange)
{
    struct volume *volume = find_volume(exchange);
    struct err e = {0};

    if (volume && volume_check_unused(volume, &e) < 0)
        exchange_fail_with(exchange, &e);
    else if (volume)
        volume_delete(volume, on_deleted, exchange);
}

const struct route volume_routes[] = {
    {"POST", "/v1/volumes", create_volume, FOR_TENANTS, .about = ABOUT_SHARED},
    {"GET", "/v1/volumes", list_volumes, FOR_TENANTS, .about = ABOUT_SHARED},
    {"GET", "/v1/volumes/*", show_volume, FOR_TENANTS, .about = ABOUT_SHARED},
    {"DELETE", "/v1/volumes/*", delete_volume, FOR_TENANTS, .about = ABOUT_SHARED},
    {0},
};
