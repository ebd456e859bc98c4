/* Finding, listing, describing and relabelling sandboxes. */
#include "api/sandboxes.h"

#include <inttypes.h>
#include <microhttpd.h>

#include "api/listing.h"
#include "base/units.h"
#include "sandbox/services.h"

#define DEFAULT_PAGE 100
#define MAX_PAGE 1000
#define UNCHANGED UINT64_MAX

struct list_query {
    struct strings labels;
    char *state, *image, *name;
    uint64_t cursor;
    uint32_t limit;
    bool all_tenants;
};

struct change {
    cJSON *labels;
    uint64_t timeout_ms;
    enum deadline_action on_timeout;
};

static void set_time(cJSON *json, const char *key, uint64_t wall_ms)
{
    json_set_text(json, key, wall_ms ? time_format(wall_ms).text : NULL);
}

static void add_statistics(cJSON *json, const struct sandbox *sandbox)
{
    cJSON *limits = cJSON_AddObjectToObject(json, "limits");

    cJSON_AddNumberToObject(limits, "cpu", sandbox->policy->resources.millicores / 1000.0);
    json_set_count(limits, "memory_bytes", sandbox->policy->resources.memory);
    json_set_count(limits, "pids", sandbox->policy->resources.pids);
    json_set_count(limits, "disk_bytes", sandbox->policy->resources.disk);
    json_set_count(json, "cpu_ms", sandbox_cpu_ms(sandbox));
    json_set_count(json, "running_ms", sandbox_running_ms(sandbox));
    json_set_count(json, "memory_bytes", sandbox_memory_used(sandbox));
    json_set_count(json, "pids", sandbox_pids_used(sandbox));
    json_set_count(json, "disk_bytes", sandbox_disk_used(sandbox));
}

static cJSON *describe_services(const struct sandbox *sandbox)
{
    cJSON *list = cJSON_CreateArray();

    for (size_t i = 0; i < sandbox_service_count(sandbox); i++) {
        struct service_status service = sandbox_service(sandbox, i);
        auto_free char *id = service_command_id(service.name);
        cJSON *json = cJSON_CreateObject();

        json_set_text(json, "name", service.name);
        json_set_text(json, "command", id);
        json_set_text(json, "state", service_state_name(service.state));
        json_set_text(json, "health", service_health_name(service.health));
        json_set_count(json, "restarts", service.restarts);
        cJSON_AddItemToObject(json, "exit_code",
                              service.exit_status < 0 ? cJSON_CreateNull()
                                                      : cJSON_CreateNumber(service.exit_status));
        json_set_text(json, "message", service.trouble);
        cJSON_AddItemToArray(list, json);
    }
    return list;
}

cJSON *describe_sandbox(const struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    const struct sandbox_facts *facts = &sandbox->facts;
    cJSON *json = cJSON_CreateObject();

    json_set_text(json, "id", sandbox->id);
    json_set_text(json, "name", entry->name);
    json_set_text(json, "tenant", entry->tenant);
    json_set_text(json, "session", sandbox->session);
    json_set_text(json, "state", sandbox_shown_state(sandbox));
    json_set_text(json, "reason", sandbox->reason ? sandbox->reason->text : NULL);
    json_set_text(json, "image", sandbox->image.name);
    json_set_text(json, "snapshot", sandbox->policy->snapshot);
    json_set_text(json, "parent", *facts->parent ? facts->parent : NULL);
    json_set_text(json, "policy", entry->policy_name);
    cJSON_AddItemToObject(json, "labels", cJSON_Duplicate(entry->labels, true));
    set_time(json, "created_at", entry->created_us / 1000);
    set_time(json, "idle_since",
             sandbox_in_use(sandbox) || sandbox_is_computing(sandbox) ? 0 : facts->idle_since_ms);
    set_time(json, "deadline", facts->deadline_ms);
    json_set_text(json, "on_timeout", deadline_action_name(facts->at_deadline));
    cJSON_AddItemToObject(json, "services", describe_services(sandbox));
    add_statistics(json, sandbox);
    entry->registry->hooks->describe(entry, json);
    return json;
}

struct entry *find_sandbox(struct exchange *exchange)
{
    const struct registry *registry = exchange->services->registry;
    struct entry *entry = registry_find(registry, exchange->tenant, exchange->subject);

