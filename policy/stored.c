/* A sandbox's or a snapshot's policy in the database: the resolved form, and what was requested. */
#include "format.h"
#include "protocol/layer_tool.h"

#define REQUESTED "requested"

static int read_names(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    json_add_texts_to(slot, value);
    return 0;
}

static cJSON *write_names(const struct field *field, const void *slot)
{
    return json_from_texts(slot);
}

static const struct field_type names = {read_names, write_names};

static const struct field requested_fields[] = {
    {"services", &names, .offset = offsetof(struct policy, requested.services)},
    {"env", &field_env, .offset = offsetof(struct policy, requested.env)},
    {"user", &field_flag, .offset = offsetof(struct policy, requested.user)},
    {0},
};

cJSON *policy_to_stored(const struct policy *policy)
{
    cJSON *stored = policy_to_json(policy);

    cJSON_AddItemToObject(stored, REQUESTED, fields_write(requested_fields, policy));
    return stored;
}

/*
 * Database format 2 did not say who chose what, so this takes the reading that loses nothing.
 * Variables count as requested, which keeps them as plain text. Idle times that equal that
 * release's defaults count as not written, and give way to today's.
 */
static cJSON *migrate_from_format_2(cJSON *resolved)
{
    cJSON *requested = cJSON_CreateObject(), *idle = json_get(resolved, "idle");

    json_replace(requested, "env", cJSON_DetachItemFromObjectCaseSensitive(resolved, "env"));
    cJSON_AddBoolToObject(requested, "user", !json_text_is(resolved, "user", SANDBOX_USER));
    if (json_text_is(idle, "stop_after", "5m"))
        json_replace(idle, "stop_after", NULL);
    if (json_text_is(idle, "delete_after", "30d"))
        json_replace(idle, "delete_after", NULL);
    return requested;
}

struct policy *policy_from_stored(const cJSON *stored, struct err *e)
{
    auto_json cJSON *resolved = cJSON_Duplicate(stored, true);
    auto_json cJSON *requested = cJSON_DetachItemFromObjectCaseSensitive(resolved, REQUESTED)
                                     ?: migrate_from_format_2(resolved);
    struct policy *policy = policy_from_json(resolved, e);

    if (!policy || fields_read(&(struct reader){.e = e}, requested_fields, requested, policy) == 0)
        return policy;
    policy_free(policy);
    return NULL;
}

struct policy *policy_copy(const struct policy *policy)
{
    auto_json cJSON *resolved = policy_to_json(policy);
    struct policy *copy = policy_from_json(resolved, &(struct err){0});

    if (!copy)
        abort();
    policy_copy_requested(copy, policy);
    return copy;
}

void policy_copy_requested(struct policy *to, const struct policy *from)
{
    strings_set_variables(&to->requested.env, &from->requested.env);
    services_copy_requested(to, from);
    to->requested.user = from->requested.user;
}
