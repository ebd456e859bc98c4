/*
 * The state machine. Calls and replies only note what is wanted or what has happened; advance(),
 * which runs from a timer, is the one place that acts on it and calls back.
 */
#include "sandbox.h"

#include <stdio.h>
#include <sys/param.h>

#include "budget.h"
#include "change.h"
#include "channel.h"
#include "hook.h"
#include "layer_tool.h"
#include "uplink.h"
#include "users.h"

#define FIRST_RETRY_MS 250U
#define START_ATTEMPTS 3

static void advance(struct timer *timer);

void sandbox_reconsider(struct sandbox *sandbox)
{
    timer_start(&sandbox->timer, 0, advance);
}

static void note_change(struct sandbox *sandbox)
{
    sandbox->unreported = true;
    sandbox_reconsider(sandbox);
}

static void set_state(struct sandbox *sandbox, enum sandbox_state state)
{
    sandbox->state = state;
    note_change(sandbox);
}

static void set_reason(struct sandbox *sandbox, const struct err *reason)
{
    free(sandbox->reason);
    sandbox->reason = reason ? (struct err *)mem_copy(reason, sizeof *reason) : NULL;
}

static void drop_handles(struct sandbox *sandbox)
{
    watch_stop(&sandbox->process);
    channel_close(&sandbox->preparing);
    channel_drop_orders(sandbox);
    uplink_end_run(sandbox);
    sandbox->awaits_network = false;
    for (size_t i = 0; i < HANDLE_COUNT; i++)
        fd_drop(&sandbox->handles[i]);
}

static void stop_because(struct sandbox *sandbox, const struct err *reason)
{
    if (!sandbox->wants_stop && !sandbox->wants_delete)
        set_reason(sandbox, reason);
    sandbox->wants_stop = true;
    sandbox_reconsider(sandbox);
}

static void on_runner_gone(struct watch *watch, int events)
{
    struct sandbox *sandbox = CONTAINER_OF(watch, struct sandbox, process);
    struct err e = {0};

    watch_stop(watch);
    err_set(&e, SANDBOX_DIED,
            "the sandbox ended unexpectedly; its files are kept, its processes are gone");
    stop_because(sandbox, &e);
}

static void end_pause(struct sandbox_facts *facts)
{
    if (facts->paused_since_ms)
        facts->paused_ms += MAX(clock_wall_ms(), facts->paused_since_ms) - facts->paused_since_ms;
    facts->paused_since_ms = 0;
}

static void set_paused(struct sandbox *sandbox, bool paused)
{
    struct err e = {0};

    sandbox->wants_pause = false;
    if (freezer_set(sandbox->handles[HANDLE_FREEZER], sandbox->unified, paused) < 0) {
        err_sys(&e, "the sandbox was stopped, as it could not be %s",
                paused ? "paused" : "resumed");
        stop_because(sandbox, &e);
        return;
    }
    if (paused && sandbox_in_use(sandbox))
        sandbox->facts.idle_since_ms = clock_wall_ms();
    if (!paused)
        end_pause(&sandbox->facts);
    else if (!sandbox->facts.paused_since_ms)
        sandbox->facts.paused_since_ms = clock_wall_ms();
    set_state(sandbox, paused ? SANDBOX_PAUSED : SANDBOX_RUNNING);
}

static void on_set_up(struct sandbox *sandbox)
{
    sandbox->facts.has_disk = true;
    set_state(sandbox, SANDBOX_RUNNING);
}

/* Until this and prepare_disk() have worked, the disk holds nothing, and a stop deletes it. */
static void run_startup(struct sandbox *sandbox)
{
    if (sandbox->policy->startup.command)
        hook_start(sandbox, HOOK_STARTUP);
    else
        on_set_up(sandbox);
}

static void conclude_retirement(struct sandbox *sandbox)
{
    enum retirement how = sandbox->retirement;
    bool in_use = sandbox_in_use(sandbox);

    sandbox->retirement = RETIRE_NOT;
    if (how == RETIRE_DELETE)
        sandbox_delete(sandbox, sandbox->retirement_reason);
    else if (how == RETIRE_STOP || (how == RETIRE_IF_IDLE && !in_use))
        sandbox_stop(sandbox, sandbox->retirement_reason);
    note_change(sandbox);
}

