/* The sandboxes that mount a volume. */
#include "parts.h"

static bool mounts(const struct entry *entry, const struct volume *volume)
{
    const struct policy *policy = entry->sandbox->policy;

    for (size_t i = 0; i < policy->volume_count; i++)
        if (volumes_find(volume->volumes, entry->tenant, policy->volumes[i].source,
                         &(struct err){0}) == volume)
            return true;
    return false;
}

struct entry *volume_next_user(const struct volume *volume, const struct entry *previous)
{
    struct entry *entry = previous ? TAILQ_NEXT(previous, link)
                                   : TAILQ_FIRST(&volume->volumes->pins->registry->entries);

    while (entry && (entry->sandbox->state == SANDBOX_DELETED || !mounts(entry, volume)))
        entry = TAILQ_NEXT(entry, link);
    return entry;
}

int volume_check_unused(const struct volume *volume, struct err *e)
{
    const struct entry *entry = volume_next_user(volume, NULL);
    const char *user =
        entry ? entry->name ?: entry->sandbox->id : volume->volumes->hooks->user_elsewhere(volume);

    return user ? err_set(e, EBUSY, "the sandbox %s mounts the volume \"%s\"; delete that first",
                          user, volume->name)
                : 0;
}

int volumes_check(const struct volumes *volumes, const char *tenant, const struct policy *policy,
                  struct err *e)
{
    for (size_t i = 0; i < policy->volume_count; i++) {
        const struct policy_mount *volume = &policy->volumes[i];

        if (!volumes_find(volumes, tenant, volume->source, e))
            return policy->snapshot ? err_wrap(e, "a sandbox from a snapshot mounts its source's "
                                                  "volumes, unless the request has \"volumes\": []")
                                    : -1;
        for (size_t j = 0; j < policy->mount_count; j++)
            if (strcmp(policy->mounts[j].target, volume->target) == 0)
                return err_set(e, EINVAL,
                               "the policy has a mount at %s; choose another place for the volume "
                               "\"%s\"",
                               volume->target, volume->source);
    }
    return 0;
}

static bool is_waiting(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_STARTING && !sandbox->launch.verb && !sandbox->recovering &&
           !sandbox_has_processes(sandbox);
}

void volume_admit_users(const struct volume *volume)
{
    for (const struct entry *entry = NULL; (entry = volume_next_user(volume, entry));)
        if (is_waiting(entry->sandbox))
            sandbox_reconsider(entry->sandbox);
}

void volume_refuse_users(const struct volume *volume, const struct err *why)
{
    struct err e = *why;

    err_wrap(&e, "cannot start the sandbox: the volume \"%s\"", volume->name);
    for (const struct entry *entry = NULL; (entry = volume_next_user(volume, entry));)
        if (is_waiting(entry->sandbox))
            sandbox_stop_because(entry->sandbox, &e);
}

static bool acquire(struct volume *volume)
{
    enum volume_access access = volume->volumes->hooks->acquire(volume);

    if (access != VOLUME_IS_LOCAL)
        return access == VOLUME_IS_HERE;
    if (!*volume->disk && !volume_is_busy(volume))
        volume_make_disk(volume, NULL);
    return *volume->disk && !volume_is_busy(volume);
}

bool volumes_may_launch(struct volumes *volumes, const struct entry *entry)
{
    const struct policy *policy = entry->sandbox->policy;
    bool are_here = true;

    for (size_t i = 0; entry->sandbox->state == SANDBOX_STARTING && i < policy->volume_count; i++) {
        struct err e = {0};
        struct volume *volume = volumes_find(volumes, entry->tenant, policy->volumes[i].source, &e);

        if (!volume)
            sandbox_stop_because(entry->sandbox, &e);
        are_here &= volume && acquire(volume);
    }
    return are_here;
}
