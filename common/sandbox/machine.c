#include "machine.h"

#include <sys/param.h>

#include "budget.h"
#include "change.h"
#include "idle.h"
#include "service_watch.h"
#include "uplink.h"
#include "users.h"

static void advance(struct timer *timer);

void sandbox_reconsider(struct sandbox *sandbox)
{
    timer_start(&sandbox->timer, 0, advance);
}

void machine_note_change(struct sandbox *sandbox)
{
    sandbox->unreported = true;
    sandbox_reconsider(sandbox);
}

void machine_set_state(struct sandbox *sandbox, enum sandbox_state state)
{
    sandbox->state = state;
    machine_note_change(sandbox);
}

void machine_set_reason(struct sandbox *sandbox, const struct err *reason)
{
    free(sandbox->reason);
    sandbox->reason = reason ? (struct err *)mem_copy(reason, sizeof *reason) : NULL;
}

void machine_stop(struct sandbox *sandbox, const struct err *reason)
{
    if (!sandbox->wants_stop && !sandbox->wants_delete)
        machine_set_reason(sandbox, reason);
    sandbox->wants_stop = true;
    sandbox_reconsider(sandbox);
}

void machine_delete(struct sandbox *sandbox, const struct err *reason)
{
    if (sandbox->wants_delete)
        return;
    machine_set_reason(sandbox, reason);
    sandbox->wants_delete = true;
    sandbox_reconsider(sandbox);
}

void sandbox_stop_because(struct sandbox *sandbox, const struct err *reason)
{
    if (sandbox->shutdown) {
        shutdown_end(sandbox);
    } else if (sandbox_is_live(sandbox)) {
        sandbox->stops_at_once = true;
        machine_stop(sandbox, reason);
    }
}

int machine_freeze(struct sandbox *sandbox, bool frozen)
{
    struct sandbox_facts *facts = &sandbox->facts;
    uint64_t now = clock_wall_ms();

    if (freezer_set(sandbox->handles[HANDLE_FREEZER], sandbox->unified, frozen) < 0)
        return -1;
    if (!frozen && facts->paused_since_ms)
        facts->paused_ms += MAX(now, facts->paused_since_ms) - facts->paused_since_ms;
    facts->paused_since_ms = frozen ? facts->paused_since_ms ?: now : 0;
    facts->is_asleep &= frozen;
    return 0;
}

void machine_set_paused(struct sandbox *sandbox, bool paused)
{
    struct err e = {0};

    sandbox->wants_pause = false;
    sandbox_sample_cpu(sandbox);
    idle_reset(sandbox);
    if (machine_freeze(sandbox, paused) < 0) {
        err_sys(&e, "the sandbox was stopped, as it could not be %s",
                paused ? "paused" : "resumed");
        sandbox_stop_because(sandbox, &e);
        return;
    }
    if (paused && sandbox_in_use(sandbox) && !sandbox->facts.is_asleep)
        sandbox->facts.idle_since_ms = clock_wall_ms();
    machine_set_state(sandbox, paused ? SANDBOX_PAUSED : SANDBOX_RUNNING);
}

/* Processes need no time to save what is about to be deleted. */
static bool gives_grace(const struct sandbox *sandbox, enum sandbox_state state)
{
    bool keeps_files = state == SANDBOX_STOPPING && sandbox->facts.has_disk;

    return sandbox_has_processes(sandbox) && !sandbox->stops_at_once &&
           (keeps_files || sandbox_has_writable_mount(sandbox));
}

/* Users that came during an orderly stop never had this run, and get the next. */
static void begin_ending(struct sandbox *sandbox, enum sandbox_state state)
{
    bool orderly = state == SANDBOX_STOPPING && sandbox->state != SANDBOX_STARTING &&
                   (sandbox->reason->code == SANDBOX_ASKED_TO_STOP ||
                    sandbox->reason->code == SANDBOX_FINISH_FAILED);

    idle_reset(sandbox);
    if (gives_grace(sandbox, state))
        shutdown_begin(sandbox);
    else
        shutdown_end(sandbox);
    sandbox->wants_stop = sandbox->stops_at_once = false;
    sandbox->wants_pause = sandbox->lacks_shares = false;
    machine_set_state(sandbox, state);
    users_turn_away(sandbox, sandbox->reason, orderly);
}

/* A spent budget leaves it running only for `finish`, and for those that move files. */
static void enforce_budget(struct sandbox *sandbox)
{
    struct err e = {0};

    if (sandbox_check_budget(sandbox, &e) == 0)
        return;
    if (!sandbox->woke_despite_budget)
        sandbox_retire_as_spent(sandbox, &e);
    if (!sandbox->wants_stop)
        users_turn_away_spenders(sandbox, &e);
    if (sandbox->woke_despite_budget && !sandbox_in_use(sandbox)) {
        sandbox->is_spent = true;
        machine_stop(sandbox, &e);
    }
}

static bool admitted(struct sandbox *sandbox)
{
    struct err e = {0};

    if (!sandbox->host->admit || sandbox->host->admit(sandbox, &e) == 0)
        return true;
    users_turn_away_waiting(sandbox, &e);
    return false;
}

static void resume(struct sandbox *sandbox)
{
    if (sandbox->facts.is_asleep) {
        sandbox->facts.is_asleep = false;
        machine_note_change(sandbox);
    } else if (!sandbox->host->may_launch || sandbox->host->may_launch(sandbox)) {
        machine_set_paused(sandbox, false);
    }
}