void sandbox_hook_ended(struct sandbox *sandbox, enum hook_kind kind, const struct err *failure)
{
    if (kind == HOOK_FINISH)
        conclude_retirement(sandbox);
    else if (!failure)
        on_set_up(sandbox);
    else if (sandbox->state == SANDBOX_STARTING)
        stop_because(sandbox, failure);
}

static void on_prepared(void *owner, struct wire_frame *frame)
{
    struct sandbox *sandbox = owner;
    struct err e = {0};

    channel_close(&sandbox->preparing);
    if (frame && frame->type == RUNNER_DONE) {
        run_startup(sandbox);
        return;
    }
    if (frame)
        wire_get_u32(frame);
    err_set(&e, EINVAL, "cannot start the sandbox: %s",
            frame ? wire_get_text(frame) : "its runner ended at once");
    stop_because(sandbox, &e);
}

/* Every image is ready for the usual user. */
static bool needs_preparing(const struct sandbox *sandbox)
{
    return strcmp(sandbox->policy->user, SANDBOX_USER) != 0;
}

static void prepare_disk(struct sandbox *sandbox)
{
    static const struct channel_handlers handlers = {.frame = on_prepared};
    struct buf request = {0};
    size_t begun = request_begin(&request, RUNNER_PREPARE);

    wire_put_text(&request, sandbox->policy->user);
    wire_put_text(&request, SANDBOX_WORKSPACE);
    wire_end(&request, begun);
    sandbox->preparing = channel_open(sandbox, &request, &handlers, sandbox);
}

static void fail_to_start(struct sandbox *sandbox, const struct err *failure)
{
    struct err e = *failure;

    err_wrap(&e, "cannot start the sandbox");
    e.code = e.code == ENOSPC ? ENOSPC : SANDBOX_START_FAILED;
    stop_because(sandbox, &e);
}

static void continue_start(struct sandbox *sandbox)
{
    struct err e = {0};
    int linked = uplink_tend(sandbox, &e);

    sandbox->awaits_network = linked == 0;
    if (linked < 0)
        fail_to_start(sandbox, &e);
    else if (linked == 0)
        return;
    else if (sandbox->facts.has_disk)
        set_state(sandbox, SANDBOX_RUNNING);
    else if (needs_preparing(sandbox))
        prepare_disk(sandbox);
    else
        run_startup(sandbox);
}

static void on_started(struct sandbox *sandbox, enum launcher_verb verb,
                       const struct launcher_reply *reply, const struct io_fds *handles)
{
    memcpy(sandbox->handles, handles->items, sizeof sandbox->handles);
    sandbox->unified = reply->unified;
    sandbox->may_lack_disk = false;
    watch_start(&sandbox->process, sandbox->handles[HANDLE_PROCESS], UV_READABLE, on_runner_gone);
    if (!sandbox->facts.run_started_ms)
        sandbox->facts.run_started_ms = clock_wall_ms();
    if (sandbox->grace_ends_ms)
        sandbox->facts.idle_since_ms = clock_wall_ms();
    /* The last daemon may have died between a change of the freezer and the saving of it. */
    if (sandbox->facts.has_disk && verb == LAUNCHER_ATTACH)
        set_paused(sandbox, sandbox->facts.paused_since_ms);
    else
        continue_start(sandbox);
}

/* When it died is unknown; it ran at least until it was last used. */
static void on_found_dead(struct sandbox *sandbox)
{
    struct sandbox_facts *facts = &sandbox->facts;
    struct err e = {0};

    if (facts->run_started_ms) {
        uint64_t began = facts->run_started_ms + facts->paused_ms;
        uint64_t ended = facts->paused_since_ms ? facts->paused_since_ms : facts->idle_since_ms;

        facts->running_ms += MAX(ended, began) - began;
        facts->run_started_ms = facts->paused_since_ms = facts->paused_ms = 0;
        err_set(&e, SANDBOX_DIED, "the sandbox ended while sandboxd was not running");
        set_reason(sandbox, &e);
    }
    sandbox->wants_stop = false;
    set_state(sandbox, SANDBOX_STOPPING);
}

