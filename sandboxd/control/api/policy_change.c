/* PATCH /v1/sandboxes/ID/policy: changing the policy of a sandbox that exists. */
#include <microhttpd.h>

#include "api/sandboxes.h"

static const char *const changeable[] = {"resources", "budget", "idle", "network", "checkpoints"};

struct asked {
    const cJSON *policy, *amendment;
    char *policy_name;
    bool keeps_files;
};

static const struct field fields[] = {
    {"policy", &field_any, .offset = offsetof(struct asked, policy)},
    {"policy_name", &field_text, .offset = offsetof(struct asked, policy_name)},
    {"keep_files", &field_flag, .offset = offsetof(struct asked, keeps_files)},
    {"resources", &field_any, .offset = offsetof(struct asked, amendment)},
    {"budget", &field_any, .offset = offsetof(struct asked, amendment)},
    {"idle", &field_any, .offset = offsetof(struct asked, amendment)},
    {"checkpoints", &field_any, .offset = offsetof(struct asked, amendment)},
    {"network", &field_any, .offset = offsetof(struct asked, amendment)},
    {"network_add", &field_any, .offset = offsetof(struct asked, amendment)},
    {"network_reset", &field_any, .offset = offsetof(struct asked, amendment)},
    {"network_client", &field_any, .offset = offsetof(struct asked, amendment)},
    {0},
};

struct application {
    struct exchange *exchange;
    struct sandbox_change change;
    char *policy_name;
    cJSON *answer;
    uint64_t disk; /* the size to grow it to afterwards, or 0 */
    struct err failure;
    struct db_wait saving;
};

static void conclude(struct application *application, const struct err *failure)
{
    exchange_finish(application->exchange, MHD_HTTP_OK, application->answer, failure);
    free(application->policy_name);
    free(application);
}

static void on_grown(void *owner, struct entry *entry, const struct snapshot *backup,
                     const struct err *failure)
{
    struct application *application = owner;

    if (!failure)
        json_replace(application->answer, "sandbox", describe_sandbox(entry));
    conclude(application, failure);
}

static void on_saved(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct application *application = CONTAINER_OF(wait, struct application, saving);
    const struct exchange *exchange = application->exchange;
    const char *id = json_get_text(json_get(application->answer, "sandbox"), "id");
    struct entry *entry = registry_find(exchange->services->registry, NULL, id);
    struct err e = {0};

    failure = application->failure.code ? &application->failure : failure;
    if (failure || !application->disk)
        conclude(application, failure);
    else if (!entry)
        conclude(application, err_new(SANDBOX_ASKED_TO_STOP, "the sandbox has been deleted"));
    else if (growth_begin(exchange->services->snapshots, entry, application->disk,
                          exchange->is_root, on_grown, application, &e) < 0)
        conclude(application, &e);
}

/* Even one that failed is saved: its limits were the sandbox's for a moment. */
static void on_changed(struct sandbox_change *change, const struct err *failure)
{
    struct application *application = CONTAINER_OF(change, struct application, change);
    struct entry *entry = change->sandbox->owner;

    if (failure)
        application->failure = *failure;
    if (change->is_adopted) {
        mem_replace(&entry->policy_name, application->policy_name);
        registry_record(entry, (struct activity_event){.kind = "policy.applied",
                                                       .caller = application->exchange->caller,
                                                       .detail = entry->policy_name});
    }
    cJSON_AddItemToObject(application->answer, "sandbox", describe_sandbox(entry));
    application->saving.done = on_saved;
    registry_save(entry, &application->saving);
}

/* The keys that say what its files are made of, which no change of policy reaches. */
static void list_file_differences(const struct policy *a, const struct policy *b,
                                  struct strings *keys)
{
    if (strcmp(a->image, b->image) != 0)
        strings_add(keys, "image");
    if (strcmp(a->snapshot ?: "", b->snapshot ?: "") != 0)
        strings_add(keys, "snapshot");
    if (a->resources.disk != b->resources.disk)
        strings_add(keys, "resources.disk");
    if (!policy_has_same_volumes(a, b))
        strings_add(keys, "volumes");
}

/* Where the new policy says what the old did, the sandbox's own choice stands, as at its creation.
 */
static int check_files(const struct settings *settings, const struct entry *entry,
                       const struct policy *wanted, const struct strings *unchanged, struct err *e)
{
    const struct policy *old =
        settings_policy(settings, entry->policy_name) ?: settings_policy(settings, "default");
    auto_strings struct strings changed = {0};

    list_file_differences(old ?: entry->sandbox->policy, wanted, &changed);
    for (size_t i = 0; i < unchanged->count; i++)
        if (strings_contain(&changed, unchanged->items[i]))
            return err_set(e, EBUSY,
                           "the policy has another %s, which only a new sandbox can get, so "
                           "nothing has changed; fork or migrate this one, or apply the rest "
                           "with --keep-files (\"keep_files\": true)",
                           unchanged->items[i]);
    return 0;
}

/* With no sudo, a policy means that nothing runs as root, whoever was asked for. */
static void keep_requested(struct policy *wanted, const struct policy *old)
{
    bool is_root = old->user && user_is_root(old->user);

    policy_copy_requested(wanted, old);
    wanted->requested.user &= wanted->sudo || !is_root;
    if (wanted->requested.user) {
        mem_replace(&wanted->user, old->user);
    }
}

