/* The routes under /v1/sandboxes. */
#include <microhttpd.h>

#include "exchange.h"
#include "units.h"

#define DELETION_WAIT_MS 120000
#define NEWS_WAIT_MS 30000
#define MAX_SEQUENCE_DIGITS 15

struct deletion {
    struct registry_watch watch;
    struct timer deadline;
    struct exchange *exchange;
    struct entry *entry;
};

struct log_request {
    struct activity_reader reader;
    struct exchange *exchange;
    char sandbox[ID_LENGTH + 1];
};

static cJSON *describe(const struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    cJSON *json = cJSON_CreateObject();

    json_set_text(json, "id", sandbox->id);
    json_set_text(json, "name", entry->name);
    json_set_text(json, "state", sandbox_state_name(sandbox->state));
    json_set_text(json, "reason", sandbox->reason ? sandbox->reason->text : NULL);
    json_set_text(json, "image", sandbox->image.name);
    json_set_text(json, "policy", entry->policy_name);
    json_set_text(json, "created_at", time_format(entry->created_ms).text);
    json_set_text(json, "idle_since",
                  sandbox_in_use(sandbox) ? NULL : time_format(sandbox->facts.idle_since_ms).text);
    cJSON_AddNumberToObject(json, "cpu_ms", (double)sandbox_cpu_ms(sandbox));
    cJSON_AddNumberToObject(json, "running_ms", (double)sandbox_running_ms(sandbox));
    cJSON_AddNumberToObject(json, "memory_bytes", (double)sandbox_memory_used(sandbox));
    cJSON_AddNumberToObject(json, "disk_bytes", (double)sandbox_disk_used(sandbox));
    return json;
}

static struct entry *find_subject(struct exchange *exchange)
{
    struct entry *entry = registry_find(exchange->services->registry, exchange->subject);

    if (!entry)
        exchange_fail(exchange, MHD_HTTP_NOT_FOUND, "not_found",
                      "there is no sandbox \"%s\"; `sandboxd ls` lists them", exchange->subject);
    return entry;
}

void list_sandboxes(struct exchange *exchange)
{
    cJSON *json = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(json, "sandboxes");
    const struct entry *entry;

    TAILQ_FOREACH (entry, &exchange->services->registry->entries, link)
        cJSON_AddItemToArray(list, describe(entry));
    exchange_reply(exchange, MHD_HTTP_OK, json);
}

void show_sandbox(struct exchange *exchange)
{
    const struct entry *entry = find_subject(exchange);

    if (entry)
        exchange_reply(exchange, MHD_HTTP_OK, describe(entry));
}

static void on_events(struct activity_reader *reader, cJSON *events, const struct err *failure)
{
    auto_free struct log_request *request = CONTAINER_OF(reader, struct log_request, reader);

    if (failure) {
        exchange_fail(request->exchange, MHD_HTTP_INTERNAL_SERVER_ERROR, "internal", "%s",
                      failure->text);
        return;
    }

    cJSON *json = cJSON_CreateObject();
    json_set_text(json, "sandbox", request->sandbox);
    cJSON_AddItemToObject(json, "events", events);
    exchange_reply(request->exchange, MHD_HTTP_OK, json);
}

static bool is_sequence(const char *text)
{
    size_t digits = strspn(text, "0123456789");

    return digits > 0 && digits <= MAX_SEQUENCE_DIGITS && text[digits] == '\0';
}

/* With `after`, a long poll. */
void show_sandbox_log(struct exchange *exchange)
{
    auto_free char *after = exchange_query(exchange, "after");

    if (after && !is_sequence(after)) {
        exchange_fail(exchange, MHD_HTTP_BAD_REQUEST, "bad_request",
                      "\"after\" must be 0 or the sequence of an event");
        return;
    }

    const struct entry *entry = find_subject(exchange);
    if (!entry)
        return;

    struct log_request *request = mem_new(struct log_request);
    *request = (struct log_request){.reader.done = on_events, .exchange = exchange};
    memcpy(request->sandbox, entry->sandbox->id, sizeof request->sandbox);
    activity_read(entry->registry->activity, &request->reader, request->sandbox,
                  after ? strtoull(after, NULL, 10) : 0, after ? NEWS_WAIT_MS : 0);
}

static void end_deletion(struct deletion *deletion)
{
    registry_unwatch(deletion->entry->registry, &deletion->watch);
    timer_stop(&deletion->deadline);
    free(deletion);
}

static void on_changed(struct registry_watch *watch, struct entry *entry)
{
    struct deletion *deletion = CONTAINER_OF(watch, struct deletion, watch);

    if (entry != deletion->entry || entry->sandbox->state != SANDBOX_DELETED)
        return;
    exchange_reply(deletion->exchange, MHD_HTTP_NO_CONTENT, NULL);
    end_deletion(deletion);
}

static void on_overdue(struct timer *timer)
{
    struct deletion *deletion = CONTAINER_OF(timer, struct deletion, deadline);

    exchange_fail(
        deletion->exchange, MHD_HTTP_GATEWAY_TIMEOUT, "timeout",
        "the sandbox is not gone yet; the daemon keeps at it, and its log says what is wrong");
    end_deletion(deletion);
}

/* The reply comes once its processes and files are gone. */
void delete_sandbox(struct exchange *exchange)
{
    struct entry *entry = find_subject(exchange);

    if (!entry)
        return;

    struct deletion *deletion = mem_new(struct deletion);
    *deletion =
        (struct deletion){.watch.changed = on_changed, .exchange = exchange, .entry = entry};
    registry_watch(entry->registry, &deletion->watch);
    timer_start(&deletion->deadline, DELETION_WAIT_MS, on_overdue);
    sandbox_delete(entry->sandbox, "by the host's operator");
}
