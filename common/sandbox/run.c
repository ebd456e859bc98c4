/* One run: what the launcher is asked, what its replies mean, and the setting up of a new disk. */
#include <sys/param.h>

#include "base/backoff.h"
#include "hook.h"
#include "idle.h"
#include "machine.h"
#include "protocol/layer_tool.h"
#include "sandbox/channel.h"
#include "service_watch.h"
#include "uplink.h"
#include "users.h"

#define FIRST_RETRY_MS 250U
#define START_ATTEMPTS 3

void run_drop_handles(struct sandbox *sandbox)
{
    watch_stop(&sandbox->process);
    watch_stop(&sandbox->memory_alarm);
    timer_stop(&sandbox->memory_timer);
    timer_stop(&sandbox->shutdown_timer);
    channel_close(&sandbox->shutdown);
    channel_close(&sandbox->preparing);
    idle_reset(sandbox);
    channel_drop_orders(sandbox);
    uplink_end_run(sandbox);
    services_end_run(sandbox);
    sandbox->awaits_network = false;
    for (size_t i = 0; i < HANDLE_COUNT; i++)
        if (i != HANDLE_CACHE && i != HANDLE_DISK)
            fd_drop(&sandbox->handles[i]);
    /* The last to close a deleted disk waits while its blocks are freed: that is the launcher. */
    if (sandbox->wants_delete || !sandbox->facts.has_disk)
        fd_drop(&sandbox->handles[HANDLE_DISK]);
}

void run_drop_disk_handles(struct sandbox *sandbox)
{
    sandbox->device_count = 0;
    fd_drop(&sandbox->handles[HANDLE_CACHE]);
    fd_drop(&sandbox->handles[HANDLE_DISK]);
}

static void on_runner_gone(struct watch *watch, int events)
{
    struct sandbox *sandbox = CONTAINER_OF(watch, struct sandbox, process);

    watch_stop(watch);
    sandbox_stop_because(
        sandbox,
        err_new(SANDBOX_DIED,
                "the sandbox ended unexpectedly; its files are kept, its processes are gone"));
}

static void on_set_up(struct sandbox *sandbox)
{
    sandbox->facts.has_disk = true;
    machine_set_state(sandbox, SANDBOX_RUNNING);
}

/* Until this and prepare_disk() have worked, the disk holds nothing, and a stop deletes it. */
static void run_startup(struct sandbox *sandbox)
{
    if (sandbox->policy->startup.command)
        hook_start(sandbox, HOOK_STARTUP);
    else
        on_set_up(sandbox);
}

void sandbox_hook_ended(struct sandbox *sandbox, enum hook_kind kind, const struct err *failure)
{
    if (kind == HOOK_FINISH)
        retirement_note_finish(sandbox, failure);
    else if (!failure)
        on_set_up(sandbox);
    else if (sandbox->state == SANDBOX_STARTING)
        sandbox_stop_because(sandbox, failure);
}

static void on_prepared(void *owner, struct wire_frame *frame)
{
    struct sandbox *sandbox = owner;

    channel_close(&sandbox->preparing);
    if (frame && frame->type == RUNNER_DONE) {
        run_startup(sandbox);
        return;
    }
    if (frame)
        wire_get_u32(frame);
    sandbox_stop_because(sandbox,
                         err_new(EINVAL, "cannot start the sandbox: %s",
                                 frame ? wire_get_text(frame) : "its runner ended at once"));
}

/* Only the runner can tell whether the image's name for its user stands for root. */
static bool must_refuse_root(const struct sandbox *sandbox)
{
    const char *user = sandbox->image.config.user;

    return !sandbox->policy->sudo && !sandbox->policy->user && user && !user_is_root(user);
}

/* Every image is ready for the usual user. */
static bool needs_preparing(const struct sandbox *sandbox)
{
    return !sandbox->host->runs_steps &&
           (strcmp(sandbox_default_user(sandbox), SANDBOX_USER) != 0 || must_refuse_root(sandbox));
}

bool sandbox_counts_on_disk(const struct sandbox *sandbox)
{
    return sandbox->facts.has_disk ||
           (sandbox->state == SANDBOX_STARTING && sandbox->warm.launcher >= 0 &&
            !needs_preparing(sandbox) && !sandbox->policy->startup.command);
}

static void prepare_disk(struct sandbox *sandbox)
{
    static const struct channel_handlers handlers = {.frame = on_prepared};
    struct buf request = {0};
    request_begin(&request, RUNNER_PREPARE);

    wire_put_text(&request, sandbox_default_user(sandbox));
    wire_put_text(&request, SANDBOX_WORKSPACE);
    wire_put_u32(&request, must_refuse_root(sandbox));
    sandbox->preparing = channel_open(sandbox, &request, &handlers, sandbox);
}

static void fail_to_start(struct sandbox *sandbox, const struct err *failure)
{
    struct err e = *failure;

    err_wrap(&e, "cannot start the sandbox");
    err_recode(&e, e.code == ENOSPC ? ENOSPC : SANDBOX_START_FAILED);
    sandbox_stop_because(sandbox, &e);
}

