/* Taking, listing and deleting snapshots. */
#include "api/snapshots.h"

#include <inttypes.h>
#include <microhttpd.h>

#include "base/units.h"

#define DEFAULT_PAGE 100
#define MAX_PAGE 1000

struct list_query {
    uint64_t cursor;
    uint32_t limit;
    bool all_tenants;
    char *sandbox, *kind;
};

static cJSON *describe_snapshot(const struct exchange *exchange, const struct snapshot *snapshot)
{
    cJSON *json = cJSON_CreateObject();
    uint64_t expires_ms = snapshot_expires_ms(snapshot);

    json_set_text(json, "id", snapshot->id);
    json_set_text(json, "name", snapshot->name);
    json_set_text(json, "tenant", snapshot->tenant);
    json_set_text(json, "sandbox", snapshot->sandbox);
    json_set_text(json, "kind", snapshot_kind_names[snapshot->kind]);
    json_set_text(json, "call", snapshot->call);
    json_set_text(json, "previous", snapshot->previous);
    json_set_text(json, "policy", snapshot->policy_name);
    json_set_text(json, "image", snapshot->image.name);
    json_set_text(json, "image_digest", snapshot->image.digest);
    json_set_count(json, "layers", snapshot->image.snapshot_layers);
    json_set_count(json, "disk_bytes", snapshot_bytes(snapshot));
    json_set_count(json, "added_bytes", snapshot_added_bytes(snapshot));
    json_set_text(json, "created_at", time_format(snapshot->created_us / 1000).text);
    json_set_text(json, "expires_at", expires_ms ? time_format(expires_ms).text : NULL);
    if (exchange->services->fleet)
        exchange->services->fleet_hooks->describe_layers(exchange->services->fleet,
                                                         &snapshot->image, json);
    return json;
}

const struct snapshot *find_snapshot(struct exchange *exchange)
{
    struct err e = {0};
    const struct snapshot *snapshot =
        snapshots_find(exchange->services->snapshots, exchange->tenant, exchange->subject, &e);

    if (!snapshot)
        exchange_fail_with(exchange, &e);
    return snapshot;
}

void reply_with_snapshot(void *exchange, const struct snapshot *snapshot, const struct err *failure)
{
    if (failure)
        exchange_fail_with(exchange, failure);
    else
        exchange_reply(exchange, MHD_HTTP_CREATED, describe_snapshot(exchange, snapshot));
}

void take_snapshot(struct exchange *exchange)
{
    static const struct field fields[] = {{"name", &field_name, .offset = 0}, {0}};
    const struct entry *entry = find_sandbox(exchange);
    auto_free char *name = NULL;
    struct err e = {0};

    if (!entry || exchange_read_body(exchange, fields, &name) < 0)
        return;

    const struct snapshot_order order = {.tenant = entry->tenant,
                                         .name = name,
                                         .is_unbound = exchange->is_root,
                                         .done = reply_with_snapshot,
                                         .owner = exchange};
    if (snapshot_take(exchange->services->snapshots, entry, &order, &e) < 0)
        exchange_fail_with(exchange, &e);
}

void after_checkpoints(struct exchange *exchange, void (*go_on)(void *exchange))
{
    const struct entry *entry = find_sandbox(exchange);

    if (entry)
        checkpoints_await(exchange->services->snapshots, entry->tenant, go_on, exchange);
}

/* What forks began from is of interest only to those who ask for it. */
static bool matches(const struct list_query *query, const char *sandbox,
                    const struct snapshot *snapshot)
{
    return (!sandbox || strcmp(snapshot->sandbox ?: "", sandbox) == 0) &&
           (query->kind ? strcmp(snapshot_kind_names[snapshot->kind], query->kind) == 0
                        : snapshot->kind != SNAPSHOT_FORK);
}

/* A sandbox that is gone goes by its id. */
static const char *id_of(const struct exchange *exchange, const char *sandbox)
{
    const struct services *services = exchange->services;

    if (services->fleet)
        return services->fleet_hooks->find(services->fleet, exchange->tenant, sandbox) ?: sandbox;

    const struct entry *entry = registry_find(services->registry, exchange->tenant, sandbox);
    return entry ? entry->sandbox->id : sandbox;
}

static int read_kind(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    for (size_t i = 0; cJSON_IsString(value) && snapshot_kind_names[i]; i++)
        if (strcmp(snapshot_kind_names[i], value->valuestring) == 0)
            return field_text.read(r, field, value, slot);
    return reader_expected(r, "manual, checkpoint, backup or fork");
}

