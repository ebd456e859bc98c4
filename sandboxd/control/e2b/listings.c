/* Sandboxes and snapshots as E2B describes them. */
#include <inttypes.h>
#include <sys/param.h>

#include "api/commands/command_routes.h"
#include "api/listing.h"
#include "api/snapshots.h"
#include "base/units.h"
#include "parts.h"

/* The SDK goes by this: it has raw uploads and CloseStdin, and no metadata on files. */
#define ENVD_VERSION "0.5.7"
#define NEVER "9999-12-31T23:59:59Z"
#define MAX_PAGE 100

struct list_query {
    struct strings labels;
    char *state, *template, *order, *sandbox, *name;
    uint64_t after_ms, cursor, start, end;
    uint32_t limit;
};

#define AT(member) .offset = offsetof(struct list_query, member)
#define PAGE_FIELDS                                  \
    {"limit", &field_count, AT(limit), 1, MAX_PAGE}, \
    {                                                \
        "nextToken", &field_offset, AT(cursor)       \
    }

static void query_free(struct list_query *query)
{
    strings_free(&query->labels);
    free(query->state);
    free(query->template);
    free(query->order);
    free(query->sandbox);
    free(query->name);
}

#define auto_query __attribute__((cleanup(query_free))) struct list_query

cJSON *e2b_identify(const struct exchange *exchange, const struct entry *entry)
{
    auto_free char *id = e2b_id(exchange, entry);
    cJSON *json = cJSON_CreateObject();

    json_set_text(json, "sandboxID", id);
    json_set_text(json, "templateID",
                  json_get_text(entry->labels, LABEL_TEMPLATE) ?: entry->policy_name);
    json_set_text(json, "clientID", "sandboxd");
    json_set_text(json, "envdVersion", ENVD_VERSION);
    return json;
}

static const char *state_of(const struct entry *entry)
{
    return e2b_is_running(entry) ? "running" : "paused";
}

static uint32_t cores_of(const struct sandbox *sandbox)
{
    return (sandbox->policy->resources.millicores + 999) / 1000;
}

static cJSON *describe(const struct exchange *exchange, const struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    cJSON *json = e2b_identify(exchange, entry),
          *metadata = cJSON_AddObjectToObject(json, "metadata");
    const cJSON *label;

    cJSON_ArrayForEach (label, entry->labels)
        if (!text_starts_with(label->string, OWN_LABELS))
            json_set_text(metadata, label->string, label->valuestring);
    json_set_text(json, "state", state_of(entry));
    json_set_text(json, "startedAt", time_format(entry->created_us / 1000).text);
    json_set_text(json, "endAt",
                  sandbox->facts.deadline_ms ? time_format(sandbox->facts.deadline_ms).text
                                             : NEVER);
    json_set_count(json, "cpuCount", cores_of(sandbox));
    json_set_count(json, "memoryMB", sandbox->policy->resources.memory / MiB);
    json_set_count(json, "diskSizeMB", sandbox->policy->resources.disk / MiB);
    return json;
}

void e2b_show(struct exchange *exchange)
{
    const struct entry *entry = find_sandbox(exchange);

    if (!entry)
        return;

    auto_free char *domain = e2b_domain(exchange, entry);
    cJSON *json = describe(exchange, entry),
          *lifecycle = cJSON_AddObjectToObject(json, "lifecycle");
    json_set_text(lifecycle, "onTimeout",
                  entry->sandbox->facts.at_deadline == DEADLINE_DELETE ? "kill" : "pause");
    cJSON_AddBoolToObject(lifecycle, "autoResume",
                          !e2b_made(entry) || json_get(entry->labels, LABEL_AUTO_RESUME));
    cJSON_AddBoolToObject(json, "allowInternetAccess",
                          entry->sandbox->policy->network.mode == NETWORK_PUBLIC);
    cJSON_AddItemToObject(json, "network", e2b_describe_network(entry));
    json_set_text(json, "domain", domain);
    exchange_reply(exchange, MHD_HTTP_OK, json);
}

/* A query within the query, whose keys and values are escaped twice more. */
static int read_metadata(struct reader *r, const struct field *field, const cJSON *value,
                         void *slot)
{
    struct strings *labels = slot;
    auto_free char *copy = mem_strdup(value->valuestring);

    for (char *rest = copy, *pair; (pair = strsep(&rest, "&"));) {
        if (labels->count == MAX_LABELS)
            return err_set(r->e, E2BIG, "give at most %d keys", MAX_LABELS);
        MHD_http_unescape(pair);
        MHD_http_unescape(pair);
        if (*pair)
            strings_add(labels, pair);
    }
    return 0;
}

/*
 * Only those that were made here, so that a script which kills all that it lists
 * spares the rest.
 */
static bool is_wanted(const struct list_query *query, const struct entry *entry)
{
    return e2b_made(entry) && !sandbox_is_deleting(entry->sandbox) &&
           entry->created_us / 1000 >= query->after_ms &&
           (!query->state || strstr(query->state, state_of(entry))) &&
           (!query->template || json_text_is(entry->labels, LABEL_TEMPLATE, query->template)) &&
           labels_match(entry->labels, &query->labels);
}

