#include "change.h"

#include <sys/param.h>

#include "uplink.h"

#define TOO_LITTLE "the sandbox uses more memory than that"

#define SWAP(a, b)                \
    do {                          \
        __typeof__(a) held = (a); \
        (a) = (b);                \
        (b) = held;               \
    } while (0)

/* Swaps the keys that the launcher has to accept. */
static void swap_limits(struct sandbox_change *change)
{
    struct policy *ours = change->sandbox->policy, *other = change->other;

    SWAP(ours->resources.millicores, other->resources.millicores);
    SWAP(ours->resources.memory, other->resources.memory);
    SWAP(ours->resources.shm, other->resources.shm);
    SWAP(ours->resources.pids, other->resources.pids);
    SWAP(ours->sudo, other->sudo);
    SWAP(ours->mounts, other->mounts);
    SWAP(ours->mount_count, other->mount_count);
    SWAP(ours->syscalls, other->syscalls);
    change->sandbox->unreported = true;
}

static void adopt_the_rest(struct sandbox_change *change)
{
    struct sandbox *sandbox = change->sandbox;
    struct policy *ours = sandbox->policy, *other = change->other;

    ours->budget = other->budget;
    ours->idle = other->idle;
    ours->stop_grace_ms = other->stop_grace_ms;
    ours->warm = other->warm;
    ours->checkpoints = other->checkpoints;
    SWAP(ours->network, other->network);
    SWAP(ours->user, other->user);
    SWAP(ours->env, other->env);
    SWAP(ours->requested, other->requested);
    SWAP(ours->startup, other->startup);
    SWAP(ours->finish, other->finish);
    SWAP(ours->worker, other->worker);
    SWAP(ours->services, other->services);
    SWAP(ours->service_count, other->service_count);
    SWAP(ours->tools, other->tools);
    SWAP(ours->tool_count, other->tool_count);
    sandbox->woke_despite_budget &= sandbox_check_budget(sandbox, &(struct err){0}) < 0;
    change->is_adopted = true;
    uplink_note_new_rules(sandbox);
}

static void end_resizing(struct sandbox_change *change)
{
    launch_abandon(&change->launch);
    change->awaits_launcher = false;
    if (!change->failure.code)
        adopt_the_rest(change);
}

/* The launcher may have set some of the limits before it failed, so the old ones are sent again. */
static void on_resized(struct launch *launch, enum launcher_verb verb, const struct err *failure,
                       const struct launcher_reply *reply, struct io_fds *handles)
{
    struct sandbox_change *change = CONTAINER_OF(launch, struct sandbox_change, launch);

    sandbox_reconsider(change->sandbox);
    /* It is not running, or has no disk on this host. */
    if (!failure || failure->code == SANDBOX_NOT_RUNNING || err_for_caller(failure) == ENOENT ||
        change->failure.code) {
        end_resizing(change);
        return;
    }
    change->failure = *failure;
    err_wrap(&change->failure, "cannot apply the policy, so nothing has changed");
    if (failure->code == EBUSY)
        err_remedy(&change->failure, TOO_LITTLE);
    /* The kernel refuses limits that are too low or too high with these. */
    if (failure->code == EBUSY || failure->code == EINVAL)
        err_recode(&change->failure, failure->code);
    swap_limits(change);
}

int sandbox_apply(struct sandbox *sandbox, const struct policy *policy,
                  struct sandbox_change *change, struct err *e)
{
    const struct policy *old = sandbox->policy;
    auto_strings struct strings fixed_keys = {0};

    policy_list_start_differences(old, policy, &fixed_keys);
    /* Cgroup v1 refuses this by itself, where v2 would kill processes to make it fit. */
    if (policy->resources.memory < MIN(old->resources.memory, sandbox_memory_pinned(sandbox)))
        return err_set(e, EBUSY, "cannot apply the policy, so nothing has changed; " TOO_LITTLE);
    if (!LIST_EMPTY(&sandbox->changes) && LIST_FIRST(&sandbox->changes)->awaits_launcher)
        return err_set(e, EBUSY, "the sandbox's limits are being changed; try again in a moment");
    *change = (struct sandbox_change){
        .done = change->done,
        .sandbox = sandbox,
        .other = policy_copy(policy),
        .needs_permits = fixed_keys.count > 0,
        .awaits_launcher = fixed_keys.count > 0 ||
                           policy->resources.millicores != old->resources.millicores ||
                           policy->resources.memory != old->resources.memory ||
                           policy->resources.pids != old->resources.pids,
        .launch.done = on_resized};
    LIST_INSERT_HEAD(&sandbox->changes, change, link);
    swap_limits(change);
    if (!change->awaits_launcher)
        adopt_the_rest(change);
    sandbox_reconsider(sandbox);
    return 0;
}

static bool is_over(struct sandbox_change *change)
{
    struct sandbox *sandbox = change->sandbox;
    bool has_processes = sandbox_has_processes(sandbox);
    /* One that is starting may have been launched with the old limits. */
    bool may_ask = sandbox_is_live(sandbox) ? has_processes : change->needs_permits;

    if (change->awaits_launcher && !sandbox_is_live(sandbox) &&
        (!may_ask || sandbox->state == SANDBOX_DELETED))
        end_resizing(change);
    if (change->awaits_launcher && may_ask && !change->launch.verb)
        launch_start(&change->launch, &sandbox->host->launches,
                     sandbox_request(sandbox, LAUNCHER_LIMIT), NULL);
    if (!change->is_adopted || !has_processes)
        return !change->awaits_launcher;

    int linked = uplink_tend(sandbox, &change->failure);
    if (linked < 0)
        err_wrap(&change->failure, "the policy has changed, but its network is not in force yet");
    return linked != 0;
}

void changes_tend(struct sandbox *sandbox)
{
    LIST_FOREACH_SAFE (change, &sandbox->changes, link) {
        if (!is_over(change))
            continue;
        LIST_REMOVE(change, link);
        policy_free(change->other);
        change->done(change, change->failure.code ? &change->failure : NULL);
    }
}
