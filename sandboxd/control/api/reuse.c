/* Whether a sandbox that exists is the one that a request with "reuse" describes. */
#include "api/sandboxes.h"

static bool same_network(const struct policy *a, const struct policy *b)
{
    auto_json cJSON *first = network_to_json(&a->network);
    auto_json cJSON *second = network_to_json(&b->network);

    return cJSON_Compare(first, second, true);
}

/* The name is not enough, as the file may have changed. Limits and lists can change live. */
static bool same_policy(const struct entry *known, const struct policy *wanted, const char *name)
{
    const struct policy *has = known->sandbox->policy;
    auto_strings struct strings keys = {0};

    policy_list_start_differences(has, wanted, &keys);
    return strcmp(name, known->policy_name) == 0 && keys.count == 0 &&
           has->network.mode == wanted->network.mode;
}

static bool asks_for_network(const cJSON *request)
{
    return json_get(request, "network") || json_get(request, "network_add") ||
           json_get(request, "network_client");
}

bool reuse_asks_for_any(const cJSON *request)
{
    return json_get(request, "policy") || json_get(request, "image") ||
           json_get(request, "snapshot") || json_get(request, "user") ||
           json_get(request, "volumes") || asks_for_network(request);
}

const char *reuse_first_difference(const cJSON *request, const struct entry *known,
                                   const struct policy *wanted, const char *policy_name)
{
    const struct sandbox *sandbox = known->sandbox;
    const struct policy *has = sandbox->policy;
    bool asks_network =
        asks_for_network(request) || (json_get(request, "policy") && policy_is_file(policy_name));

    if (json_get(request, "policy") && !same_policy(known, wanted, policy_name))
        return "policy";
    if (json_get(request, "image") && !image_is_called(&sandbox->image, wanted->image))
        return "image";
    if (json_get(request, "snapshot") && strcmp(wanted->snapshot, has->snapshot ?: "") != 0)
        return "snapshot";
    if (json_get(request, "user") && strcmp(policy_choose_user(wanted, sandbox->image.config.user),
                                            sandbox_default_user(sandbox)) != 0)
        return "user";
    if (json_get(request, "volumes") && !policy_has_same_volumes(has, wanted))
        return "list of volumes";
    return asks_network && !same_network(has, wanted) ? "network" : NULL;
}
