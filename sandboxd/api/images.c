/* The route /v1/images. */
#include <microhttpd.h>

#include "routes.h"

static void list_images(struct exchange *exchange)
{
    static const struct field no_fields[] = {{0}};
    auto_strings struct strings faults = {0};
    struct err e = {0};

    if (exchange_read_query(exchange, no_fields, NULL) < 0)
        return;

    cJSON *images =
        image_describe_all(exchange->services->registry->images, exchange->tenant, &faults, &e);
    if (!images) {
        exchange_fail_with(exchange, &e);
        return;
    }

    cJSON *json = cJSON_CreateObject();
    fleet_add_images(exchange->services->registry->fleet, exchange->tenant, images);
    cJSON_AddItemToObject(json, "images", images);
    exchange_reply(exchange, MHD_HTTP_OK, json);
}

const struct route image_routes[] = {
    {"GET", "/v1/images", list_images, .audience = FOR_TENANTS},
    {0},
};