static cJSON *list_page(const struct exchange *exchange, const struct list_query *query)
{
    cJSON *json = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(json, "snapshots");
    const char *sandbox = query->sandbox ? id_of(exchange, query->sandbox) : NULL;
    uint64_t after = query->cursor;
    const struct snapshot *snapshot = NULL;
    uint32_t count = 0;

    while ((snapshot = snapshots_next(exchange->services->snapshots, snapshot))) {
        if (snapshot->created_us <= after || !matches(query, sandbox, snapshot) ||
            !is_visible(exchange, snapshot->tenant, query->all_tenants))
            continue;
        if (count++ == query->limit)
            break;
        cJSON_AddItemToArray(list, describe_snapshot(exchange, snapshot));
        after = snapshot->created_us;
    }

    auto_free char *next = snapshot ? mem_printf("%" PRIu64, after) : NULL;
    json_set_text(json, "next_cursor", next);
    return json;
}

static void answer_list(struct exchange *exchange, const struct list_query *query)
{
    if (query->sandbox && !id_valid(id_of(exchange, query->sandbox)))
        exchange_fail(exchange, MHD_HTTP_NOT_FOUND, "not_found",
                      "there is no sandbox \"%.100s\"; see `sandboxd ls`, and give the id of one "
                      "that is gone",
                      query->sandbox);
    else
        exchange_reply(exchange, MHD_HTTP_OK, list_page(exchange, query));
}

static void list_now(void *exchange)
{
    static const struct field_type kind = {.read = read_kind};
    static const struct field fields[] = {
        {"cursor", &field_page_cursor, .offset = offsetof(struct list_query, cursor)},
        {"limit", &field_count, .offset = offsetof(struct list_query, limit), 1, MAX_PAGE},
        {"all_tenants", &field_flag, .offset = offsetof(struct list_query, all_tenants)},
        {"sandbox", &field_text, .offset = offsetof(struct list_query, sandbox)},
        {"kind", &kind, .offset = offsetof(struct list_query, kind)},
        {0},
    };
    struct list_query query = {.limit = DEFAULT_PAGE};

    if (exchange_read_query(exchange, fields, &query) == 0)
        answer_list(exchange, &query);
    free(query.sandbox);
    free(query.kind);
}

static void list_snapshots(struct exchange *exchange)
{
    checkpoints_await(exchange->services->snapshots, exchange->tenant, list_now, exchange);
}

static void show_snapshot(struct exchange *exchange)
{
    const struct snapshot *snapshot = find_snapshot(exchange);

    if (snapshot)
        exchange_reply(exchange, MHD_HTTP_OK, describe_snapshot(exchange, snapshot));
}

static void on_deleted(void *exchange)
{
    exchange_reply(exchange, MHD_HTTP_NO_CONTENT, NULL);
}

void delete_snapshot(struct exchange *exchange)
{
    const struct snapshot *snapshot = find_snapshot(exchange);

    if (snapshot)
        snapshot_delete(snapshot, on_deleted, exchange);
}

const struct route snapshot_routes[] = {
    {"POST", "/v1/sandboxes/*/snapshots", take_snapshot, FOR_TENANTS, ABOUT_SANDBOX,
     .shares = true},
    {"POST", "/v1/sandboxes/*/fork", fork_sandbox, FOR_TENANTS, .about = ABOUT_SANDBOX},
    {"POST", "/v1/sandboxes/*/migrate", migrate_sandbox, FOR_TENANTS, .about = ABOUT_SANDBOX},
    {"POST", "/v1/sandboxes/*/restore", restore_sandbox, FOR_TENANTS, .about = ABOUT_SANDBOX},
    {"GET", "/v1/sandboxes/*/diff", diff_sandbox, FOR_TENANTS, .about = ABOUT_CONTENTS},
    {"GET", "/v1/snapshots", list_snapshots, FOR_TENANTS, .about = ABOUT_SHARED},
    {"GET", "/v1/snapshots/*", show_snapshot, FOR_TENANTS, .about = ABOUT_SHARED},
    {"DELETE", "/v1/snapshots/*", delete_snapshot, FOR_TENANTS, .about = ABOUT_SHARED},
    {"GET", "/v1/snapshots/*/archive", export_snapshot, FOR_TENANTS, .about = ABOUT_SHARED},
    {"PUT", "/v1/snapshots/*/archive", import_snapshot, FOR_TENANTS, ABOUT_SHARED,
     .streams_body = true},
    {0},
};
