/* The settings as they travel to the control plane: all resolved, and checked by the sender. */
#include "settings.h"

cJSON *settings_to_json(const struct settings *settings)
{
    cJSON *json = cJSON_CreateObject();
    cJSON *environments = cJSON_AddArrayToObject(json, "environments");
    cJSON *policies = cJSON_AddArrayToObject(json, "policies");

    cJSON_AddNumberToObject(json, "max_sandboxes", settings->max_sandboxes);
    cJSON_AddNumberToObject(json, "max_idle_ms", (double)settings->max_idle_ms);
    json_set_text(json, "base_url", settings->base_url);
    json_set_text(json, "worker_id", settings->worker_id);
    for (size_t i = 0; i < settings->environment_count; i++) {
        cJSON *item = cJSON_CreateObject();

        json_set_text(item, "id", settings->environments[i].id);
        json_set_text(item, "key", settings->environments[i].key);
        json_set_text(item, "policy", settings->environments[i].policy);
        cJSON_AddItemToArray(environments, item);
    }
    for (size_t i = 0; i < settings->policy_count; i++) {
        cJSON *item = cJSON_CreateObject();

        json_set_text(item, "name", settings->policies[i].name);
        cJSON_AddItemToObject(item, "policy", policy_to_json(settings->policies[i].policy));
        cJSON_AddItemToArray(policies, item);
    }
    return json;
}

static int missing(const char *key, struct err *e)
{
    return err_set(e, EINVAL, "\"%s\" is missing or wrong", key);
}

static int copy_text(const cJSON *object, const char *key, char **copy, struct err *e)
{
    const char *text = json_get_text(object, key);

    if (!text)
        return missing(key, e);
    *copy = mem_strdup(text);
    return 0;
}

static int read_policies(struct settings *settings, const cJSON *list, struct err *e)
{
    if (!cJSON_IsArray(list))
        return missing("policies", e);
    settings->policies = mem_zeroed((size_t)cJSON_GetArraySize(list) * sizeof *settings->policies);
    for (const cJSON *item = list->child; item; item = item->next) {
        struct named_policy *named = &settings->policies[settings->policy_count++];

        if (copy_text(item, "name", &named->name, e) < 0)
            return -1;
        named->policy = policy_from_json(json_get(item, "policy"), e);
        if (!named->policy)
            return err_wrap(e, "policy %s", named->name);
    }
    return 0;
}

static int read_environments(struct settings *settings, const cJSON *list, struct err *e)
{
    if (!cJSON_IsArray(list))
        return missing("environments", e);
    settings->environments =
        mem_zeroed((size_t)cJSON_GetArraySize(list) * sizeof *settings->environments);
    for (const cJSON *item = list->child; item; item = item->next) {
        struct environment *environment = &settings->environments[settings->environment_count++];

        if (copy_text(item, "id", &environment->id, e) < 0 ||
            copy_text(item, "key", &environment->key, e) < 0 ||
            copy_text(item, "policy", &environment->policy, e) < 0)
            return -1;
        if (!settings_policy(settings, environment->policy))
            return missing("policy", e);
    }
    return 0;
}

static int read_settings(struct settings *settings, const cJSON *json, struct err *e)
{
    uint64_t max_sandboxes = json_get_count(json, "max_sandboxes", UINT64_MAX);

    if (max_sandboxes > UINT32_MAX)
        return missing("max_sandboxes", e);
    settings->max_sandboxes = (uint32_t)max_sandboxes;
    settings->max_idle_ms = json_get_count(json, "max_idle_ms", UINT64_MAX);
    if (settings->max_idle_ms == UINT64_MAX)
        return missing("max_idle_ms", e);
    if (copy_text(json, "base_url", &settings->base_url, e) < 0 ||
        copy_text(json, "worker_id", &settings->worker_id, e) < 0 ||
        read_policies(settings, json_get(json, "policies"), e) < 0)
        return -1;
    return read_environments(settings, json_get(json, "environments"), e);
}

struct settings *settings_from_json(const cJSON *json, struct err *e)
{
    struct settings *settings = mem_new(struct settings);

    if (read_settings(settings, json, e) == 0)
        return settings;
    err_wrap(e, "settings");
    settings_free(settings);
    return NULL;
}
