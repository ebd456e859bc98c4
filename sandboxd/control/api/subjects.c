/* What the routes about sandboxes tell a fleet, so that it can choose the host to answer. */
#include <stdio.h>

#include "api/sandboxes.h"

void subject_set_name(struct subject *subject, const char *name)
{
    snprintf(subject->name, sizeof subject->name, "%s", name ?: "");
}

void identify_deleted(const struct exchange *exchange, struct subject *subject)
{
    subject->salvage = SALVAGE_TO_DELETE;
}

void identify_started(const struct exchange *exchange, struct subject *subject)
{
    const char *older = exchange_argument(exchange, "older_copy");

    subject->salvage = older && exchange_means_yes(older) ? SALVAGE_OLDER_COPY : SALVAGE_NOTHING;
}

cJSON *subject_peek_body(const struct exchange *exchange)
{
    return json_parse(buf_span(&exchange->body), JSON_STRICT, &(struct err){0});
}

void identify_new(const struct exchange *exchange, struct subject *subject)
{
    auto_json cJSON *request = subject_peek_body(exchange);

    subject_set_name(subject, json_get_text(request, "name"));
    subject->may_repeat = json_is_true(request, "reuse");
}

static void add_names(struct strings *names, const cJSON *volumes)
{
    const cJSON *volume;

    cJSON_ArrayForEach (volume, volumes)
        if (json_get_text(volume, "name") && names->count < LAUNCHER_MAX_VOLUMES)
            strings_add(names, json_get_text(volume, "name"));
}

bool subject_find_needs(const struct exchange *exchange, const cJSON *request,
                        struct sandbox_needs *needs)
{
    const struct services *services = exchange->services;
    const struct registry_hooks *hooks = services->registry->hooks;
    const cJSON *own = json_get(request, "policy");
    const cJSON *chooser =
        json_get_text(request, "snapshot") || json_get_text(request, "image") ? request : own;
    const char *snapshot = json_get_text(chooser, "snapshot"),
               *name = json_get_text(chooser, "image");
    const char *tenant = exchange->tenant, *policy_name = cJSON_GetStringValue(own);
    struct err e = {0};

    /* Root has permitted these on this host. */
    if (cJSON_GetArraySize(json_get(own, "mounts")) ||
        cJSON_GetArraySize(json_get(json_get(own, "syscalls"), "allow")))
        return false;

    const struct policy *policy =
        snapshot && !own ? snapshots_policy(services->snapshots, tenant, snapshot, &policy_name)
                         : NULL;
    policy = policy
                 ?: settings_choose_policy(services->settings, tenant, exchange->is_root,
                                           &policy_name, &e);
    add_names(&needs->volumes, json_get(request, "volumes"));
    add_names(&needs->volumes, json_get(own, "volumes"));
    for (size_t i = 0; policy && !cJSON_IsObject(own) && i < policy->volume_count; i++)
        strings_add(&needs->volumes, policy->volumes[i].source);
    if ((!snapshot || hooks->load_snapshot(tenant, snapshot, &needs->image, &e) < 0) &&
        (!name || hooks->load_image(tenant, name, &needs->image, &e) < 0) && policy)
        registry_find_image(services->registry, tenant, policy, &needs->image, &e);
    return true;
}

bool find_new_needs(const struct exchange *exchange, struct sandbox_needs *needs)
{
    auto_json cJSON *request = subject_peek_body(exchange);

    return subject_find_needs(exchange, request, needs);
}
