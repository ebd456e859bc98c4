/* Which changes a caller may make to a policy, for a new sandbox or for one that exists. */
#include "api/sandboxes.h"

/* Process ids are shared by the whole host, and no tenant's ceiling covers them. */
#define MAX_CHOSEN_PIDS 16384

struct policy *choices_own_policy(const struct exchange *exchange, const cJSON *resolved,
                                  const char *label, const char **name, struct err *e)
{
    if (!exchange->is_root) {
        err_set(e, EPERM, "only root may bring a policy of its own; name one of the tenant's");
        return NULL;
    }

    struct policy *policy =
        network_check_request(resolved, e) < 0 ? NULL : policy_from_json(resolved, e);
    *name = label ? label : "custom";
    if (!policy) {
        err_wrap(e, "policy");
        err_recode(e, EINVAL);
    }
    return policy;
}

static int amend(struct policy *policy, const cJSON *request, const cJSON *amendment, struct err *e)
{
    const cJSON *additions = json_get(request, "network_add");
    const cJSON *by_client = json_get(request, "network_client");

    if (network_check_request(request, e) < 0 ||
        (amendment->child && policy_amend(policy, amendment, e) < 0) ||
        (additions && network_extend(&policy->network, additions, e) < 0))
        return -1;
    network_take_from_clients(&policy->network, request);
    return by_client ? network_change_as_client(&policy->network, by_client, e) : 0;
}

/* A request's are added to the policy's, in place of any with the same target. [] is for none. */
static void add_earlier_volumes(const struct policy *policy, cJSON *amendment)
{
    const cJSON *asked = json_get(amendment, "volumes"), *earlier, *other;

    if (!policy->volume_count || !cJSON_IsArray(asked) || !asked->child)
        return;

    auto_json cJSON *resolved = policy_to_json(policy);
    cJSON *all = cJSON_Duplicate(asked, true);
    cJSON_ArrayForEach (earlier, json_get(resolved, "volumes")) {
        cJSON_ArrayForEach (other, asked)
            if (json_text_is(other, "target", json_get_text(earlier, "target")))
                break;
        if (!other)
            cJSON_AddItemToArray(all, cJSON_Duplicate(earlier, true));
    }
    json_replace(amendment, "volumes", all);
}

int choices_amend(struct policy *policy, const cJSON *request, const char *const *keys,
                  size_t count, struct err *e)
{
    auto_json cJSON *amendment = cJSON_CreateObject();

    for (size_t i = 0; i < count; i++)
        if (json_get(request, keys[i]))
            cJSON_AddItemReferenceToObject(amendment, keys[i], json_get(request, keys[i]));
    add_earlier_volumes(policy, amendment);
    if (amend(policy, request, amendment, e) == 0)
        return 0;
    err_recode(e, EINVAL);
    return -1;
}

static bool loosens(uint64_t chosen, uint64_t allowed)
{
    return allowed && (!chosen || chosen > allowed);
}

int choices_check_image(const struct exchange *exchange, const char *name, struct err *e)
{
    const struct services *services = exchange->services;
    struct image image;

    if (exchange->is_root)
        return 0;
    if (registry_find_image(services->registry, exchange->tenant,
                            &(struct policy){.image = (char *)name}, &image, e) < 0)
        return -1;

    int result = tenants_check_image(services->tenants, exchange->tenant, &image, e);
    image_free(&image);
    return result;
}

static bool changes_network(const cJSON *request)
{
    return json_get(request, "network") || json_get(request, "network_add") ||
           json_get(request, "network_reset") || json_get(request, "network_client");
}

/* With no named policy to go back to, a client may still take back what it has added itself. */
static int narrow_to_current(const cJSON *request, struct policy *chosen,
                             const struct policy *current, struct err *e)
{
    const char *client = json_get_text(json_get(request, "network_client"), "name");
    struct policy *bound = policy_copy(current);
    int result = client && network_undo_client(&bound->network, client, e) < 0
                     ? -1
                     : network_narrow(&chosen->network, &bound->network, e);

    policy_free(bound);
    return result;
}

int choices_check(const struct exchange *exchange, const cJSON *request, struct policy *chosen,
                  const struct policy *bound, const struct policy *current, struct err *e)
{
    const struct settings *settings = exchange->services->settings;
    const struct tenant_settings *tenant = settings_tenant(settings, exchange->tenant, e);

    if (!tenant || choices_check_limits(exchange, request, chosen, bound, current, e) < 0)
        return -1;
    if ((!current || json_get(request, "budget")) &&
        (loosens(chosen->budget.cpu_time_ms, bound->budget.cpu_time_ms) ||
         loosens(chosen->budget.lifetime_ms, bound->budget.lifetime_ms)))
        return err_set(e, EPERM, "a caller may tighten the policy's budget, but not loosen it");
    if ((!current || json_get(json_get(request, "resources"), "pids")) &&
        chosen->resources.pids > bound->resources.pids && chosen->resources.pids > MAX_CHOSEN_PIDS)
        return err_set(e, EPERM, "a caller may choose %d pids at most; more takes a policy",
                       MAX_CHOSEN_PIDS);
    if (current && !changes_network(request))
        return 0;
    if (choices_check_secrets(settings, tenant, &chosen->network,
                              current ? &current->network : NULL, e) < 0)
        return -1;
    return bound != current ? network_narrow(&chosen->network, &bound->network, e)
                            : narrow_to_current(request, chosen, current, e);
}