static void on_ended(struct sandbox *sandbox, const struct launcher_reply *reply)
{
    sandbox->facts.cpu_ms += MAX(reply->cpu_ms, sandbox->last_cpu_ms);
    sandbox->last_cpu_ms = 0;
    sandbox->facts.disk_bytes = reply->disk_bytes;
    if (sandbox->may_lack_disk && !reply->disk_bytes)
        sandbox->facts.has_disk = false;
    sandbox->may_lack_disk = false;
    sandbox->facts.running_ms = sandbox_running_ms(sandbox);
    sandbox->facts.run_started_ms = sandbox->facts.paused_since_ms = sandbox->facts.paused_ms = 0;
    set_state(sandbox, sandbox->state == SANDBOX_DELETING ? SANDBOX_DELETED : SANDBOX_STOPPED);
}

static void on_launched(struct launch *launch, enum launcher_verb verb, const struct err *failure,
                        const struct launcher_reply *reply, struct io_fds *handles)
{
    struct sandbox *sandbox = CONTAINER_OF(launch, struct sandbox, launch);
    bool starts = verb == LAUNCHER_CREATE || verb == LAUNCHER_WAKE || verb == LAUNCHER_KEEP;

    sandbox_reconsider(sandbox);
    launch_queue_close(&sandbox->warm);
    /* It is built anew instead. */
    if (failure && verb == LAUNCHER_KEEP)
        return;
    sandbox->failures = failure ? sandbox->failures + 1 : 0;
    if (verb == LAUNCHER_ATTACH && (!failure || failure->code == ESRCH))
        sandbox->recovering = false;

    if (!failure && (starts || verb == LAUNCHER_ATTACH)) {
        on_started(sandbox, verb, reply, handles);
        if (verb == LAUNCHER_ATTACH)
            hook_forget_finish(sandbox);
    } else if (!failure) {
        on_ended(sandbox, reply);
    } else if (verb == LAUNCHER_ATTACH && failure->code == ESRCH) {
        on_found_dead(sandbox);
    } else if (starts && (failure->code != ECONNRESET || sandbox->failures >= START_ATTEMPTS)) {
        fail_to_start(sandbox, failure);
    } else {
        /* Every request is safe to repeat, and a sandbox must not be left half stopped. */
        sandbox->not_before = loop_now() + (FIRST_RETRY_MS << MIN(sandbox->failures, 8));
        if (sandbox->host->launcher_failed)
            sandbox->host->launcher_failed(sandbox, failure, sandbox->failures >= START_ATTEMPTS);
        if (sandbox->failures >= START_ATTEMPTS)
            users_turn_away(sandbox, failure, false);
    }
}

/* Users that came during an orderly stop never had this run, and get the next. */
static void begin_ending(struct sandbox *sandbox, enum sandbox_state state)
{
    bool orderly = state == SANDBOX_STOPPING && sandbox->state != SANDBOX_STARTING &&
                   sandbox->reason->code == SANDBOX_ASKED_TO_STOP;

    sandbox->wants_stop = sandbox->wants_pause = sandbox->lacks_shares = false;
    sandbox->last_cpu_ms = sandbox_cpu_ms(sandbox) - sandbox->facts.cpu_ms;
    sandbox->facts.disk_bytes = sandbox_disk_used(sandbox);
    drop_handles(sandbox);
    set_state(sandbox, state);
    users_turn_away(sandbox, sandbox->reason, orderly);
    conclude_retirement(sandbox);
}

/* From here on, functions return how long the sandbox can be left alone. */

static uint64_t idle_time_left(const struct sandbox *sandbox, uint64_t limit_ms)
{
    uint64_t due = MAX(sandbox->facts.idle_since_ms + limit_ms, sandbox->grace_ends_ms);
    uint64_t now = clock_wall_ms();

    if (!limit_ms || sandbox_in_use(sandbox))
        return UINT64_MAX;
    return due > now ? due - now : 0;
}

/* A spent budget leaves it running only for those that move files. */
static bool enforce_budget(struct sandbox *sandbox)
{
    struct err e = {0};

    if (sandbox_check_budget(sandbox, &e) == 0)
        return false;
    if (sandbox->woke_despite_budget)
        users_turn_away_spenders(sandbox, &e);
    if (sandbox->woke_despite_budget && sandbox_in_use(sandbox))
        return false;
    stop_because(sandbox, &e);
    return true;
}

