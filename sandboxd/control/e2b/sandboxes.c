/* Making, forking, pausing and resuming sandboxes, each as one or two native requests. */
#include "api/snapshots.h"
#include "base/units.h"
#include "parts.h"

#define BASE_TEMPLATE "base"
#define MAX_FORKS 100

struct arguments {
    char *template;
    const cJSON *metadata, *env, *network;
    uint32_t timeout, count;
    bool pauses, keeps_memory, resumes, allows_internet, unused;
};

#define AT(member) .offset = offsetof(struct arguments, member)
#define TIMEOUT                                                      \
    {                                                                \
        "timeout", &field_count, AT(timeout), 0, MAX_TIMEOUT_SECONDS \
    }
#define MEMORY                                  \
    {                                           \
        "memory", &field_flag, AT(keeps_memory) \
    }

static const struct arguments usual = {
    .timeout = DEFAULT_TIMEOUT_SECONDS, .count = 1, .keeps_memory = true, .allows_internet = true};

/* 0 would mean no deadline at all. */
static cJSON *request_with_timeout(uint32_t seconds)
{
    cJSON *request = cJSON_CreateObject();

    json_set_text(request, "timeout", duration_format(seconds * 1000ULL ?: 1).text);
    return request;
}

/* For a sandbox with that policy, or NULL for a new one. It may fail the exchange. */
static int read_arguments(struct exchange *exchange, const struct field *fields,
                          const struct policy *policy, struct arguments *args)
{
    struct err e = {0};

    if (exchange_read_body(exchange, fields, args) < 0)
        return -1;
    if (choices_check_timeout(exchange, policy, args->timeout * 1000ULL ?: 1, &e) == 0)
        return 0;
    exchange_fail_with(exchange, &e);
    return -1;
}

/* It runs until its timeout, however idle it is. */
static cJSON *request_to_create(struct exchange *exchange, uint32_t seconds,
                                enum deadline_action on_timeout, cJSON *labels)
{
    cJSON *request = request_with_timeout(seconds),
          *idle = cJSON_AddObjectToObject(request, "idle");

    exchange->has_deadline_for_idling = true;
    cJSON_AddNullToObject(idle, "pause_after");
    cJSON_AddNullToObject(idle, "stop_after");
    json_set_text(request, "on_timeout", deadline_action_name(on_timeout));
    cJSON_AddItemToObject(request, "labels", labels);
    return request;
}

/* Unlike a fork, it does not inherit the source's rules, which may hold someone's credentials. */
static void add_snapshot(const struct exchange *exchange, const char *name, cJSON *request)
{
    const struct services *services = exchange->services;
    const char *policy_name = NULL;

    snapshots_policy(services->snapshots, exchange->tenant, name, &policy_name);

    const struct policy *policy = settings_choose_policy(services->settings, exchange->tenant,
                                                         false, &policy_name, &(struct err){0});
    json_set_text(request, "snapshot", name);
    cJSON_AddItemToObject(request, "network",
                          network_to_json(policy ? &policy->network : &(struct network){0}));
}

static int add_template(const struct exchange *exchange, const char *name, cJSON *request,
                        struct err *e)
{
    const struct services *services = exchange->services;
    struct err as_policy = {0};

    if (strcmp(name, BASE_TEMPLATE) == 0)
        return 0;
    if (settings_choose_policy(services->settings, exchange->tenant, false, &name, &as_policy))
        json_set_text(request, "policy", name);
    else if (snapshots_find(services->snapshots, exchange->tenant, name, e))
        add_snapshot(exchange, name, request);
    else if (choices_check_image(exchange, name, e) == 0)
        json_set_text(request, "image", name);
    else if (settings_policy(services->settings, name))
        return *e = as_policy, -1;
    else if (e->code == ENOENT)
        return err_set(e, ENOENT,
                       "there is no template \"%s\"; name a policy, a snapshot or an "
                       "image, or \"" BASE_TEMPLATE "\"",
                       name);
    else
        return -1;
    return 0;
}

static int add_metadata(cJSON *labels, const cJSON *metadata, struct err *e)
{
    const cJSON *item;

    if (metadata && !cJSON_IsObject(metadata))
        return err_set(e, EINVAL, "metadata: write an object");
    cJSON_ArrayForEach (item, metadata) {
        if (text_starts_with(item->string, OWN_LABELS))
            return err_set(e, EINVAL,
                           "metadata: keys that start with \"" OWN_LABELS
                           "\" are sandboxd's own; rename \"%.70s\"",
                           item->string);
        cJSON_AddItemToObject(labels, item->string, cJSON_Duplicate(item, true));
    }
    return 0;
}