void run_continue_start(struct sandbox *sandbox)
{
    struct err e = {0};
    int linked = uplink_tend(sandbox, &e);

    sandbox->awaits_network = linked == 0;
    if (linked < 0)
        fail_to_start(sandbox, &e);
    else if (linked == 0)
        return;
    else if (sandbox->facts.has_disk)
        machine_set_state(sandbox, SANDBOX_RUNNING);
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
    disk_use_begin(sandbox, reply);
    sandbox->may_lack_disk = false;
    /* `run` attaches to a warm sandbox, which has never been used. */
    sandbox->is_inherited = verb == LAUNCHER_ATTACH && sandbox->facts.run_started_ms;
    watch_start(&sandbox->process, sandbox->handles[HANDLE_PROCESS], UV_READABLE, on_runner_gone);
    memory_kills_watch(sandbox);
    /* The runner's limits are unknown. An impossible grace makes sure that they are sent again. */
    sandbox->runner_limits = (struct runner_limits){
        .grace_ms = verb == LAUNCHER_ATTACH ? UINT64_MAX : RUNNER_DEFAULT_GRACE_MS};
    if (verb == LAUNCHER_ATTACH)
        memory_kills_report(sandbox);
    if (!sandbox->facts.run_started_ms)
        sandbox->facts.run_started_ms = clock_wall_ms();
    if (sandbox->grace_ends_ms)
        sandbox->facts.idle_since_ms = clock_wall_ms();
    if (sandbox->state == SANDBOX_STOPPING)
        shutdown_begin(sandbox);
    /* The last daemon may have died between a change of the freezer and the saving of it. */
    else if (sandbox->facts.has_disk && verb == LAUNCHER_ATTACH)
        machine_set_paused(sandbox, sandbox->facts.paused_since_ms);
    else
        run_continue_start(sandbox);
    if (verb == LAUNCHER_ATTACH && sandbox->facts.was_stopping)
        sandbox_retire(sandbox, RETIRE_STOP, "as was asked before sandboxd was restarted");
    sandbox->facts.was_stopping = false;
}

/* When it died is unknown; it ran at least until it was last used. */
static void on_found_dead(struct sandbox *sandbox)
{
    struct sandbox_facts *facts = &sandbox->facts;

    if (facts->run_started_ms && sandbox->state != SANDBOX_STOPPING) {
        uint64_t began = facts->run_started_ms + facts->paused_ms;
        uint64_t ended = facts->paused_since_ms ? facts->paused_since_ms : facts->idle_since_ms;

        facts->running_ms += MAX(ended, began) - began;
        facts->run_started_ms = facts->paused_since_ms = facts->paused_ms = 0;
        machine_set_reason(
            sandbox, err_new(SANDBOX_DIED, "the sandbox ended while sandboxd was not running"));
    }
    sandbox->wants_stop = sandbox->stops_at_once = false;
    machine_set_state(sandbox, SANDBOX_STOPPING);
}

static void on_ended(struct sandbox *sandbox, const struct launcher_reply *reply)
{
    run_drop_disk_handles(sandbox);
    sandbox->facts.cpu_ms += MAX(reply->cpu_ms, sandbox->last_cpu_ms);
    sandbox->last_cpu_ms = 0;
    /* One whose disk is only in the store keeps its size. */
    if (reply->disk_bytes || sandbox->state == SANDBOX_DELETING || !sandbox->facts.has_disk)
        sandbox->facts.disk_bytes = reply->disk_bytes;
    if (sandbox->may_lack_disk && !reply->disk_bytes)
        sandbox->facts.has_disk = false;
    sandbox->may_lack_disk = false;
    /*
     * The host's shutdown wakes one that sleeps, without the daemon. So it counts as having run,
     * which puts its stored copy out of date.
     */
    sandbox->facts.running_ms = sandbox_running_ms(sandbox) + sandbox->facts.is_asleep;
    sandbox->facts.run_started_ms = sandbox->facts.paused_since_ms = sandbox->facts.paused_ms = 0;
    sandbox->facts.memory_kills = 0;
    sandbox->facts.is_asleep = false;
    machine_set_state(sandbox,
                      sandbox->state == SANDBOX_DELETING ? SANDBOX_DELETED : SANDBOX_STOPPED);
}

static void on_launched(struct launch *launch, enum launcher_verb verb, const struct err *failure,
                        const struct launcher_reply *reply, struct io_fds *handles)
{
    struct sandbox *sandbox = CONTAINER_OF(launch, struct sandbox, launch);
    bool starts = verb == LAUNCHER_CREATE || verb == LAUNCHER_WAKE || verb == LAUNCHER_KEEP;

    sandbox_reconsider(sandbox);
    launch_queue_close(&sandbox->warm);
    /* The warm sandbox is of no use, so a new one is built. */
    if (failure && verb == LAUNCHER_KEEP)
        return;
    sandbox->failures = failure ? sandbox->failures + 1 : 0;
    if (verb == LAUNCHER_ATTACH && (!failure || failure->code == SANDBOX_NOT_RUNNING))
        sandbox->recovering = false;

    if (!failure && (starts || verb == LAUNCHER_ATTACH)) {
        on_started(sandbox, verb, reply, handles);
        if (verb == LAUNCHER_ATTACH)
            hook_forget_finish(sandbox);
    } else if (!failure) {
        on_ended(sandbox, reply);
    } else if (verb == LAUNCHER_ATTACH && failure->code == SANDBOX_NOT_RUNNING) {
        on_found_dead(sandbox);
    } else if (starts && (failure->code != ECONNRESET || sandbox->failures >= START_ATTEMPTS)) {
        fail_to_start(sandbox, failure);
    } else {
        /* Every request is safe to repeat, and a sandbox must not be left half stopped. */
        sandbox->not_before = loop_now() + backoff_ms(FIRST_RETRY_MS, sandbox->failures, 8);
        if (sandbox->host->launcher_failed)
            sandbox->host->launcher_failed(sandbox, failure, sandbox->failures >= START_ATTEMPTS);
        if (sandbox->failures >= START_ATTEMPTS)
            users_turn_away(sandbox, failure, false);
    }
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

uint64_t run_ask_launcher(struct sandbox *sandbox)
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
