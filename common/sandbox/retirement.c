/* The orderly end of a run: first the policy's `finish` command, then what it was run for. */
#include "hook.h"
#include "machine.h"

/* What `finish` may take once a budget is spent. */
#define ALLOWANCE_MS 5000
#define WAKE_RETRY_MS (10 * 60 * 1000ULL)

/* `finish` is what saves a sandbox's work, so without it the files are the only copy. */
static void spare(struct sandbox *sandbox, const struct err *failure, bool may_retry)
{
    struct sandbox_facts *facts = &sandbox->facts;
    uint64_t now = clock_wall_ms();
    struct err why = *failure;

    err_wrap(&why, "the sandbox was stopped, and not deleted");
    err_recode(&why, SANDBOX_FINISH_FAILED);
    if (facts->deadline_ms && facts->deadline_ms <= now)
        facts->deadline_ms = may_retry ? now + WAKE_RETRY_MS : 0;
    facts->idle_since_ms = now;
    if (sandbox_is_live(sandbox))
        machine_stop(sandbox, &why);
    else
        machine_set_reason(sandbox, &why);
    if (sandbox->host->spared)
        sandbox->host->spared(sandbox, &why);
}

static enum retirement due_at_deadline(const struct sandbox_facts *facts)
{
    if (!facts->deadline_ms || facts->deadline_ms > clock_wall_ms() ||
        facts->at_deadline == DEADLINE_PAUSE)
        return RETIRE_NOT;
    return facts->at_deadline == DEADLINE_DELETE ? RETIRE_DELETE : RETIRE_STOP;
}

static void conclude(struct sandbox *sandbox, const struct err *failure, bool may_retry)
{
    enum retirement how = sandbox->retirement;
    auto_free struct err *reason = sandbox->retirement_reason;
    bool in_use = sandbox_in_use(sandbox), is_live = sandbox_is_live(sandbox);

    sandbox->retirement = RETIRE_NOT;
    sandbox->retirement_reason = NULL;
    machine_note_change(sandbox);
    if (sandbox->wants_delete)
        return;
    if (sandbox->retires_for_deadline && how != due_at_deadline(&sandbox->facts)) {
        /* The deadline was moved, so the sandbox goes on, and `finish` has to run again later. */
        sandbox->facts.has_finished = false;
    } else if (how == RETIRE_DELETE && failure) {
        spare(sandbox, failure, may_retry);
    } else if (how == RETIRE_DELETE) {
        machine_delete(sandbox, reason);
    } else if (is_live && (how == RETIRE_STOP || (how == RETIRE_IF_IDLE && !in_use))) {
        machine_stop(sandbox, reason);
    } else if (how == RETIRE_PAUSE && !in_use && sandbox_is_usable(sandbox)) {
        sandbox->facts.is_asleep = true;
        machine_set_paused(sandbox, true);
    }
}

void retirement_note_finish(struct sandbox *sandbox, const struct err *failure)
{
    sandbox->facts.has_finished = !failure;
    conclude(sandbox, failure, false);
}

static void on_woken(struct sandbox_user *user)
{
    struct sandbox *sandbox = user->sandbox;

    /* It may have been given another policy meanwhile. */
    if (!sandbox->policy->finish.command) {
        sandbox_leave(user);
        conclude(sandbox, NULL, false);
        return;
    }
    sandbox->retirement_began_ms = clock_wall_ms();
    hook_start(sandbox, HOOK_FINISH);
    if (sandbox->woke_despite_budget)
        hook_hurry(sandbox, ALLOWANCE_MS);
    sandbox_leave(user);
}

static void on_not_woken(struct sandbox_user *user, const struct err *why)
{
    struct err e = *why;

    err_wrap(&e, "its finish command could not be run");
    conclude(CONTAINER_OF(user, struct sandbox, finisher), &e, true);
}

/* A stop that was asked for must not be called off with a deadline, so it takes precedence. */
static bool takes_over(const struct sandbox *sandbox, enum retirement how, bool for_deadline)
{
    if (for_deadline)
        return sandbox->retirement < RETIRE_STOP;
    return how > sandbox->retirement || (sandbox->retires_for_deadline && how >= RETIRE_STOP);
}

static void retire(struct sandbox *sandbox, enum retirement how, const struct err *reason,
                   bool for_deadline)
{
    const struct sandbox_facts *facts = &sandbox->facts;
    bool is_under_way = sandbox->retirement != RETIRE_NOT;
    bool is_usable = sandbox_is_usable(sandbox);

    if (!takes_over(sandbox, how, for_deadline) || sandbox->wants_delete)
        return;
    sandbox->retirement = how;
    sandbox->retires_for_deadline = for_deadline;
    free(sandbox->retirement_reason);
    sandbox->retirement_reason = (struct err *)mem_copy(reason, sizeof *reason);
    sandbox->retirement_began_ms = clock_wall_ms();
    machine_note_change(sandbox);
    if (is_under_way)
        return;
    if (!sandbox->policy->finish.command || facts->has_finished || !facts->has_disk ||
        (!is_usable && how != RETIRE_DELETE)) {
        conclude(sandbox, NULL, false);
    } else if (is_usable) {
        hook_start(sandbox, HOOK_FINISH);
    } else {
        sandbox->finisher =
            (struct sandbox_user){.ready = on_woken, .lost = on_not_woken, .despite_budget = true};
        sandbox_enter(sandbox, &sandbox->finisher);
    }
}

static void retire_saying(struct sandbox *sandbox, enum retirement how, const char *why,
                          bool for_deadline)
{
    if (how == RETIRE_NOT)
        return;
    retire(sandbox, how,
           err_new(SANDBOX_ASKED_TO_STOP, "the sandbox was %s %s",
                   how == RETIRE_DELETE ? "deleted" : "stopped", why),
           for_deadline);
}

void sandbox_retire(struct sandbox *sandbox, enum retirement how, const char *why)
{
    retire_saying(sandbox, how, why, false);
}

void retirement_begin_at_deadline(struct sandbox *sandbox)
{
    retire_saying(sandbox, due_at_deadline(&sandbox->facts), "at its deadline", true);
}

void sandbox_retire_as_spent(struct sandbox *sandbox, const struct err *reason)
{
    sandbox->is_spent = sandbox_is_live(sandbox);
    retire(sandbox, RETIRE_STOP, reason, false);
    if (sandbox->retirement && sandbox->hook)
        hook_hurry(sandbox, ALLOWANCE_MS);
}
