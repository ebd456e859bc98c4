/* What a caller may make of a policy, for a new sandbox or for one that exists. */
#include "sandboxes.h"

/* Process ids are shared by the whole host, and no tenant's ceiling covers them. */
#define MAX_CHOSEN_PIDS 16384

struct policy *choices_own_policy(const struct exchange *exchange, const cJSON *resolved,
                                  const char *label, const char **name, struct err *e)
{
    if (!exchange->is_root) {
        err_set(e, EPERM, "only root may bring a policy of its own; name one of the tenant's");
        return NULL;
    }

    struct policy *policy = policy_from_json(resolved, e);
    *name = label ? label : "custom";
    if (!policy) {
        err_wrap(e, "policy");
        e->code = EINVAL;
    }
    return policy;
}

int choices_amend(struct policy *policy, const cJSON *request, const char *const *keys,
                  size_t count, struct err *e)
{
    auto_json cJSON *amendment = cJSON_CreateObject();
    const cJSON *additions = json_get(request, "network_add");

    for (size_t i = 0; i < count; i++)
        if (json_get(request, keys[i]))
            cJSON_AddItemReferenceToObject(amendment, keys[i], json_get(request, keys[i]));
    if ((!amendment->child || policy_amend(policy, amendment, e) == 0) &&
        (!additions || network_extend(&policy->network, additions, e) == 0))
        return 0;
    e->code = EINVAL;
    return -1;
}

static bool loosens(uint64_t chosen, uint64_t allowed)
{
    return allowed && (!chosen || chosen > allowed);
}

int choices_check(struct policy *chosen, const struct policy *bound, const cJSON *only,
                  struct err *e)
{
    if ((!only || json_get(only, "budget")) &&
        (loosens(chosen->budget.cpu_time_ms, bound->budget.cpu_time_ms) ||
         loosens(chosen->budget.lifetime_ms, bound->budget.lifetime_ms)))
        return err_set(e, EPERM, "a caller may tighten the policy's budget, but not loosen it");
    if ((!only || json_get(json_get(only, "resources"), "pids")) &&
        chosen->resources.pids > bound->resources.pids && chosen->resources.pids > MAX_CHOSEN_PIDS)
        return err_set(e, EPERM, "a caller may choose %d pids at most; more takes a policy",
                       MAX_CHOSEN_PIDS);
    return only && !json_get(only, "network") && !json_get(only, "network_add") &&
                   !json_get(only, "network_reset")
               ? 0
               : network_narrow(&chosen->network, &bound->network, e);
}
