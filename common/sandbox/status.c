/* Questions about a sandbox's state. */
#include "sandbox/sandbox.h"

bool sandbox_is_ending(const struct sandbox *sandbox)
{
    return sandbox->wants_stop || sandbox->wants_delete || sandbox->retirement > RETIRE_PAUSE ||
           sandbox->state == SANDBOX_STOPPING;
}

bool sandbox_is_live(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_STARTING || sandbox->state == SANDBOX_RUNNING ||
           sandbox->state == SANDBOX_PAUSED;
}

bool sandbox_is_usable(const struct sandbox *sandbox)
{
    return (sandbox->state == SANDBOX_RUNNING || sandbox->state == SANDBOX_PAUSED) &&
           !sandbox_is_ending(sandbox);
}

bool sandbox_is_deleting(const struct sandbox *sandbox)
{
    return sandbox->wants_delete;
}

bool sandbox_has_processes(const struct sandbox *sandbox)
{
    return sandbox->handles[HANDLE_PROCESS] >= 0;
}

bool sandbox_has_writable_mount(const struct sandbox *sandbox)
{
    for (size_t i = 0; i < sandbox->policy->mount_count; i++)
        if (sandbox->policy->mounts[i].writable)
            return true;
    for (size_t i = 0; i < sandbox->policy->volume_count; i++)
        if (sandbox->policy->volumes[i].writable)
            return true;
    return false;
}

const char *sandbox_state_name(enum sandbox_state state)
{
    static const char *const names[] = {"stopped",  "starting", "running", "paused",
                                        "stopping", "deleting", "deleted"};

    return names[state];
}

const char *sandbox_shown_state(const struct sandbox *sandbox)
{
    return sandbox_state_name(sandbox->state == SANDBOX_DELETED ? SANDBOX_DELETING
                                                                : sandbox->state);
}

bool sandbox_is_at_rest(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_STOPPED ||
           (sandbox->state == SANDBOX_PAUSED && sandbox->facts.is_asleep);
}

const char *sandbox_default_user(const struct sandbox *sandbox)
{
    return policy_choose_user(sandbox->policy, sandbox->image.config.user);
}