/* Takes the list over. `next` is the time of creation that the next page starts at, or 0. */
static void reply_with_page(struct exchange *exchange, cJSON *list, uint64_t next)
{
    auto_free char *token = mem_printf("%" PRIu64, next);

    if (next)
        exchange_add_header(exchange, "X-Next-Token", token);
    exchange_reply(exchange, MHD_HTTP_OK, list);
}

void e2b_list(struct exchange *exchange)
{
    static const struct field_type metadata = {.read = read_metadata};
    static const struct field fields[] = {
        {"metadata", &metadata, AT(labels)},
        {"state", &field_text, AT(state)},
        {"template", &field_text, AT(template)},
        {"startedAfter", &field_moment, AT(after_ms)},
        {"order", &field_text, AT(order)},
        PAGE_FIELDS,
        {0},
    };
    auto_query query = {.limit = MAX_PAGE};

    if (exchange_read_query(exchange, fields, &query) < 0)
        return;

    bool ascends = query.order && strcmp(query.order, "asc") == 0;
    auto_listing struct listing *listing =
        listing_open(exchange->services, exchange->tenant, !ascends);
    cJSON *list = cJSON_CreateArray();
    const struct entry *entry;
    if (query.cursor)
        listing_seek(listing, query.cursor);
    while ((entry = listing_next(listing))) {
        if (!is_wanted(&query, entry))
            continue;
        if (query.limit-- == 0)
            break;
        cJSON_AddItemToArray(list, describe(exchange, entry));
    }
    reply_with_page(exchange, list, entry ? entry->created_us : 0);
}

/* No history is kept, so there is one sample at most: the present. */
void e2b_measure(struct exchange *exchange)
{
    static const struct field fields[] = {
        {"start", &field_offset, AT(start)}, {"end", &field_offset, AT(end)}, {0}};
    const struct entry *entry = find_sandbox(exchange);
    uint64_t now = clock_wall_ms();
    struct list_query period = {.end = UINT64_MAX};

    if (!entry || exchange_read_query(exchange, fields, &period) < 0)
        return;

    const struct sandbox *sandbox = entry->sandbox;
    cJSON *list = cJSON_CreateArray();
    if (period.start <= now / 1000 + 1 && period.end >= now / 1000 - 1) {
        cJSON *sample = json_add_object(list);

        json_set_text(sample, "timestamp", time_format(now).text);
        json_set_count(sample, "timestampUnix", now / 1000);
        json_set_count(sample, "cpuCount", cores_of(sandbox));
        json_set_count(sample, "cpuUsedPct",
                       MIN(100, 100 * sandbox_cpu_ms(sandbox) /
                                    (sandbox_running_ms(sandbox) * cores_of(sandbox) + 1)));
        json_set_count(sample, "memUsed", sandbox_memory_used(sandbox));
        json_set_count(sample, "memTotal", sandbox->policy->resources.memory);
        json_set_count(sample, "diskUsed", sandbox_disk_used(sandbox));
        json_set_count(sample, "diskTotal", sandbox->policy->resources.disk);
    }
    exchange_reply(exchange, MHD_HTTP_OK, list);
}

static cJSON *describe_snapshot(const char *id, const char *name)
{
    cJSON *json = cJSON_CreateObject();

    json_set_text(json, "snapshotID", id);
    cJSON_AddItemToObject(json, "names",
                          name ? cJSON_CreateStringArray(&name, 1) : cJSON_CreateArray());
    return json;
}

static void on_taken(struct exchange *exchange, unsigned status, const cJSON *native)
{
    exchange_reply(exchange, status,
                   describe_snapshot(json_get_text(native, "id"), json_get_text(native, "name")));
}

void e2b_take_snapshot(struct exchange *exchange)
{
    const cJSON *body = exchange_parse_body(exchange);

    if (body && json_is_true(body, "memory")) {
        exchange_fail(exchange, MHD_HTTP_BAD_REQUEST, "bad_request",
                      "memory: sandboxd's snapshots hold files alone; use the mode \"filesystem\"");
    } else if (body) {
        cJSON *request = cJSON_Duplicate(body, true);

        cJSON_DeleteItemFromObjectCaseSensitive(request, "memory");
        exchange_delegate(exchange, take_snapshot, request, on_taken);
    }
}

static bool is_same(const char *wanted, const char *text)
{
    return !wanted || (text && strcmp(wanted, text) == 0);
}

void e2b_list_snapshots(struct exchange *exchange)
{
    static const struct field fields[] = {
        {"sandboxID", &field_text, AT(sandbox)}, {"name", &field_text, AT(name)}, PAGE_FIELDS, {0}};
    const struct snapshot *snapshot = NULL;
    auto_query query = {.limit = MAX_PAGE};

    if (exchange_read_query(exchange, fields, &query) < 0)
        return;

    cJSON *list = cJSON_CreateArray();
    if (query.sandbox)
        route_drop_secret(query.sandbox);
    while ((snapshot = snapshots_next(exchange->services->snapshots, snapshot))) {
        if (snapshot->created_us < query.cursor || snapshot->kind != SNAPSHOT_MANUAL ||
            !is_visible(exchange, snapshot->tenant, false) ||
            !is_same(query.sandbox, snapshot->sandbox) || !is_same(query.name, snapshot->name))
            continue;
        if (query.limit-- == 0)
            break;
        cJSON_AddItemToArray(list, describe_snapshot(snapshot->id, snapshot->name));
    }
    reply_with_page(exchange, list, snapshot ? snapshot->created_us : 0);
}
