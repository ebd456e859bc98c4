#include "workspace.h"

#include "routing.h"
#include "session.h"

/* The kernel's limit for one variable is 128 KiB. */
#define MAX_METADATA (100 * KiB)

struct entry *workspace_entry(const struct workspace *workspace)
{
    return registry_find_session(workspace->session->agents->registry, workspace->session->id);
}

static const struct policy *choose_policy(const struct workspace *workspace, const char **name)
{
    const struct session *session = workspace->session;
    const struct settings *settings = session->agents->settings;

    *name = routing_choose(settings, session->queue->tenant, session->id, workspace->metadata);
    if (*name)
        return settings_policy(settings, *name);
    *name = session->queue->policy_name;
    return session->queue->policy;
}

const struct policy *workspace_policy(const struct workspace *workspace)
{
    const struct entry *entry = workspace_entry(workspace);
    const char *name;

    return entry ? entry->sandbox->policy : choose_policy(workspace, &name);
}

static void pass_metadata(const struct workspace *workspace, struct sandbox *sandbox)
{
    auto_buf struct buf text = {0};

    json_print(&text, workspace->metadata, false);
    if (text.size > MAX_METADATA) {
        log_warning(&workspace->session->scope.about,
                    "the metadata is too large to pass to commands");
        return;
    }
    free(sandbox->metadata);
    sandbox->metadata = buf_take(&text).data;
}

int workspace_enter(struct workspace *workspace, struct sandbox_user *user, struct err *e)
{
    struct session *session = workspace->session;
    struct entry *entry = workspace_entry(workspace);

    if (!session->arrival.is_over) {
        *e = session->arrival.hindrance;
        return -1;
    }
    if (!entry) {
        struct entry_spec spec = {
            .tenant = session->queue->tenant, .name = session->id, .is_session = true};

        spec.will_share = workspace->memory && memory_has_shares(workspace->memory);
        spec.policy = choose_policy(workspace, &spec.policy_name);
        entry = registry_create(session->agents->registry, &spec, e);
    }
    if (!entry) {
        agents_note_start_failure(session->agents);
        return err_wrap(e, "cannot start the sandbox");
    }
    entry->claimed = true;
    pass_metadata(workspace, entry->sandbox);
    if (workspace->memory)
        memory_share(workspace->memory, entry->sandbox);
    if (!user->sandbox)
        sandbox_enter(entry->sandbox, user);
    return 0;
}

int workspace_stock(struct workspace *workspace, struct sandbox *sandbox, struct err *e)
{
    bool has_skills = !workspace->skills || skills_install(workspace->skills, sandbox);
    int mounted = workspace->memory ? memory_mount(workspace->memory, sandbox, e) : 1;

    workspace->stocking_failed = mounted < 0;
    if (mounted < 0)
        api_scope_fail(&workspace->session->scope, "a memory store is not available", e->text);
    return mounted <= 0 ? mounted : has_skills;
}

static void on_hold_ready(struct sandbox_user *user)
{
    session_reconsider(CONTAINER_OF(user, struct workspace, hold)->session);
}

/* The next call tries again, and tells the agent. */
static void on_hold_lost(struct sandbox_user *user, const struct err *why)
{
    struct workspace *workspace = CONTAINER_OF(user, struct workspace, hold);

    workspace->hold_failed = true;
    if (why->code != SANDBOX_ASKED_TO_STOP)
        api_scope_fail(&workspace->session->scope, "the sandbox is not available",
                       why->code == SANDBOX_HOOK_FAILED ? "its startup command or a service failed"
                                                        : why->text);
}

static void hold(struct workspace *workspace)
{
    struct err e = {0};

    if (workspace_enter(workspace, &workspace->hold, &e) < 0)
        on_hold_lost(&workspace->hold, &e);
}

/* It may be running a call from before, and must not be stopped under it. */
void workspace_open(struct workspace *workspace, struct session *session)
{
    *workspace = (struct workspace){.session = session,
                                    .hold = {.ready = on_hold_ready, .lost = on_hold_lost}};

    const struct entry *entry = workspace_entry(workspace);
    if (entry && entry->sandbox->state != SANDBOX_STOPPED)
        sandbox_enter(entry->sandbox, &workspace->hold);
}

void workspace_describe(struct workspace *workspace, const cJSON *description)
{
    const cJSON *metadata = json_get(description, "metadata");
    bool is_first = !workspace->metadata;

    cJSON_Delete(workspace->metadata);
    workspace->metadata =
        cJSON_IsObject(metadata) ? cJSON_Duplicate(metadata, true) : cJSON_CreateObject();
    if (!is_first)
        return;
    if (workspace_policy(workspace)->worker.command) {
        workspace->worker = own_worker_open(workspace->session, description);
    } else {
        workspace->memory = memory_open(workspace->session, description);
        workspace->skills = skills_open(workspace->session, description);
    }
    hold(workspace);
}

static struct sandbox *running_sandbox(const struct workspace *workspace)
{
    const struct entry *entry = workspace_entry(workspace);

    return entry && sandbox_is_usable(entry->sandbox) ? entry->sandbox : NULL;
}

void workspace_tend(struct workspace *workspace, bool waiting)
{
    struct sandbox *running = running_sandbox(workspace);

    if (workspace->worker)
        own_worker_tend(workspace->worker);
    if (waiting) {
        if (workspace->hold.sandbox && workspace->memory && running)
            memory_on_idle(workspace->memory, running);
        sandbox_leave(&workspace->hold);
        workspace->hold_failed = false;
    } else if (!workspace->hold.sandbox) {
        /* After a failure, a call has to have got it running again. */
        if (running || (!workspace->hold_failed && workspace_entry(workspace)))
            hold(workspace);
    } else if (running && workspace->hold.told_ready && !workspace->stocking_failed) {
        workspace_stock(workspace, running, &(struct err){0});
    }
}

bool workspace_flush(struct workspace *workspace, bool clean)
{
    if (workspace->worker)
        return own_worker_stop(workspace->worker);
    return !workspace->memory || memory_flush(workspace->memory, running_sandbox(workspace), clean);
}

void workspace_close(struct workspace *workspace, enum retirement how, const char *why)
{
    struct entry *entry = workspace_entry(workspace);

    own_worker_close(workspace->worker);
    memory_close(workspace->memory);
    skills_close(workspace->skills);
    sandbox_leave(&workspace->hold);
    cJSON_Delete(workspace->metadata);
    if (!entry)
        return;
    entry->claimed = false;
    entry->session_deleted = how == RETIRE_DELETE;
    sandbox_retire(entry->sandbox, how, why);
}