/* Says in the answer what does not follow at once, or refuses. */
static int plan(const struct application *application, const struct entry *entry,
                const struct asked *asked, struct policy *wanted, struct err *e)
{
    const struct policy *old = entry->sandbox->policy;
    auto_strings struct strings unchanged = {0};
    auto_strings struct strings at_next_start = {0};

    if (asked->policy)
        keep_requested(wanted, old);
    list_file_differences(old, wanted, &unchanged);
    if (sandbox_is_live(entry->sandbox))
        policy_list_start_differences(old, wanted, &at_next_start);
    if (sandbox_is_live(entry->sandbox) && !policy_has_same_services(old, wanted))
        strings_add(&at_next_start, "services");
    cJSON_AddItemToObject(application->answer, "unchanged", json_from_texts(&unchanged));
    cJSON_AddItemToObject(application->answer, "at_next_start", json_from_texts(&at_next_start));
    if (entry->claimed && !wanted->worker.command != !old->worker.command)
        return err_set(e, EBUSY,
                       "the policy would change who serves the session's tools; apply it once the "
                       "session has been released");
    return asked->keeps_files ? 0
                              : check_files(application->exchange->services->settings, entry,
                                            wanted, &unchanged, e);
}

/* `bound` is the policy that it names, or else the sandbox's, if the caller may choose that. */
static struct policy *starting_point(const struct exchange *exchange, const struct entry *entry,
                                     const struct asked *asked, const char **name,
                                     const struct policy **bound, struct err *e)
{
    const struct settings *settings = exchange->services->settings;

    if (cJSON_IsObject(asked->policy))
        return choices_own_policy(exchange, asked->policy, asked->policy_name, name, e);
    *name = asked->policy ? cJSON_GetStringValue(asked->policy) : entry->policy_name;
    if (!*name) {
        err_set(e, EINVAL, "policy: write the name of one");
        return NULL;
    }
    *bound = settings_choose_policy(settings, entry->tenant, exchange->is_root, name, e);
    if (asked->policy)
        return *bound ? policy_copy(*bound) : NULL;
    return policy_copy(entry->sandbox->policy);
}

/* A policy that root brought along has no name to go back to, and the keys become empty. */
static int reset_network(struct policy *policy, const struct policy *named, const cJSON *keys,
                         struct err *e)
{
    auto_json cJSON *original = network_to_json(named ? &named->network : &(struct network){0});
    auto_json cJSON *amendment = cJSON_CreateObject();
    const cJSON *key;

    cJSON_ArrayForEach (key, keys) {
        /* choices_amend() refuses what is no key. */
        cJSON *value = cJSON_IsString(key) ? json_get(original, key->valuestring) : NULL;

        if (value && !json_get(amendment, value->string))
            cJSON_AddItemReferenceToObject(amendment, value->string, value);
    }
    return network_amend(&policy->network, amendment, e);
}

static int amend(const struct exchange *exchange, const struct entry *entry, const cJSON *request,
                 struct policy *policy, const struct policy *bound, struct err *e)
{
    const cJSON *reset = json_get(request, "network_reset");

    if ((reset && reset_network(policy, bound, reset, e) < 0) ||
        choices_amend(policy, request, changeable, COUNT(changeable), e) < 0)
        return -1;
    if (exchange->is_root)
        return 0;
    if (choices_check(exchange, request, policy, bound ?: entry->sandbox->policy,
                      entry->sandbox->policy, e) < 0)
        return -1;
    return tenants_admit_change(exchange->services->tenants, entry, policy, e);
}

/* A size that the request itself gives is a step of its own, after the rest. */
static int plan_growth(struct application *application, const struct entry *entry,
                       struct policy *wanted, struct err *e)
{
    struct exchange *exchange = application->exchange;
    uint64_t size = entry->sandbox->policy->resources.disk;

    if (!json_get(json_get(exchange_parse_body(exchange), "resources"), "disk") ||
        wanted->resources.disk == size)
        return 0;
    application->disk = wanted->resources.disk;
    wanted->resources.disk = size;
    return growth_check(exchange->services->snapshots, entry, application->disk, exchange->is_root,
                        e);
}

void change_policy(struct exchange *exchange)
{
    struct entry *entry = find_sandbox(exchange);
    const struct policy *bound = NULL;
    const char *name = NULL;
    struct asked asked = {0};
    struct err e = {0};

    if (!entry || exchange_read_body(exchange, fields, &asked) < 0) {
        free(asked.policy_name);
        return;
    }

    struct policy *policy = starting_point(exchange, entry, &asked, &name, &bound, &e);
    struct application *application = mem_new(struct application);
    *application = (struct application){.exchange = exchange,
                                        .change.done = on_changed,
                                        .policy_name = mem_strdup(name ?: ""),
                                        .answer = cJSON_CreateObject()};
    if (!policy || amend(exchange, entry, exchange_parse_body(exchange), policy, bound, &e) < 0 ||
        plan_growth(application, entry, policy, &e) < 0 ||
        plan(application, entry, &asked, policy, &e) < 0 ||
        sandbox_apply(entry->sandbox, policy, &application->change, &e) < 0)
        conclude(application, &e);
    policy_free(policy);
    free(asked.policy_name);
}
