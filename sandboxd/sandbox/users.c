#include "users.h"

void sandbox_enter(struct sandbox *sandbox, struct sandbox_user *user)
{
    user->sandbox = sandbox;
    user->told_ready = false;
    sandbox->unreported |= !sandbox_in_use(sandbox);
    sandbox->grace_ends_ms = 0;
    TAILQ_INSERT_TAIL(&sandbox->users, user, link);
    sandbox_reconsider(sandbox);
}

void sandbox_leave(struct sandbox_user *user)
{
    struct sandbox *sandbox = user->sandbox;

    if (!sandbox)
        return;
    TAILQ_REMOVE(&sandbox->users, user, link);
    user->sandbox = NULL;
    if (!sandbox_in_use(sandbox)) {
        sandbox->facts.idle_since_ms = clock_wall_ms();
        sandbox->unreported = true;
        sandbox_reconsider(sandbox);
    }
}

bool sandbox_in_use(const struct sandbox *sandbox)
{
    return !TAILQ_EMPTY(&sandbox->users);
}

bool sandbox_is_expected_in_use(const struct sandbox *sandbox)
{
    return sandbox_in_use(sandbox) || sandbox->grace_ends_ms > clock_wall_ms();
}

void users_tell_ready(struct sandbox *sandbox)
{
    for (struct sandbox_user *user = TAILQ_FIRST(&sandbox->users); user;) {
        if (user->told_ready || (sandbox->hook && !user->is_hook)) {
            user = TAILQ_NEXT(user, link);
            continue;
        }
        user->told_ready = true;
        if (user->ready)
            user->ready(user);
        user = TAILQ_FIRST(&sandbox->users);
    }
}

/* Users that enter from inside a callback come after the mark, and are not turned away. */
void users_turn_away(struct sandbox *sandbox, const struct err *reason, bool spare_waiting)
{
    const struct err why = *reason;
    struct sandbox_user mark = {0}, *user;

    TAILQ_INSERT_TAIL(&sandbox->users, &mark, link);
    while ((user = TAILQ_FIRST(&sandbox->users)) != &mark) {
        sandbox_leave(user);
        sandbox->facts.idle_since_ms = clock_wall_ms();
        if (spare_waiting && !user->told_ready && !user->is_hook)
            sandbox_enter(sandbox, user);
        else if (user->lost)
            user->lost(user, &why);
    }
    TAILQ_REMOVE(&sandbox->users, &mark, link);
}
