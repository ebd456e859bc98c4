/*
 * How large a listed tenant's key may make a sandbox, and how long it may keep an idle one. The
 * tenant "default" is the operator's own, and is free in both.
 */
#include <sys/param.h>

#include "api/sandboxes.h"
#include "base/units.h"

#define NEVER UINT64_MAX
/* As on E2B's own service. */
#define MAX_TIMEOUT_MS (24 * 3600 * 1000ULL)

enum limit {
    CPU,
    MEMORY,
    PIDS,
    DISK,
    PAUSE,
    SLEEP,
    STOP,
    DELETE_UNNAMED,
    DELETE,
    LIMITS
};

struct limits {
    uint64_t of[LIMITS];
};

static const struct {
    const char *key;
    struct unit_text (*format)(uint64_t amount);
} kinds[] = {
    [CPU] = {"resources.cpu", cpu_format},
    [MEMORY] = {"resources.memory", size_format},
    [PIDS] = {"resources.pids", count_format},
    [DISK] = {"resources.disk", size_format},
    [PAUSE] = {"idle.pause_after", duration_format},
    [SLEEP] = {"idle.sleep_after", duration_format},
    [STOP] = {"idle.stop_after", duration_format},
    [DELETE_UNNAMED] = {"idle.delete_unnamed_after", duration_format},
    [DELETE] = {"idle.delete_after", duration_format},
};

/* A harsher action that comes sooner satisfies an idle time, as a stop does a pause. */
static struct limits limits_of(const struct policy *policy)
{
    uint64_t stop = policy->idle.stop_after_ms ?: NEVER;
    uint64_t sleep = MIN(policy->idle.sleep_after_ms ?: NEVER, stop);
    uint64_t deletion = policy->idle.delete_after_ms ?: NEVER;

    return (struct limits){{
        [CPU] = policy->resources.millicores,
        [MEMORY] = policy->resources.memory,
        [PIDS] = policy->resources.pids,
        [DISK] = policy->resources.disk,
        [PAUSE] = MIN(policy->idle.pause_after_ms ?: NEVER, sleep),
        [SLEEP] = sleep,
        [STOP] = stop,
        [DELETE_UNNAMED] = MIN(policy->idle.delete_unnamed_after_ms ?: NEVER, deletion),
        [DELETE] = deletion,
    }};
}

static void raise_to(struct limits *most, const struct policy *policy)
{
    const struct limits limits = limits_of(policy);

    for (enum limit i = 0; i < LIMITS; i++)
        most->of[i] = MAX(most->of[i], limits.of[i]);
}

/* False if the caller has none. A ceiling bounds a size by itself, and memory bounds processes. */
static bool find_most(const struct exchange *exchange, struct limits *most)
{
    const struct settings *settings = exchange->services->settings;
    const struct tenant_settings *tenant = settings_tenant(settings, exchange->tenant, NULL);

    if (exchange->is_root || !tenant || strcmp(tenant->name, DEFAULT_TENANT) == 0)
        return false;
    *most = (struct limits){{[CPU] = tenant->millicores ? NEVER : 0,
                             [MEMORY] = tenant->memory ? NEVER : 0,
                             [PIDS] = tenant->memory ? NEVER : 0,
                             [DISK] = tenant->disk ? NEVER : 0}};
    for (size_t i = 0; i < tenant->policies.count; i++)
        raise_to(most, settings_policy(settings, tenant->policies.items[i]));
    return true;
}

/* The harshest limit from `first` to `last` that is exceeded, or LIMITS if none is. */
static enum limit find_excess(const struct policy *policy, const struct limits *most,
                              enum limit first, enum limit last)
{
    const struct limits limits = limits_of(policy);

    for (enum limit i = last + 1; i-- > first;)
        if (limits.of[i] > most->of[i])
            return i;
    return LIMITS;
}

int choices_check_limits(const struct exchange *exchange, const cJSON *request,
                         struct policy *chosen, const struct policy *bound,
                         const struct policy *current, struct err *e)
{
    struct limits most;

    if (!find_most(exchange, &most))
        return 0;
    if (current)
        raise_to(&most, current);
    /* A fork or a snapshot may bring looser times, as those of E2B's sandboxes do. */
    if (!json_get(request, "idle") && find_excess(chosen, &most, PAUSE, DELETE) != LIMITS)
        chosen->idle = bound->idle;
    if (exchange->has_deadline_for_idling)
        most.of[PAUSE] = most.of[SLEEP] = most.of[STOP] = NEVER;

    enum limit excess = find_excess(chosen, &most, CPU, DELETE);
    if (excess == LIMITS)
        return 0;
    return err_set(e, EPERM,
                   "%s may be %s at most, as in the policies of tenant \"%s\"; ask for no more, or "
                   "have the operator give the tenant %s",
                   kinds[excess].key, kinds[excess].format(most.of[excess]).text, exchange->tenant,
                   excess <= DISK ? "a larger policy or a ceiling" : "a policy that waits longer");
}

int choices_check_timeout(const struct exchange *exchange, const struct policy *policy,
                          uint64_t timeout_ms, struct err *e)
{
    struct limits most;

    if ((timeout_ms && timeout_ms <= MAX_TIMEOUT_MS) || !find_most(exchange, &most) ||
        (policy ? find_excess(policy, &most, PAUSE, STOP) == LIMITS : most.of[PAUSE] == NEVER))
        return 0;
    return err_set(e, EPERM,
                   "the sandbox's timeout stands in for the idle times of tenant \"%s\", so it may "
                   "be %s at most; set it again before it ends",
                   exchange->tenant, duration_format(MAX_TIMEOUT_MS).text);
}

int choices_fit_volume(const struct exchange *exchange, uint64_t *size, struct err *e)
{
    struct limits most;
    bool is_bound = find_most(exchange, &most);

    *size = *size ?: MIN(VOLUME_DEFAULT_SIZE, is_bound ? most.of[DISK] : NEVER);
    if (!is_bound || *size <= most.of[DISK])
        return 0;
    return err_set(e, EPERM,
                   "a volume may have %s at most, as a disk in the policies of tenant \"%s\"; ask "
                   "for no more, or have the operator give the tenant a larger policy or a ceiling",
                   size_format(most.of[DISK]).text, exchange->tenant);
}