    /* An id or a session's id is the same on the whole host, so root need not know whose it is. */
    if (!entry && !exchange->names_tenant)
        entry = registry_find(registry, NULL, exchange->subject);
    if (!entry)
        exchange_fail(exchange, MHD_HTTP_NOT_FOUND, "not_found",
                      "there is no sandbox \"%.200s\"; `sandboxd ls` lists them",
                      exchange->subject);
    return entry;
}

bool is_visible(const struct exchange *exchange, const char *tenant, bool all)
{
    return (all && exchange->is_root) || strcmp(tenant, exchange->tenant) == 0;
}

static bool is_listed(const char *list, const char *word)
{
    auto_free char *padded = mem_printf(",%s,", list);
    auto_free char *wanted = mem_printf(",%s,", word);

    return strstr(padded, wanted) != NULL;
}

static int read_states(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    static const char known[] = "starting,running,paused,stopping,stopped,deleting";

    if (field_text.read(r, field, value, slot) < 0)
        return -1;

    auto_free char *copy = mem_strdup(value->valuestring);
    for (char *rest = copy, *word; (word = strsep(&rest, ","));)
        if (!is_listed(known, word))
            return err_set(r->e, EINVAL, "\"%.40s\" is no state; choose from %s", word, known);
    return 0;
}

static bool is_wanted(const struct list_query *query, const struct entry *entry)
{
    return (!query->state || is_listed(query->state, sandbox_shown_state(entry->sandbox))) &&
           (!query->image || image_is_called(&entry->sandbox->image, query->image)) &&
           (!query->name || (entry->name && strcmp(query->name, entry->name) == 0)) &&
           labels_match(entry->labels, &query->labels);
}

/* Pages follow the order of creation, which stays whatever is deleted in between. */
static cJSON *list_page(const struct exchange *exchange, const struct list_query *query)
{
    cJSON *json = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(json, "sandboxes");
    auto_listing struct listing *listing =
        listing_open(exchange->services,
                     query->all_tenants && exchange->is_root ? NULL : exchange->tenant, false);
    const struct entry *entry;
    uint64_t last = 0;
    uint32_t count = 0;

    listing_seek(listing, query->cursor + 1);
    while ((entry = listing_next(listing))) {
        if (!is_wanted(query, entry))
            continue;
        if (count++ == query->limit)
            break;
        cJSON_AddItemToArray(list, describe_sandbox(entry));
        last = entry->created_us;
    }

    auto_free char *next = entry ? mem_printf("%" PRIu64, last) : NULL;
    json_set_text(json, "next_cursor", next);
    return json;
}

static void list_sandboxes(struct exchange *exchange)
{
    static const struct field_type states = {.read = read_states};
    static const struct field fields[] = {
        {"label", &field_label_filter, .offset = offsetof(struct list_query, labels)},
        {"state", &states, .offset = offsetof(struct list_query, state)},
        {"image", &field_text, .offset = offsetof(struct list_query, image)},
        {"name", &field_text, .offset = offsetof(struct list_query, name)},
        {"cursor", &field_page_cursor, .offset = offsetof(struct list_query, cursor)},
        {"limit", &field_count, .offset = offsetof(struct list_query, limit), 1, MAX_PAGE},
        {"all_tenants", &field_flag, .offset = offsetof(struct list_query, all_tenants)},
        {0},
    };
    struct list_query query = {.limit = DEFAULT_PAGE};

    if (exchange_read_query(exchange, fields, &query) == 0)
        exchange_reply(exchange, MHD_HTTP_OK, list_page(exchange, &query));
    strings_free(&query.labels);
    free(query.state);
    free(query.image);
    free(query.name);
}

static void show_sandbox(struct exchange *exchange)
{
    const struct entry *entry = find_sandbox(exchange);

    if (!entry)
        return;

    cJSON *json = describe_sandbox(entry), *policy = policy_to_json(entry->sandbox->policy);
    network_json_hide_values(json_get(policy, "network"));
    for (size_t i = 0; i < entry->sandbox->policy->requested.env.count; i++) {
        const char *variable = entry->sandbox->policy->requested.env.items[i];
        auto_free char *name = mem_copy(variable, strcspn(variable, "="));

        json_replace(json_get(policy, "env"), name,
                     cJSON_CreateString(variable + strlen(name) + 1));
    }
    cJSON_AddItemToObject(json, "resolved_policy", policy);
    json_set_text(json, "user", sandbox_default_user(entry->sandbox));
    cJSON_AddItemToObject(json, "entry", json_from_texts(&entry->command));
    exchange_reply(exchange, MHD_HTTP_OK, json);
}

