/* The routes under /v1/keys, /v1/tenants and /v1/usage. */
#include <inttypes.h>
#include <microhttpd.h>

#include "api/sandboxes.h"
#include "base/units.h"
#include "image/charges.h"
#include "image/manifest.h"
#include "secrets.h"
#include "state/secrets.h"

#define REMOVAL_POLL_MS 20
#define REMOVAL_WAIT_MS 300000

/* An exchange that waits for the database. */
struct inquiry {
    struct exchange *exchange;
    struct db_wait wait;
    void (*answer)(struct inquiry *inquiry, const cJSON *rows);
    char *key;                /* that is being made */
    struct usage_query usage; /* that is being read */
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

static void list_tenants(struct exchange *exchange)
{
    exchange_reply(exchange, MHD_HTTP_OK,
                   json_wrap("tenants", tenants_describe(exchange->services->tenants,
                                                         tenant_asked_about(exchange))));
}

struct removal {
    struct exchange *exchange;
    struct timer timer;
    uint64_t deadline;
};

static void on_tenant_removed(struct inquiry *inquiry, const cJSON *rows)
{
    struct exchange *exchange = inquiry->exchange;

    activity_record(
        exchange->services->registry->activity,
        &(struct activity_event){.kind = "tenant.removed", .tenant = exchange->subject});
    exchange_reply(exchange, MHD_HTTP_NO_CONTENT, NULL);
}

/* It removes the keys again, to learn when their rows have gone too. */
static void conclude_removal(void *owner, const struct err *failure)
{
    struct exchange *exchange = owner;

    if (failure)
        exchange_fail_with(exchange, failure);
    else
        tenants_remove_keys(exchange->services->tenants, exchange->subject, NULL,
                            &inquire(exchange, on_tenant_removed)->wait);
}

static void on_images_removed(void *owner, uint64_t freed, const struct err *failure)
{
    struct exchange *exchange = owner;
    const struct services *services = exchange->services;

    if (services->fleet && !failure)
        services->fleet_hooks->remove_tenant(services->fleet, exchange->subject, conclude_removal,
                                             exchange);
    else
        conclude_removal(exchange, failure);
}

static void remove_images(struct exchange *exchange)
{
    static const struct image_job_hooks hooks = {.ended = on_images_removed};
    struct builder_order order = {BUILDER_REMOVE_ALL, .tenant = mem_strdup(exchange->subject)};

    image_job_start(exchange->services->builds, &order, NULL, true, &hooks, exchange);
}

/* Each round also catches what was on its way during the last. */
static void continue_removal(struct timer *timer)
{
    struct removal *removal = CONTAINER_OF(timer, struct removal, timer);
    struct exchange *exchange = removal->exchange;
    const struct services *services = exchange->services;
    size_t left = tenants_delete_sandboxes(services->tenants, exchange->subject);

    snapshots_delete_all(services->snapshots, exchange->subject);
    volumes_delete_all(services->volumes, exchange->subject);
    left += snapshots_count(services->snapshots, exchange->subject) +
            volumes_count(services->volumes, exchange->subject);
    if (left && loop_now() < removal->deadline) {
        timer_start(timer, REMOVAL_POLL_MS, continue_removal);
        return;
    }
    if (left)
        exchange_fail(
            exchange, MHD_HTTP_GATEWAY_TIMEOUT, "timeout",
            "%zu sandboxes, snapshots and volumes have yet to go; the daemon's log says why", left);
    else
        remove_all_secrets(exchange, exchange->subject, remove_images);
    timer_stop(timer);
    free(removal);
}

static bool has_images(const struct services *services, const char *tenant)
{
    auto_strings struct strings keys = {0};

    manifest_list(services->registry->images, &keys, &(struct err){0});
    for (size_t i = 0; i < keys.count; i++)
        if (image_key_is_of(keys.items[i], tenant))
            return true;
    return name_valid(tenant) && charges_sum(services->registry->images, tenant);
}

static void remove_tenant(struct exchange *exchange)
{
    const struct services *services = exchange->services;
    auto_json cJSON *known = tenants_describe(services->tenants, exchange->subject);
    auto_json cJSON *secrets = secrets_list(services->secrets, exchange->subject, &(struct err){0});

    if (!known->child && !cJSON_GetArraySize(secrets) && !has_images(services, exchange->subject) &&
        !(services->fleet &&
          services->fleet_hooks->has_images_of(services->fleet, exchange->subject))) {
        exchange_fail(exchange, MHD_HTTP_NOT_FOUND, "not_found",
                      "there is no tenant \"%.70s\"; `sandboxd tenant ls` lists them",
                      exchange->subject);
        return;
    }
    tenants_remove_keys(services->tenants, exchange->subject, NULL, NULL);
    agents_stop_tenant(services->agents, exchange->subject);

    struct removal *removal = mem_new(struct removal);
    *removal = (struct removal){.exchange = exchange, .deadline = loop_now() + REMOVAL_WAIT_MS};
    continue_removal(&removal->timer);
}

/* One more sandbox than a page holds was asked for, to tell whether there is another page. */
static void on_usage_read(struct inquiry *inquiry, const cJSON *rows)
{
    const struct usage_query *query = &inquiry->usage;
    cJSON *json = cJSON_CreateObject();
    uint64_t count = 0, last = 0;
    const cJSON *row;

    json_set_text(json, "since", time_format(query->since_ms).text);
    json_set_text(json, "until", time_format(query->until_ms).text);

    cJSON *tenants = query->after ? NULL : cJSON_AddArrayToObject(json, "tenants");
    cJSON *sandboxes = cJSON_AddArrayToObject(json, "sandboxes");
    cJSON_ArrayForEach (row, rows) {
        if (!json_get(row, "sandbox")) {
            cJSON_AddItemToArray(tenants, cJSON_Duplicate(row, true));
        } else if (++count < query->limit) {
            cJSON *item = cJSON_Duplicate(row, true);

            last = json_get_count(row, "created_us", 0);
            cJSON_DeleteItemFromObjectCaseSensitive(item, "created_us");
            json_set_text(item, "created_at", time_format(last / 1000).text);
            if (!json_get(item, "name"))
                json_set_text(item, "name", NULL);
            cJSON_AddItemToArray(sandboxes, item);
        }
    }

    auto_free char *cursor = count == query->limit ? mem_printf("%" PRIu64, last) : NULL;
    json_set_text(json, "next_cursor", cursor);
    exchange_reply(inquiry->exchange, MHD_HTTP_OK, json);
}

static void show_usage(struct exchange *exchange)
{
    struct asked {
        uint64_t since_ms, until_ms, after;
        uint32_t limit;
    } asked = {.until_ms = UINT64_MAX, .limit = USAGE_MAX_PAGE};
    static const struct field fields[] = {
        {"since", &field_moment, .offset = offsetof(struct asked, since_ms)},
        {"until", &field_moment, .offset = offsetof(struct asked, until_ms)},
        {"cursor", &field_page_cursor, .offset = offsetof(struct asked, after)},
        {"limit", &field_count, .offset = offsetof(struct asked, limit), 1, USAGE_MAX_PAGE},
        {0},
    };
    struct err e = {0};

    if (exchange_read_query(exchange, fields, &asked) < 0)
        return;
    if (asked.since_ms > asked.until_ms) {
        exchange_fail(exchange, MHD_HTTP_BAD_REQUEST, "bad_request",
                      "\"since\" is later than \"until\"; swap them");
        return;
    }

    struct inquiry *inquiry = inquire(exchange, on_usage_read);
    inquiry->usage = (struct usage_query){.tenant = tenant_asked_about(exchange),
                                          .is_unbound = exchange->is_root,
                                          .since_ms = asked.since_ms,
                                          .until_ms = asked.until_ms,
                                          .after = asked.after,
                                          .limit = asked.limit + 1};
    if (tenants_read_usage(exchange->services->tenants, &inquiry->usage, &inquiry->wait, &e) < 0)
        on_rows(&inquiry->wait, NULL, &e);
}

const struct route tenant_routes[] = {
    {"POST", "/v1/keys", create_key, FOR_ROOT, .about = ABOUT_SHARED},
    {"GET", "/v1/keys", list_keys, FOR_ROOT, .about = ABOUT_SHARED},
    {"DELETE", "/v1/keys/*", remove_key, FOR_ROOT, .about = ABOUT_SHARED},
    {"GET", "/v1/tenants", list_tenants, FOR_TENANTS, .about = ABOUT_SHARED},
    {"DELETE", "/v1/tenants/*", remove_tenant, FOR_ROOT, .about = ABOUT_SHARED},
    {"GET", "/v1/usage", show_usage, FOR_TENANTS, .about = ABOUT_HOST},
    {0},
};
