/* What a sandbox's owner can ask of it. */
#include "sandbox/sandbox.h"

#include <stdio.h>

#include "hook.h"
#include "machine.h"
#include "uplink.h"

struct sandbox *sandbox_new(struct sandbox_host *host, struct policy *policy, struct image *image)
{
    struct sandbox *sandbox = mem_new(struct sandbox);

    sandbox->host = host;
    id_generate(sandbox->id);
    memcpy(sandbox->disk_id, sandbox->id, sizeof sandbox->disk_id);
    sandbox->policy = policy;
    sandbox->image = *image;
    *image = (struct image){0};
    if (sandbox->image.top_is_seed)
        sandbox_set_base(sandbox, image_top(&sandbox->image));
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
    memcpy(sandbox->disk_id, sandbox->id, sizeof sandbox->disk_id);
    launch_queue_init(&sandbox->warm, launcher);
}

void sandbox_recover(struct sandbox *sandbox, const char *id, const char *disk_id,
                     enum sandbox_state state, const struct sandbox_facts *facts, uint64_t grace_ms)
{
    snprintf(sandbox->id, sizeof sandbox->id, "%s", id);
    snprintf(sandbox->disk_id, sizeof sandbox->disk_id, "%s", disk_id);
    sandbox->facts = *facts;
    sandbox->may_lack_disk = state == SANDBOX_STARTING && !facts->run_started_ms &&
                             !facts->running_ms && !facts->disk_bytes;
    sandbox->grace_ends_ms = grace_ms ? clock_wall_ms() + grace_ms : 0;
    if (state == SANDBOX_DELETING) {
        sandbox_delete(sandbox, "before sandboxd was restarted");
    } else if (state == SANDBOX_STOPPING) {
        sandbox->state = state;
        /* Its processes may still be in their grace. */
        sandbox->recovering = facts->has_disk && facts->run_started_ms;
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
    run_drop_handles(sandbox);
    run_drop_disk_handles(sandbox);
    timer_stop(&sandbox->timer);
    uplink_free(sandbox);
    policy_free(sandbox->policy);
    image_free(&sandbox->image);
    strings_free(&sandbox->shares);
    free(sandbox->session);
    free(sandbox->metadata);
    free(sandbox->reason);
    free(sandbox->retirement_reason);
    free(sandbox);
}

void sandbox_stop(struct sandbox *sandbox, const char *why)
{
    if (sandbox_is_live(sandbox))
        machine_stop(sandbox, err_new(SANDBOX_ASKED_TO_STOP, "the sandbox was stopped %s", why));
}

void sandbox_kill(struct sandbox *sandbox, const char *why)
{
    sandbox_stop_because(sandbox,
                         err_new(SANDBOX_ASKED_TO_STOP, "the sandbox was stopped %s", why));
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
    sandbox->facts.is_kept |= wall_ms != 0;
    machine_note_change(sandbox);
}

void sandbox_set_kept(struct sandbox *sandbox, bool is_kept)
{
    sandbox->facts.is_kept = is_kept;
    machine_note_change(sandbox);
}

void sandbox_keep_stopped(struct sandbox *sandbox, bool kept)
{
    sandbox->kept_stopped = kept;
    sandbox_reconsider(sandbox);
}

void sandbox_replace_disk(struct sandbox *sandbox, const char *disk_id, struct image *image)
{
    snprintf(sandbox->disk_id, sizeof sandbox->disk_id, "%s", disk_id);
    image_free(&sandbox->image);
    sandbox->image = *image;
    *image = (struct image){0};
    sandbox->facts.disk_bytes = 0;
    machine_note_change(sandbox);
}

void sandbox_set_base(struct sandbox *sandbox, const char *layer)
{
    snprintf(sandbox->facts.base, sizeof sandbox->facts.base, "%s", layer);
    sandbox->facts.has_shared |= *layer != '\0';
    machine_note_change(sandbox);
}

void sandbox_delete(struct sandbox *sandbox, const char *why)
{
    machine_delete(sandbox, err_new(SANDBOX_ASKED_TO_STOP, "the sandbox was deleted %s", why));
}

void sandbox_set_shares(struct sandbox *sandbox, const struct strings *shares)
{
    bool same = shares->count == sandbox->shares.count;

    for (size_t i = 0; same && i < shares->count; i++)
        same = strcmp(shares->items[i], sandbox->shares.items[i]) == 0;
    if (same)
        return;
    strings_free(&sandbox->shares);
    strings_add_all(&sandbox->shares, shares);
    sandbox->lacks_shares = sandbox_is_live(sandbox);
    machine_note_change(sandbox);
}