static bool admitted(struct sandbox *sandbox)
{
    struct err e = {0};

    if (!sandbox->host->admit || sandbox->host->admit(sandbox, &e) == 0)
        return true;
    users_turn_away_waiting(sandbox, &e);
    conclude_retirement(sandbox);
    return false;
}

/* Also while its `startup` command runs, and while it is paused. */
static uint64_t tend_live(struct sandbox *sandbox)
{
    bool paused = sandbox->state == SANDBOX_PAUSED;
    uint64_t stop_left = idle_time_left(sandbox, sandbox->policy->idle.stop_after_ms);
    uint64_t pause_left =
        paused ? UINT64_MAX : idle_time_left(sandbox, sandbox->policy->idle.pause_after_ms);
    uint64_t now = clock_wall_ms();

    /* From then on, it may have to give up its slot. */
    if (sandbox->grace_ends_ms && sandbox->grace_ends_ms <= now) {
        sandbox->grace_ends_ms = 0;
        note_change(sandbox);
    }
    if (enforce_budget(sandbox))
        return UINT64_MAX;

    /* Once its network has failed, its users go on without. */
    bool is_linking = uplink_tend(sandbox, &(struct err){0}) == 0;
    if (stop_left == 0) {
        sandbox_retire(sandbox, RETIRE_IF_IDLE, "after its idle time");
    } else if (sandbox->lacks_shares && !sandbox->hook) {
        sandbox_stop(sandbox, "to mount its memory stores");
    } else if (paused && users_are_waiting(sandbox)) {
        if (admitted(sandbox))
            set_paused(sandbox, false);
    } else if (is_linking || (sandbox->host->may_serve && !sandbox->host->may_serve(sandbox))) {
        pause_left = UINT64_MAX;
    } else {
        users_tell_ready(sandbox);
        if (!paused && !sandbox->hook && (sandbox->wants_pause || pause_left == 0))
            set_paused(sandbox, true);
    }
    return MIN(sandbox->grace_ends_ms ? sandbox->grace_ends_ms - now : MIN(stop_left, pause_left),
               paused || sandbox->woke_despite_budget ? UINT64_MAX : budget_safe_ms(sandbox));
}

static uint64_t tend_stopped(struct sandbox *sandbox)
{
    uint64_t idle_left = idle_time_left(sandbox, sandbox->policy->idle.delete_after_ms);
    struct err e = {0};

    if (sandbox->kept_stopped)
        return UINT64_MAX;
    sandbox->woke_despite_budget = sandbox_check_budget(sandbox, &e) < 0;
    if (sandbox->woke_despite_budget)
        users_turn_away_spenders(sandbox, &e);
    if (idle_left == 0) {
        sandbox_delete(sandbox, "after its idle time");
    } else if (users_are_waiting(sandbox) && admitted(sandbox)) {
        set_reason(sandbox, NULL);
        set_state(sandbox, SANDBOX_STARTING);
    }
    return idle_left;
}

/* It is cleared only once it has had its effect, so that a restart in between does not lose it. */
static uint64_t tend_deadline(struct sandbox *sandbox)
{
    const struct sandbox_facts *facts = &sandbox->facts;
    bool pauses = facts->at_deadline == DEADLINE_PAUSE;
    uint64_t now = clock_wall_ms();

    if (!facts->deadline_ms || sandbox->recovering || sandbox_is_doomed(sandbox))
        return UINT64_MAX;
    if (facts->deadline_ms > now)
        return facts->deadline_ms - now;
    if (facts->at_deadline == DEADLINE_DELETE)
        sandbox_retire(sandbox, RETIRE_DELETE, "at its deadline");
    else if (!sandbox_is_live(sandbox) || (pauses && sandbox->state == SANDBOX_PAUSED))
        sandbox_set_deadline(sandbox, 0, facts->at_deadline);
    else if (pauses)
        sandbox_pause(sandbox);
    else if (!sandbox->wants_stop)
        sandbox_retire(sandbox, RETIRE_STOP, "at its deadline");
    return UINT64_MAX;
}

