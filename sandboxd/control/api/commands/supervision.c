/* What goes on with no caller: staying awake for background commands. */
#include "api/commands/commands.h"
#include "api/server.h"

/* A request that a runner answers when its last background command has ended. */
struct background_wait {
    struct sandbox *sandbox;
    struct job job;
    struct sandbox_user user;
};

/* By the sandbox's id, so a runner that never answers holds one at most. */
static struct map background_waits;

static void end_background_wait(const struct sandbox *sandbox)
{
    struct background_wait *wait = map_remove(&background_waits, sandbox->id);

    if (!wait)
        return;
    job_close(&wait->job);
    sandbox_leave(&wait->user);
    free(wait);
}

static void on_background_over(struct job *job, const struct job_outcome *outcome)
{
    end_background_wait(CONTAINER_OF(job, struct background_wait, job)->sandbox);
}

static void stay_awake(struct job *job)
{
    struct background_wait *wait = CONTAINER_OF(job, struct background_wait, job);

    if (!wait->user.sandbox)
        sandbox_enter(wait->sandbox, &wait->user);
}

/* It asks again, as the answer to the last request may already be on its way. */
static struct background_wait *open_background_wait(struct sandbox *sandbox)
{
    struct background_wait *wait = map_get(&background_waits, sandbox->id);

    if (!wait) {
        wait = mem_new(struct background_wait);
        *wait = (struct background_wait){
            .sandbox = sandbox,
            .job = {.started = stay_awake, .finished = on_background_over, .unnoticed = true},
            .user.lets_sleep = true};
        map_put(&background_waits, sandbox->id, wait);
    }
    job_close(&wait->job);
    return wait;
}

static void ask_runner(struct background_wait *wait)
{
    job_ask(&wait->job, wait->sandbox, RUNNER_AWAIT_BACKGROUND, "", span_of(""));
}

void commands_keep_awake(struct sandbox *sandbox)
{
    struct background_wait *wait = open_background_wait(sandbox);

    stay_awake(&wait->job);
    ask_runner(wait);
}

static void on_changed(struct registry_watch *watch, struct entry *entry)
{
    struct sandbox *sandbox = entry->sandbox;
    struct background_wait *wait = map_get(&background_waits, sandbox->id);

    history_note_state(sandbox);
    ended_commands_note_state(sandbox);
    if (sandbox->state == SANDBOX_DELETED)
        ended_commands_forget(sandbox, NULL);
    if (!sandbox_is_live(sandbox))
        end_background_wait(sandbox);
    if (sandbox->state != SANDBOX_RUNNING && sandbox->state != SANDBOX_PAUSED)
        return;
    if (sandbox->state == SANDBOX_RUNNING && sandbox_service_count(sandbox) &&
        sandbox_check_budget(sandbox, &(struct err){0}) == 0)
        history_note_services(sandbox);
    if (wait && !wait->job.sent)
        ask_runner(wait);
}

static void on_commands_ended(struct sandbox *sandbox, struct span answer)
{
    ended_commands_save(sandbox, answer);
    history_note_shutdown(sandbox, answer);
}

/* The last daemon's sandboxes are asked as soon as they have been found again. */
void commands_supervise(struct registry *registry)
{
    static struct registry_watch watch = {.changed = on_changed};
    const struct entry *entry;

    TAILQ_FOREACH (entry, &registry->entries, link) {
        if (sandbox_is_live(entry->sandbox)) {
            open_background_wait(entry->sandbox);
            history_inherit(entry->sandbox);
        }
    }
    registry->host.commands_ended = on_commands_ended;
    registry_watch(registry, &watch);
}
