#include "users.h"

#include "idle.h"
#include "service_watch.h"

void sandbox_enter(struct sandbox *sandbox, struct sandbox_user *user)
{
    user->sandbox = sandbox;
    user->told_ready = false;
    sandbox->unreported |= !sandbox_in_use(sandbox);
    sandbox->grace_ends_ms = 0;
    idle_reset(sandbox);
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
        /* The `finish` command does not count as a use. */
        if (!user->is_hook || !sandbox->retirement)
            sandbox->facts.idle_since_ms = clock_wall_ms();
        sandbox->unreported = true;
        sandbox_reconsider(sandbox);
    }
}

/* The `finish` command of an idle stop ends a pause, which must not call that stop off. */
bool sandbox_in_use(const struct sandbox *sandbox)
{
    bool sleeps = sandbox->state == SANDBOX_PAUSED || sandbox->retirement == RETIRE_PAUSE ||
                  sandbox->retirement == RETIRE_IF_IDLE;
    const struct sandbox_user *user;

    TAILQ_FOREACH (user, &sandbox->users, link)
        if (!user->lets_sleep || !sleeps)
            return true;
    return false;
}

bool sandbox_is_expected_in_use(const struct sandbox *sandbox)
{
    return sandbox_in_use(sandbox) || sandbox->grace_ends_ms > clock_wall_ms();
}

void users_tell_ready(struct sandbox *sandbox)
{
    for (struct sandbox_user *user = TAILQ_FIRST(&sandbox->users); user;) {
        if (user->told_ready ||
            ((sandbox->hook || services_are_awaited(sandbox)) && !user->is_hook)) {
            user = TAILQ_NEXT(user, link);
            continue;
        }
        user->told_ready = true;
        if (sandbox->facts.has_finished && !user->lets_sleep && !sandbox->woke_despite_budget) {
            sandbox->facts.has_finished = false;
            sandbox->unreported = true;
        }
        if (user->ready)
            user->ready(user);
        user = TAILQ_FIRST(&sandbox->users);
    }
}

static bool is_waiting(const struct sandbox_user *user)
{
    return !user->told_ready && !user->lets_sleep;
}

bool users_are_waiting(const struct sandbox *sandbox)
{
    const struct sandbox_user *user;

    TAILQ_FOREACH (user, &sandbox->users, link)
        if (is_waiting(user))
            return true;
    return false;
}

/* Users that enter from inside a callback come after the mark, and are not turned away. */
static void turn_away(struct sandbox *sandbox, const struct err *reason,
                      bool (*stays)(const struct sandbox_user *user))
{
    const struct err why = *reason;
    struct sandbox_user mark = {0}, *user;

    TAILQ_INSERT_TAIL(&sandbox->users, &mark, link);
    while ((user = TAILQ_FIRST(&sandbox->users)) != &mark) {
        if (stays && stays(user)) {
            TAILQ_REMOVE(&sandbox->users, user, link);
            TAILQ_INSERT_TAIL(&sandbox->users, user, link);
            continue;
        }
        sandbox_leave(user);
        sandbox->facts.idle_since_ms = clock_wall_ms();
        sandbox->unreported = true;
        sandbox_reconsider(sandbox);
        if (user->lost)
            user->lost(user, &why);
    }
    TAILQ_REMOVE(&sandbox->users, &mark, link);
}

static bool awaits_next_run(const struct sandbox_user *user)
{
    return is_waiting(user) && !user->is_hook && !user->for_this_run;
}

void users_turn_away(struct sandbox *sandbox, const struct err *reason, bool spare_waiting)
{
    turn_away(sandbox, reason, spare_waiting ? awaits_next_run : NULL);
}

static bool is_not_waiting(const struct sandbox_user *user)
{
    return !is_waiting(user);
}

void users_turn_away_waiting(struct sandbox *sandbox, const struct err *reason)
{
    turn_away(sandbox, reason, is_not_waiting);
}

static bool comes_despite_budget(const struct sandbox_user *user)
{
    return user->despite_budget;
}

void users_turn_away_spenders(struct sandbox *sandbox, const struct err *reason)
{
    turn_away(sandbox, reason, comes_despite_budget);
}

static void leave_and_free(struct sandbox_user *user)
{
    sandbox_leave(user);
    free(user);
}

static void free_when_lost(struct sandbox_user *user, const struct err *why)
{
    free(user);
}

void sandbox_wake(struct sandbox *sandbox)
{
    struct sandbox_user *user = mem_new(struct sandbox_user);

    *user = (struct sandbox_user){.ready = leave_and_free, .lost = free_when_lost};
    sandbox_enter(sandbox, user);
}