/* From here on, functions return how long the sandbox can be left alone. */

/* Also while its `startup` command runs, and while it is paused. */
static uint64_t tend_live(struct sandbox *sandbox)
{
    bool paused = sandbox->state == SANDBOX_PAUSED;
    uint64_t now = clock_wall_ms();

    /* From then on, it may have to give up its slot. */
    if (sandbox->grace_ends_ms && sandbox->grace_ends_ms <= now) {
        sandbox->grace_ends_ms = 0;
        machine_note_change(sandbox);
    }
    enforce_budget(sandbox);
    if (sandbox->wants_stop)
        return UINT64_MAX;

    /* Once its network has failed, its users go on without. */
    bool is_linking = uplink_tend(sandbox, &(struct err){0}) == 0;
    if (sandbox->lacks_shares && !sandbox->hook) {
        sandbox_stop(sandbox, "to mount its memory stores");
    } else if (paused && users_are_waiting(sandbox)) {
        if (admitted(sandbox))
            resume(sandbox);
    } else if (!is_linking && (!sandbox->host->may_serve || sandbox->host->may_serve(sandbox))) {
        services_tend(sandbox);
        users_tell_ready(sandbox);
        if (sandbox->state == SANDBOX_RUNNING && !sandbox->hook && sandbox->wants_pause &&
            !(services_are_awaited(sandbox) && users_are_waiting(sandbox)))
            machine_set_paused(sandbox, true);
    }

    uint64_t idle_left = sandbox->wants_stop ? UINT64_MAX : idle_tend_live(sandbox);
    runner_limits_update(sandbox);
    if (sandbox->grace_ends_ms)
        idle_left = MIN(idle_left, sandbox->grace_ends_ms - now);
    return MIN(idle_left,
               paused || sandbox->woke_despite_budget ? UINT64_MAX : budget_safe_ms(sandbox));
}

static uint64_t tend_stopped(struct sandbox *sandbox)
{
    struct err e = {0};

    if (sandbox->kept_stopped)
        return UINT64_MAX;
    sandbox->woke_despite_budget = sandbox_check_budget(sandbox, &e) < 0;
    if (sandbox->woke_despite_budget)
        users_turn_away_spenders(sandbox, &e);
    if (users_are_waiting(sandbox) && admitted(sandbox)) {
        machine_set_reason(sandbox, NULL);
        machine_set_state(sandbox, SANDBOX_STARTING);
    }
    return idle_tend_stopped(sandbox);
}

/* It is cleared only once it has had its effect, so that a restart in between does not lose it. */
static uint64_t tend_deadline(struct sandbox *sandbox)
{
    const struct sandbox_facts *facts = &sandbox->facts;
    bool pauses = facts->at_deadline == DEADLINE_PAUSE;
    bool deletes = facts->at_deadline == DEADLINE_DELETE;
    uint64_t now = clock_wall_ms();

    if (!facts->deadline_ms || sandbox->recovering || sandbox_is_deleting(sandbox))
        return UINT64_MAX;
    if (facts->deadline_ms > now)
        return facts->deadline_ms - now;
    if (!deletes && (!sandbox_is_live(sandbox) || (pauses && sandbox->state == SANDBOX_PAUSED)))
        sandbox_set_deadline(sandbox, 0, facts->at_deadline);
    else if (pauses)
        sandbox_pause(sandbox);
    else if (deletes || !sandbox->wants_stop)
        retirement_begin_at_deadline(sandbox);
    return UINT64_MAX;
}

static uint64_t step(struct sandbox *sandbox)
{
    enum sandbox_state state = sandbox->state;

    if (state == SANDBOX_DELETING && sandbox_in_use(sandbox)) {
        users_turn_away(sandbox, err_new(ENOENT, "the sandbox is being deleted"), false);
    }
    if (sandbox->launch.verb)
        return UINT64_MAX;
    sandbox->recovering &= !sandbox->wants_delete;
    if (sandbox->recovering)
        return run_ask_launcher(sandbox);

    if (sandbox->wants_delete && state != SANDBOX_DELETING)
        begin_ending(sandbox, SANDBOX_DELETING);
    else if (sandbox->wants_stop && sandbox_is_live(sandbox))
        begin_ending(sandbox, SANDBOX_STOPPING);
    else if (sandbox->shutdown)
        return UINT64_MAX;
    else if (state == SANDBOX_RUNNING || state == SANDBOX_PAUSED || sandbox->hook)
        return tend_live(sandbox);
    else if (state == SANDBOX_STOPPED)
        return tend_stopped(sandbox);
    else if (sandbox->awaits_network)
        run_continue_start(sandbox);
    else if (!sandbox->preparing)
        return run_ask_launcher(sandbox);
    return UINT64_MAX;
}

static void advance(struct timer *timer)
{
    struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, timer);
    bool deleted = sandbox->state == SANDBOX_DELETED;

    changes_tend(sandbox);
    if (deleted)
        users_turn_away(sandbox, sandbox->reason, false);
    if (sandbox->unreported) {
        sandbox->unreported = false;
        if (sandbox->host->changed)
            sandbox->host->changed(sandbox);
    }
    if (deleted)
        return;

    uint64_t deadline_left = tend_deadline(sandbox), quiet_ms = step(sandbox);
    quiet_ms = MIN(quiet_ms, deadline_left);
    if (quiet_ms != UINT64_MAX)
        timer_ensure(timer, quiet_ms, advance);
}
