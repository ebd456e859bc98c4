/* What a sandbox uses, and what that leaves of its budgets. */
#include "budget.h"

#include <sys/param.h>

#include "base/units.h"

/* How far a budget can be overrun, and so how often one that is nearly spent is looked at. */
#define RESOLUTION_MS 100

uint64_t sandbox_cpu_ms(const struct sandbox *sandbox)
{
    int counter = sandbox->handles[HANDLE_CPU];

    return sandbox->facts.cpu_ms +
           (counter < 0 ? sandbox->last_cpu_ms : cpu_counter_ms(counter, sandbox->unified));
}

uint64_t sandbox_running_ms(const struct sandbox *sandbox)
{
    const struct sandbox_facts *facts = &sandbox->facts;
    uint64_t began = facts->run_started_ms + facts->paused_ms;
    uint64_t ended = facts->paused_since_ms ? facts->paused_since_ms : clock_wall_ms();

    return facts->running_ms + (facts->run_started_ms ? MAX(ended, began) - began : 0);
}

static uint64_t read_gauge(int gauge)
{
    uint64_t value = 0;

    if (gauge >= 0)
        io_read_counter(gauge, "", &value);
    return value;
}

uint64_t sandbox_memory_used(const struct sandbox *sandbox)
{
    return read_gauge(sandbox->handles[HANDLE_MEMORY]);
}

uint64_t sandbox_memory_pinned(const struct sandbox *sandbox)
{
    uint64_t anonymous = 0, shared = 0;

    if (sandbox->unified && sandbox_has_processes(sandbox)) {
        io_read_counter(sandbox->handles[HANDLE_CACHE], "anon", &anonymous);
        io_read_counter(sandbox->handles[HANDLE_CACHE], "shmem", &shared);
    }
    return anonymous + shared;
}

uint64_t sandbox_pids_used(const struct sandbox *sandbox)
{
    return read_gauge(sandbox->handles[HANDLE_PIDS]);
}

static int spent(const char *key, uint64_t limit_ms, struct err *e)
{
    return err_set(e, SANDBOX_BUDGET_SPENT,
                   "the sandbox has spent its %s budget of %s and runs nothing more; the policy's "
                   "budget.%s sets it",
                   key, duration_format(limit_ms).text, key);
}

int sandbox_check_budget(const struct sandbox *sandbox, struct err *e)
{
    uint64_t cpu_time = sandbox->policy->budget.cpu_time_ms;
    uint64_t lifetime = sandbox->policy->budget.lifetime_ms;

    if (cpu_time && sandbox_cpu_ms(sandbox) >= cpu_time)
        return spent("cpu_time", cpu_time, e);
    if (lifetime && sandbox_running_ms(sandbox) >= lifetime)
        return spent("lifetime", lifetime, e);
    return 0;
}

static uint64_t left(uint64_t limit, uint64_t used)
{
    return limit > used ? limit - used : 0;
}

/* It cannot use CPU time faster than its limit allows, so there is no need to poll. */
uint64_t budget_safe_ms(const struct sandbox *sandbox)
{
    const struct policy *policy = sandbox->policy;
    uint64_t safe = UINT64_MAX;

    if (policy->budget.cpu_time_ms)
        safe = left(policy->budget.cpu_time_ms, sandbox_cpu_ms(sandbox)) * 1000 /
               policy->resources.millicores;
    if (policy->budget.lifetime_ms)
        safe = MIN(safe, left(policy->budget.lifetime_ms, sandbox_running_ms(sandbox)));
    return MAX(safe, RESOLUTION_MS);
}