static void list_services(struct exchange *exchange)
{
    const struct entry *entry = find_sandbox(exchange);

    if (entry)
        exchange_reply(exchange, MHD_HTTP_OK,
                       json_wrap("services", describe_services(entry->sandbox)));
}

static void show_statistics(struct exchange *exchange)
{
    const struct entry *entry = find_sandbox(exchange);

    if (!entry)
        return;

    cJSON *json = cJSON_CreateObject();
    set_time(json, "time", clock_wall_ms());
    add_statistics(json, entry->sandbox);
    exchange_reply(exchange, MHD_HTTP_OK, json);
}

void change_sandbox(struct exchange *exchange)
{
    static const struct field fields[] = {
        {"labels", &field_labels, .offset = offsetof(struct change, labels)},
        {"timeout", &field_duration, .offset = offsetof(struct change, timeout_ms), 1,
         MAX_DURATION_MS},
        {"on_timeout", &field_deadline_action, .offset = offsetof(struct change, on_timeout)},
        {0},
    };
    struct entry *entry = find_sandbox(exchange);

    if (!entry)
        return;

    const struct sandbox_facts *facts = &entry->sandbox->facts;
    struct change change = {cJSON_Duplicate(entry->labels, true), UNCHANGED, facts->at_deadline};
    struct err e = {0};
    if (exchange_read_body(exchange, fields, &change) < 0 ||
        (change.timeout_ms != UNCHANGED &&
         choices_check_timeout(exchange, entry->sandbox->policy, change.timeout_ms, &e) < 0)) {
        if (e.code)
            exchange_fail_with(exchange, &e);
        cJSON_Delete(change.labels);
        return;
    }
    cJSON_Delete(entry->labels);
    entry->labels = change.labels;
    if (change.timeout_ms != UNCHANGED)
        sandbox_set_kept(entry->sandbox, true);
    sandbox_set_deadline(entry->sandbox,
                         change.timeout_ms == UNCHANGED ? facts->deadline_ms
                         : change.timeout_ms            ? clock_wall_ms() + change.timeout_ms
                                                        : 0,
                         change.on_timeout);
    reply_when_saved(exchange, entry);
}

const struct route sandbox_routes[] = {
    {"POST", "/v1/sandboxes", create_sandbox, FOR_TENANTS, ABOUT_NEW_SANDBOX,
     .identify = identify_new, .find_needs = find_new_needs},
    {"GET", "/v1/sandboxes", list_sandboxes, FOR_TENANTS, .about = ABOUT_SHARED},
    {"GET", "/v1/sandboxes/*", show_sandbox, FOR_TENANTS, ABOUT_SANDBOX, .when_cut_off = true},
    {"PATCH", "/v1/sandboxes/*", change_sandbox, FOR_TENANTS, ABOUT_SANDBOX, .when_cut_off = true},
    {"DELETE", "/v1/sandboxes/*", delete_sandbox, FOR_TENANTS, ABOUT_SANDBOX, .when_cut_off = true,
     .identify = identify_deleted},
    {"PATCH", "/v1/sandboxes/*/policy", change_policy, FOR_TENANTS, .about = ABOUT_SANDBOX},
    {"POST", "/v1/sandboxes/*/start", start_sandbox, FOR_TENANTS, ABOUT_SANDBOX,
     .identify = identify_started},
    {"POST", "/v1/sandboxes/*/pause", pause_sandbox, FOR_TENANTS, .about = ABOUT_SANDBOX},
    {"POST", "/v1/sandboxes/*/stop", stop_sandbox, FOR_TENANTS, ABOUT_SANDBOX,
     .when_cut_off = true},
    {"GET", "/v1/sandboxes/*/services", list_services, FOR_TENANTS, .about = ABOUT_SANDBOX},
    {"GET", "/v1/sandboxes/*/stats", show_statistics, FOR_TENANTS, .about = ABOUT_SANDBOX},
    {0},
};