static void ask(struct sandbox *sandbox, enum launcher_verb verb)
{
    bool keeps = verb == LAUNCHER_CREATE && sandbox->warm.launcher >= 0;

    if (!keeps)
        launch_queue_close(&sandbox->warm);
    sandbox->launch.done = on_launched;
    launch_start(&sandbox->launch, keeps ? &sandbox->warm : &sandbox->host->launches,
                 sandbox_request(sandbox, keeps ? LAUNCHER_KEEP : verb), NULL);
}

static uint64_t ask_launcher(struct sandbox *sandbox)
{
    bool has_disk = sandbox->facts.has_disk;

    if (loop_now() < sandbox->not_before)
        return sandbox->not_before - loop_now();
    if (sandbox->recovering)
        ask(sandbox, LAUNCHER_ATTACH);
    else if (sandbox->state == SANDBOX_STOPPING)
        ask(sandbox, has_disk ? LAUNCHER_STOP : LAUNCHER_DELETE);
    else if (sandbox->host->may_launch && !sandbox->host->may_launch(sandbox))
        return UINT64_MAX;
    else if (sandbox->state == SANDBOX_DELETING)
        ask(sandbox, LAUNCHER_DELETE);
    else
        ask(sandbox, has_disk ? LAUNCHER_WAKE : LAUNCHER_CREATE);
    return UINT64_MAX;
}

static uint64_t step(struct sandbox *sandbox)
{
    enum sandbox_state state = sandbox->state;

    if (state == SANDBOX_DELETING && sandbox_in_use(sandbox)) {
        struct err e = {0};

        err_set(&e, ENOENT, "the sandbox is being deleted");
        users_turn_away(sandbox, &e, false);
    }
    if (sandbox->launch.verb)
        return UINT64_MAX;
    sandbox->recovering &= !sandbox->wants_delete;
    if (sandbox->recovering)
        return ask_launcher(sandbox);

    if (sandbox->wants_delete && state != SANDBOX_DELETING)
        begin_ending(sandbox, SANDBOX_DELETING);
    else if (sandbox->wants_stop && sandbox_is_live(sandbox))
        begin_ending(sandbox, SANDBOX_STOPPING);
    else if (state == SANDBOX_RUNNING || state == SANDBOX_PAUSED || sandbox->hook)
        return tend_live(sandbox);
    else if (state == SANDBOX_STOPPED)
        return tend_stopped(sandbox);
    else if (sandbox->awaits_network)
        continue_start(sandbox);
    else if (!sandbox->preparing)
        return ask_launcher(sandbox);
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
    if (!timer_is_set(timer) && quiet_ms != UINT64_MAX)
        timer_start(timer, quiet_ms, advance);
}

struct sandbox *sandbox_new(struct sandbox_host *host, struct policy *policy, struct image *image)
{
    struct sandbox *sandbox = mem_new(struct sandbox);

    sandbox->host = host;
    id_generate(sandbox->id);
    memcpy(sandbox->record, sandbox->id, sizeof sandbox->record);
    sandbox->policy = policy;
    sandbox->image = *image;
    *image = (struct image){0};
    sandbox->facts.idle_since_ms = clock_wall_ms();
    TAILQ_INIT(&sandbox->users);
    launch_queue_init(&sandbox->warm, -1);
    for (size_t i = 0; i < HANDLE_COUNT; i++)
        sandbox->handles[i] = -1;
    sandbox_reconsider(sandbox);
    return sandbox;
}

void sandbox_take_warm(struct sandbox *sandbox, const char *id, int launcher)
{
    snprintf(sandbox->id, sizeof sandbox->id, "%s", id);
    memcpy(sandbox->record, sandbox->id, sizeof sandbox->record);
    launch_queue_init(&sandbox->warm, launcher);
}

bool sandbox_counts_on_disk(const struct sandbox *sandbox)
{
    return sandbox->facts.has_disk ||
           (sandbox->state == SANDBOX_STARTING && sandbox->warm.launcher >= 0 &&
            !needs_preparing(sandbox) && !sandbox->policy->startup.command);
}

