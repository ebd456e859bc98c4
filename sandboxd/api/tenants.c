/* The routes under /v1/keys. */
#include <microhttpd.h>

#include "routes.h"
#include "units.h"

/* An exchange that waits for the database. */
struct inquiry {
    struct exchange *exchange;
    struct db_wait wait;
    void (*answer)(struct inquiry *inquiry, const cJSON *rows);
    char *key;
};

static void on_rows(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    auto_free struct inquiry *inquiry = CONTAINER_OF(wait, struct inquiry, wait);

    if (failure)
        exchange_fail_with(inquiry->exchange, failure);
    else
        inquiry->answer(inquiry, rows);
    free(inquiry->key);
}

static struct inquiry *inquire(struct exchange *exchange,
                               void (*answer)(struct inquiry *inquiry, const cJSON *rows))
{
    struct inquiry *inquiry = mem_new(struct inquiry);

    *inquiry = (struct inquiry){.exchange = exchange, .wait.done = on_rows, .answer = answer};
    return inquiry;
}

/* NULL, for all of them, if root names none. */
static const char *tenant_asked_about(const struct exchange *exchange)
{
    return exchange->names_tenant ? exchange->tenant : NULL;
}

static cJSON *describe_key(const cJSON *row)
{
    cJSON *json = cJSON_CreateObject();

    json_set_text(json, "id", json_get_text(row, "id"));
    json_set_text(json, "tenant", json_get_text(row, "tenant"));
    json_set_text(json, "created_at", time_format(json_get_count(row, "created_ms", 0)).text);
    return json;
}

static void on_key_created(struct inquiry *inquiry, const cJSON *rows)
{
    cJSON *json = describe_key(rows->child);

    json_set_text(json, "key", inquiry->key);
    exchange_reply(inquiry->exchange, MHD_HTTP_CREATED, json);
}

static void create_key(struct exchange *exchange)
{
    static const struct field fields[] = {{"tenant", .type = &field_name}, {0}};
    auto_free char *tenant = NULL;
    struct err e = {0};

    if (exchange_read_body(exchange, fields, &tenant) < 0)
        return;

    struct inquiry *inquiry = inquire(exchange, on_key_created);
    inquiry->key = tenants_create_key(exchange->services->tenants,
                                      tenant ? tenant : exchange->tenant, &inquiry->wait, &e);
    if (!inquiry->key)
        on_rows(&inquiry->wait, NULL, &e);
}

static void on_keys_listed(struct inquiry *inquiry, const cJSON *rows)
{
    cJSON *json = cJSON_CreateObject(), *keys = cJSON_AddArrayToObject(json, "keys");
    const cJSON *row;

    cJSON_ArrayForEach (row, rows)
        cJSON_AddItemToArray(keys, describe_key(row));
    exchange_reply(inquiry->exchange, MHD_HTTP_OK, json);
}

static void list_keys(struct exchange *exchange)
{
    tenants_list_keys(exchange->services->tenants, tenant_asked_about(exchange),
                      &inquire(exchange, on_keys_listed)->wait);
}

/* The message does not repeat the word, which may be a key given in place of its id. */
static void on_key_removed(struct inquiry *inquiry, const cJSON *rows)
{
    if (rows->child)
        exchange_reply(inquiry->exchange, MHD_HTTP_NO_CONTENT, NULL);
    else
        exchange_fail(inquiry->exchange, MHD_HTTP_NOT_FOUND, "not_found",
                      "no key has that id; `sandboxd key ls` lists them");
}

static void remove_key(struct exchange *exchange)
{
    tenants_remove_keys(exchange->services->tenants, tenant_asked_about(exchange),
                        exchange->subject, &inquire(exchange, on_key_removed)->wait);
}

const struct route tenant_routes[] = {
    {"POST", "/v1/keys", create_key, .audience = FOR_ROOT},
    {"GET", "/v1/keys", list_keys, .audience = FOR_ROOT},
    {"DELETE", "/v1/keys/*", remove_key, .audience = FOR_ROOT},
    {0},
};
