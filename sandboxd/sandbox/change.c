#include "change.h"

#include "uplink.h"

#define SWAP(a, b)                \
    do {                          \
        __typeof__(a) held = (a); \
        (a) = (b);                \
        (b) = held;               \
    } while (0)

static void swap_limits(struct sandbox_change *change)
{
    struct policy *ours = change->sandbox->policy, *other = change->other;

    SWAP(ours->resources.millicores, other->resources.millicores);
    SWAP(ours->resources.memory, other->resources.memory);
    SWAP(ours->resources.pids, other->resources.pids);
    change->sandbox->unreported = true;
}

/* In place, since others hold pointers to the policy's commands. */
static void adopt_the_rest(struct sandbox_change *change)
{
    struct sandbox *sandbox = change->sandbox;

    sandbox->policy->budget = change->other->budget;
    sandbox->policy->idle = change->other->idle;
    SWAP(sandbox->policy->network, change->other->network);
    sandbox->woke_despite_budget &= sandbox_check_budget(sandbox, &(struct err){0}) < 0;
    change->is_adopted = true;
    uplink_note_new_rules(sandbox);
}

static void end_resizing(struct sandbox_change *change)
{
    launch_abandon(&change->launch);
    change->is_resizing = false;
    if (!change->failure.code)
        adopt_the_rest(change);
}

/* The launcher may have set some of the limits before it failed, so the old ones are sent again. */
static void on_resized(struct launch *launch, enum launcher_verb verb, const struct err *failure,
                       const struct launcher_reply *reply, struct io_fds *handles)
{
    struct sandbox_change *change = CONTAINER_OF(launch, struct sandbox_change, launch);

    sandbox_reconsider(change->sandbox);
    if (!failure || failure->code == ESRCH || change->failure.code) {
        end_resizing(change);
        return;
    }
    change->failure = *failure;
    err_wrap(&change->failure, "cannot change the limits, so nothing has changed");
    if (failure->code == EBUSY)
        err_remedy(&change->failure, "the sandbox uses more memory than that");
    swap_limits(change);
}

int sandbox_apply(struct sandbox *sandbox, const struct policy *policy,
                  struct sandbox_change *change, struct err *e)
{
    const struct policy *old = sandbox->policy;

    if (!LIST_EMPTY(&sandbox->changes) && LIST_FIRST(&sandbox->changes)->is_resizing)
        return err_set(e, EBUSY, "the sandbox's limits are being changed; try again in a moment");
    *change = (struct sandbox_change){
        .done = change->done,
        .sandbox = sandbox,
        .other = policy_copy(policy),
        .is_resizing = policy->resources.millicores != old->resources.millicores ||
                       policy->resources.memory != old->resources.memory ||
                       policy->resources.pids != old->resources.pids,
        .launch.done = on_resized};
    LIST_INSERT_HEAD(&sandbox->changes, change, link);
    swap_limits(change);
    if (!change->is_resizing)
        adopt_the_rest(change);
    sandbox_reconsider(sandbox);
    return 0;
}

static bool is_over(struct sandbox_change *change)
{
    struct sandbox *sandbox = change->sandbox;
    bool has_processes = sandbox->handles[HANDLE_PROCESS] >= 0;

    if (change->is_resizing && !sandbox_is_live(sandbox))
        end_resizing(change);
    if (change->is_resizing && has_processes && !change->launch.verb)
        launch_start(&change->launch, &sandbox->host->launches,
                     sandbox_request(sandbox, LAUNCHER_LIMIT), NULL);
    if (!change->is_adopted || !has_processes)
        return !change->is_resizing;

    int linked = uplink_tend(sandbox, &change->failure);
    if (linked < 0)
        err_wrap(&change->failure, "the policy has changed, but its network is not in force yet");
    return linked != 0;
}

void changes_tend(struct sandbox *sandbox)
{
    for (struct sandbox_change *change = LIST_FIRST(&sandbox->changes), *next; change;
         change = next) {
        next = LIST_NEXT(change, link);
        if (!is_over(change))
            continue;
        LIST_REMOVE(change, link);
        policy_free(change->other);
        change->done(change, change->failure.code ? &change->failure : NULL);
    }
}