void sandbox_recover(struct sandbox *sandbox, const char *id, const char *record,
                     enum sandbox_state state, const struct sandbox_facts *facts, uint64_t grace_ms)
{
    snprintf(sandbox->id, sizeof sandbox->id, "%s", id);
    snprintf(sandbox->record, sizeof sandbox->record, "%s", record);
    sandbox->facts = *facts;
    sandbox->may_lack_disk = state == SANDBOX_STARTING && !facts->run_started_ms &&
                             !facts->running_ms && !facts->disk_bytes;
    sandbox->grace_ends_ms = grace_ms ? clock_wall_ms() + grace_ms : 0;
    if (state == SANDBOX_DELETING) {
        sandbox_delete(sandbox, "before sandboxd was restarted");
    } else if (state == SANDBOX_STOPPING) {
        sandbox->state = state;
    } else if (state != SANDBOX_STOPPED) {
        sandbox->state = SANDBOX_STARTING;
        sandbox->recovering = true;
    }
}

void sandbox_free(struct sandbox *sandbox)
{
    hook_abandon(sandbox);
    launch_abandon(&sandbox->launch);
    launch_queue_close(&sandbox->warm);
    drop_handles(sandbox);
    timer_stop(&sandbox->timer);
    uplink_free(sandbox);
    policy_free(sandbox->policy);
    image_free(&sandbox->image);
    strings_free(&sandbox->shares);
    free(sandbox->session);
    free(sandbox->metadata);
    free(sandbox->reason);
    free(sandbox);
}

void sandbox_stop(struct sandbox *sandbox, const char *why)
{
    struct err e = {0};

    err_set(&e, SANDBOX_ASKED_TO_STOP, "the sandbox was stopped %s", why);
    if (sandbox_is_live(sandbox))
        stop_because(sandbox, &e);
}

void sandbox_pause(struct sandbox *sandbox)
{
    if (sandbox->state != SANDBOX_STARTING && sandbox->state != SANDBOX_RUNNING)
        return;
    if (!sandbox->wants_pause)
        sandbox_reconsider(sandbox);
    sandbox->wants_pause = true;
}

void sandbox_set_deadline(struct sandbox *sandbox, uint64_t wall_ms, enum deadline_action action)
{
    sandbox->facts.deadline_ms = wall_ms;
    sandbox->facts.at_deadline = action;
    note_change(sandbox);
}

void sandbox_keep_stopped(struct sandbox *sandbox, bool kept)
{
    sandbox->kept_stopped = kept;
    sandbox_reconsider(sandbox);
}

void sandbox_replace_disk(struct sandbox *sandbox, const char *record, struct image *image)
{
    snprintf(sandbox->record, sizeof sandbox->record, "%s", record);
    image_free(&sandbox->image);
    sandbox->image = *image;
    *image = (struct image){0};
    sandbox->facts.disk_bytes = 0;
    note_change(sandbox);
}

void sandbox_delete(struct sandbox *sandbox, const char *why)
{
    struct err e = {0};

    if (sandbox->wants_delete)
        return;
    err_set(&e, SANDBOX_ASKED_TO_STOP, "the sandbox was deleted %s", why);
    set_reason(sandbox, &e);
    sandbox->wants_delete = true;
    sandbox_reconsider(sandbox);
}

void sandbox_retire(struct sandbox *sandbox, enum retirement how, const char *why)
{
    if (how <= sandbox->retirement)
        return;
    sandbox->retirement = how;
    sandbox->retirement_reason = why;
    note_change(sandbox);
    if ((sandbox->state != SANDBOX_RUNNING && sandbox->state != SANDBOX_PAUSED) ||
        !sandbox->policy->finish.command || sandbox->wants_stop || sandbox->wants_delete)
        conclude_retirement(sandbox);
    else if (!sandbox->hook)
        hook_start(sandbox, HOOK_FINISH);
}

void sandbox_set_shares(struct sandbox *sandbox, const struct strings *shares)
{
    bool same = shares->count == sandbox->shares.count;

    for (size_t i = 0; same && i < shares->count; i++)
        same = strcmp(shares->items[i], sandbox->shares.items[i]) == 0;
    if (same)
        return;
    strings_free(&sandbox->shares);
    for (size_t i = 0; i < shares->count; i++)
        strings_add(&sandbox->shares, shares->items[i]);
    sandbox->lacks_shares = sandbox_is_live(sandbox);
    note_change(sandbox);
}