/* The name that makes a repeated request find its sandbox, for the caller to free; or NULL. */
static char *idempotent_name(const struct exchange *exchange)
{
    const char *once = exchange_header(exchange, "Idempotency-Key");

    return once ? mem_printf("e2b-%.32s", checksum_of(span_of(once)).hex) : NULL;
}

void e2b_identify_new(const struct exchange *exchange, struct subject *subject)
{
    auto_free char *name = idempotent_name(exchange);

    subject_set_name(subject, name);
    subject->may_repeat = true;
}

bool e2b_find_needs(const struct exchange *exchange, struct sandbox_needs *needs)
{
    auto_json cJSON *body = subject_peek_body(exchange);
    auto_json cJSON *request = cJSON_CreateObject();

    add_template(exchange, json_get_text(body, "templateID") ?: BASE_TEMPLATE, request,
                 &(struct err){0});
    return subject_find_needs(exchange, request, needs);
}

static int fill_in(const struct exchange *exchange, const struct arguments *args, cJSON *request,
                   struct err *e)
{
    const char *template = args->template ?: BASE_TEMPLATE;
    auto_free char *name = idempotent_name(exchange);
    cJSON *labels = json_get(request, "labels");
    bool is_public = true;

    if (add_template(exchange, template, request, e) < 0 ||
        add_metadata(labels, args->metadata, e) < 0 ||
        e2b_translate_network(args->network, args->allows_internet, request, &is_public, e) < 0)
        return -1;
    json_set_text(labels, LABEL_TEMPLATE, template);
    /* E2B never runs an image's command. */
    cJSON_AddTrueToObject(request, "no_entry");
    if (is_public)
        json_set_text(labels, LABEL_PUBLIC, "true");
    if (args->resumes)
        json_set_text(labels, LABEL_AUTO_RESUME, json_get_text(request, "timeout"));
    if (args->env)
        cJSON_AddItemToObject(request, "env", cJSON_Duplicate(args->env, true));
    if (name) {
        json_set_text(request, "name", name);
        cJSON_AddTrueToObject(request, "reuse");
    }
    return 0;
}

/* From its native description. It may have been deleted while that was being saved. */
static const struct entry *entry_of(const struct exchange *exchange, const cJSON *native)
{
    return registry_find(exchange->services->registry, NULL, json_get_text(native, "id"));
}

/* An idempotency key may have found a paused one, which has no deadline. */
static void on_ready(struct exchange *exchange, unsigned status, const cJSON *native)
{
    const struct entry *entry = entry_of(exchange, native);
    const char *timeout = json_get_text(exchange_parse_body(exchange), "timeout");
    uint64_t timeout_ms;

    if (!entry) {
        exchange_fail(exchange, MHD_HTTP_NOT_FOUND, "not_found", "the sandbox has been deleted");
        return;
    }

    const struct sandbox_facts *facts = &entry->sandbox->facts;
    if (!facts->deadline_ms && duration_parse(timeout, &timeout_ms, &(struct err){0}) == 0)
        sandbox_set_deadline(entry->sandbox, clock_wall_ms() + timeout_ms, facts->at_deadline);
    exchange_reply(exchange, status, e2b_introduce(exchange, entry));
}

void e2b_create(struct exchange *exchange)
{
    static const struct field resuming[] = {{"enabled", &field_flag, AT(resumes)}, {0}};
    static const struct field fields[] = {
        {"templateID", &field_name, AT(template)},
        TIMEOUT,
        {"metadata", &field_any, AT(metadata)},
        {"envVars", &field_any, AT(env)},
        {"autoPause", &field_flag, AT(pauses)},
        {"autoPauseMemory", &field_flag, AT(keeps_memory)},
        {"autoResume", &field_object, .members = resuming},
        {"allow_internet_access", &field_flag, AT(allows_internet)},
        {"network", &field_any, AT(network)},
        {"secure", &field_flag, AT(unused)}, /* the token is always needed */
        {.key = "volumeMounts"},
        {.key = "mcp"},
        {.key = "iam"},
        {0},
    };
    struct arguments args = usual;
    struct err e = {0};

    if (read_arguments(exchange, fields, NULL, &args) == 0) {
        cJSON *request = request_to_create(exchange, args.timeout,
                                           !args.pauses        ? DEADLINE_DELETE
                                           : args.keeps_memory ? DEADLINE_PAUSE
                                                               : DEADLINE_STOP,
                                           cJSON_CreateObject());

        if (fill_in(exchange, &args, request, &e) == 0) {
            exchange_delegate(exchange, create_sandbox, request, on_ready);
        } else {
            cJSON_Delete(request);
            exchange_fail_with(exchange, &e);
        }
    }
    free(args.template);
}

static void on_forked(struct exchange *exchange, unsigned status, const cJSON *native)
{
    const cJSON *forks = json_get(native, "sandboxes"), *fork;
    cJSON *list = cJSON_CreateArray();

    cJSON_ArrayForEach (fork, forks) {
        const struct entry *entry = entry_of(exchange, fork);
        cJSON *result = json_add_object(list);

        if (entry)
            cJSON_AddItemToObject(result, "sandbox", e2b_introduce(exchange, entry));
    }
    exchange_reply(exchange, status, list);
}

void e2b_fork(struct exchange *exchange)
{
    static const struct field fields[] = {
        TIMEOUT, {"count", &field_count, AT(count), 1, MAX_FORKS}, {0}};
    const struct entry *source = find_sandbox(exchange);
    struct arguments args = usual;

    if (!source || read_arguments(exchange, fields, NULL, &args) < 0)
        return;

    cJSON *labels = cJSON_Duplicate(source->labels, true);
    cJSON *request =
        request_to_create(exchange, args.timeout, source->sandbox->facts.at_deadline, labels);
    if (!e2b_made(source))
        json_set_text(labels, LABEL_TEMPLATE, source->policy_name);
    json_set_count(request, "count", args.count);
    exchange_delegate(exchange, fork_sandbox, request, on_forked);
}

void e2b_confirm(struct exchange *exchange, unsigned status, const cJSON *native)
{
    exchange_reply(exchange, MHD_HTTP_NO_CONTENT, NULL);
}

void e2b_set_timeout(struct exchange *exchange)
{
    static const struct field fields[] = {TIMEOUT, {0}};
    const struct entry *entry = find_sandbox(exchange);
    struct arguments args = usual;

    if (!entry || exchange_read_body(exchange, fields, &args) < 0)
        return;
    if (e2b_is_running(entry))
        exchange_delegate(exchange, change_sandbox, request_with_timeout(args.timeout),
                          e2b_confirm);
    else
        exchange_fail(exchange, MHD_HTTP_CONFLICT, "conflict",
                      "the sandbox is paused; give the timeout to Sandbox.connect");
}

/* A paused sandbox outlives its timeout. */
void e2b_pause(struct exchange *exchange)
{
    static const struct field fields[] = {MEMORY, {0}};
    const struct entry *entry = find_sandbox(exchange);
    struct arguments args = usual;

    if (!entry || exchange_read_body(exchange, fields, &args) < 0)
        return;
    if (!e2b_is_running(entry)) {
        exchange_fail(exchange, MHD_HTTP_CONFLICT, "conflict", "the sandbox is already paused");
        return;
    }
    if (e2b_made(entry))
        sandbox_set_deadline(entry->sandbox, 0, entry->sandbox->facts.at_deadline);
    exchange_delegate(exchange, args.keeps_memory ? pause_sandbox : stop_sandbox, NULL,
                      e2b_confirm);
}

/* Connecting to a sandbox that has no deadline must not give it one. */
static void extend_life(const struct entry *entry, uint32_t seconds)
{
    const struct sandbox_facts *facts = &entry->sandbox->facts;
    uint64_t wanted_ms = clock_wall_ms() + seconds * 1000ULL;

    if (facts->deadline_ms ? facts->deadline_ms < wanted_ms : e2b_made(entry))
        sandbox_set_deadline(entry->sandbox, wanted_ms, facts->at_deadline);
}

static const struct field connect_fields[] = {TIMEOUT, MEMORY, {0}};

/* Only now: a sandbox that failed to resume must not get a deadline that deletes it. */
static void on_resumed(struct exchange *exchange, unsigned status, const cJSON *native)
{
    const struct entry *entry = find_sandbox(exchange);
    struct arguments args = usual;

    if (entry && exchange_read_body(exchange, connect_fields, &args) == 0) {
        extend_life(entry, args.timeout);
        exchange_reply(exchange, status, e2b_introduce(exchange, entry));
    }
}

static void resume(struct exchange *exchange, unsigned status, const cJSON *native)
{
    exchange_delegate(exchange, start_sandbox, NULL, on_resumed);
}

void e2b_connect(struct exchange *exchange)
{
    const struct entry *entry = find_sandbox(exchange);
    struct arguments args = usual;

    if (!entry || read_arguments(exchange, connect_fields, entry->sandbox->policy, &args) < 0)
        return;
    if (!args.keeps_memory && !e2b_is_running(entry))
        exchange_delegate(exchange, stop_sandbox, NULL, resume);
    else
        resume(exchange, MHD_HTTP_OK, NULL);
}
