/*
 * Memory is the truth, and the rows follow it. A start or a deletion is saved before the launcher
 * hears of it, so the next daemon knows of everything that may have been begun.
 */
#include "registry.h"

#include "log.h"
#include "slots.h"

/* A command may have outlived the last daemon; its session needs time to come back for it. */
#define RECOVERY_GRACE_MS 30000

static void on_saved(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct entry *entry = CONTAINER_OF(wait, struct entry, saving);

    /* A deletion goes ahead regardless: it may be what frees the space. */
    if (failure && entry->saved == SANDBOX_STARTING) {
        auto_free char *why = mem_printf("because %s", failure->text);

        sandbox_stop(entry->sandbox, why);
    }
    sandbox_reconsider(entry->sandbox);
}

static char *print_and_free(cJSON *value)
{
    struct buf text = {0};

    if (value)
        json_print(&text, value, false);
    cJSON_Delete(value);
    return text.data;
}

static void save(struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    const struct sandbox_facts *facts = &sandbox->facts;
    struct db *db = entry->registry->db;
    bool announces = sandbox->state != entry->saved &&
                     (sandbox->state == SANDBOX_STARTING || sandbox->state == SANDBOX_DELETING);
    auto_free char *shares = print_and_free(cJSON_CreateStringArray(
        (const char *const *)sandbox->shares.items, (int)sandbox->shares.count));

    /* Here, and not at creation, so that a row that could not be written gets another chance. */
    if (announces && !facts->has_disk) {
        auto_free char *policy = print_and_free(policy_to_json(sandbox->policy));
        auto_free char *image = print_and_free(image_to_json(&sandbox->image));

        db_run(db, NULL, DB_PROCESS_SAFE,
               "INSERT OR IGNORE INTO sandboxes (id, name, policy_name, policy, image, created_ms,"
               " idle_since_ms) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6)",
               "tttttn", sandbox->id, entry->name, entry->policy_name, policy, image,
               entry->created_ms);
    }
    entry->saved = sandbox->state;
    db_run(db, announces ? &entry->saving : NULL, announces ? DB_POWER_SAFE : DB_PROCESS_SAFE,
           "UPDATE sandboxes SET state = ?, in_use = ?, has_disk = ?, cpu_ms = ?, running_ms = ?,"
           " run_started_ms = ?, idle_since_ms = ?, disk_bytes = ?, metadata = ?, shares = ? WHERE "
           "id = ?",
           "tnnnnnnnttt",
           sandbox_state_name(sandbox_is_doomed(sandbox) ? SANDBOX_DELETING : sandbox->state),
           (uint64_t)sandbox_is_expected_in_use(sandbox), (uint64_t)facts->has_disk, facts->cpu_ms,
           facts->running_ms, facts->run_started_ms, facts->idle_since_ms, facts->disk_bytes,
           sandbox->metadata, shares, sandbox->id);
}

static bool may_launch(struct sandbox *sandbox)
{
    struct entry *entry = sandbox->owner;

    return (sandbox->state == SANDBOX_DELETING || slot_request(entry)) && !entry->saving.pending;
}

static void forget(struct entry *entry)
{
    struct registry *registry = entry->registry;

    db_run(registry->db, NULL, DB_PROCESS_SAFE, "DELETE FROM sandboxes WHERE id = ?", "t",
           entry->sandbox->id);
    activity_forget(registry->activity, entry->sandbox->id);
    if (map_get(&registry->by_name, entry->name) == entry)
        map_remove(&registry->by_name, entry->name);
    map_remove(&registry->by_id, entry->sandbox->id);
    TAILQ_REMOVE(&registry->entries, entry, link);
    db_abandon(&entry->saving);
    sandbox_free(entry->sandbox);
    free(entry->name);
    free(entry->policy_name);
    free(entry);
}

static void report_state(const struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    const struct log_fields about = {.sandbox = sandbox->id, .session = entry->name};
    const struct err *reason = sandbox->reason;
    struct activity_event event = {
        .session = entry->name, .sandbox = sandbox->id, .detail = reason ? reason->text : NULL};

    /* That reason quotes the command's output, which is for the sandbox's own log alone. */
    if (reason && reason->code == SANDBOX_HOOK_FAILED)
        event.detail = "its startup command failed";
    if (sandbox->state == SANDBOX_RUNNING) {
        event.kind = "sandbox.running";
        log_info(&about, "sandbox running", .policy = entry->policy_name);
    } else if (sandbox->state == SANDBOX_STOPPED) {
        event.kind = "sandbox.stopped";
        log_write(!reason || reason->code == SANDBOX_ASKED_TO_STOP ? LOG_INFO : LOG_WARNING,
                  "sandbox stopped", &about, &(struct log_fields){.reason = event.detail});
    } else if (sandbox->state == SANDBOX_DELETED) {
        event.kind = "sandbox.deleted";
        log_info(&about, "sandbox deleted", .reason = event.detail);
    }
    if (event.kind)
        activity_record(entry->registry->activity, &event);
}

static void on_hook_ended(struct sandbox *sandbox, const struct hook_report *report)
{
    const struct entry *entry = sandbox->owner;

    if (report->failure)
        log_warning(NULL, "a command of the policy failed", .session = entry->name,
                    .sandbox = sandbox->id, .reason = report->name, .error = report->failure);
    activity_record(entry->registry->activity,
                    &(struct activity_event){.kind = report->name,
                                             .session = entry->name,
                                             .sandbox = sandbox->id,
                                             .outcome = report->failure ? "error" : "ok",
                                             .detail = report->failure,
                                             .output = report->output,
                                             .duration_ms = report->duration_ms});
}

static void on_launcher_failed(struct sandbox *sandbox, const struct err *failure)
{
    log_error(NULL, "the launcher failed, and will be asked again", .sandbox = sandbox->id,
              .error = failure->text);
}

static void on_changed(struct sandbox *sandbox)
{
    struct entry *entry = sandbox->owner;
    struct registry *registry = entry->registry;

    if (sandbox->state != entry->reported) {
        entry->reported = sandbox->state;
        report_state(entry);
        for (struct registry_watch *watch = TAILQ_FIRST(&registry->watches), *next; watch;
             watch = next) {
            next = TAILQ_NEXT(watch, link);
            watch->changed(watch, entry);
        }
    }
    if (sandbox->state == SANDBOX_STOPPED || sandbox->state == SANDBOX_DELETED ||
        (entry->slot == SLOT_AWAITED && sandbox->state != SANDBOX_STARTING))
        slot_release(entry);
    if (sandbox->state == SANDBOX_DELETED)
        forget(entry);
    else
        save(entry);
    slots_balance(registry);
}

static struct entry *add(struct registry *registry, struct sandbox *sandbox, const char *name,
                         const char *policy_name, uint64_t created_ms)
{
    struct entry *entry = mem_new(struct entry);

    *entry = (struct entry){.registry = registry,
                            .sandbox = sandbox,
                            .name = mem_strdup(name),
                            .policy_name = mem_strdup(policy_name),
                            .created_ms = created_ms,
                            .reported = sandbox->state,
                            .saved = sandbox->state,
                            .saving.done = on_saved};
    sandbox->owner = entry;
    sandbox->session = mem_strdup(name);
    TAILQ_INSERT_TAIL(&registry->entries, entry, link);
    map_put(&registry->by_id, sandbox->id, entry);
    map_put(&registry->by_name, name, entry);
    return entry;
}

struct entry *registry_create(struct registry *registry, const char *name, const char *policy_name,
                              const struct policy *policy, struct err *e)
{
    struct policy *copy = policy_copy(policy);
    struct image image;

    if (image_load(registry->images, policy->image, &image, e) < 0) {
        policy_free(copy);
        return NULL;
    }
    return add(registry, sandbox_new(&registry->host, copy, &image), name, policy_name,
               clock_wall_ms());
}

static enum sandbox_state state_of(const cJSON *row)
{
    enum sandbox_state state = SANDBOX_STOPPED;

    while (state < SANDBOX_DELETING && !json_text_is(row, "state", sandbox_state_name(state)))
        state++;
    /* A name that is not known must never lead to a deletion. */
    return json_text_is(row, "state", sandbox_state_name(state)) ? state : SANDBOX_RUNNING;
}

static void restore_extras(struct sandbox *sandbox, const cJSON *row)
{
    const char *metadata = json_get_text(row, "metadata"), *text = json_get_text(row, "shares");
    auto_json cJSON *shares =
        text ? json_parse(span_of(text), JSON_STRICT, &(struct err){0}) : NULL;
    const cJSON *path;

    sandbox->metadata = metadata ? mem_strdup(metadata) : NULL;
    cJSON_ArrayForEach (path, shares)
        strings_add(&sandbox->shares, path->valuestring);
}

static int restore(struct registry *registry, const cJSON *row, struct err *e)
{
    auto_json cJSON *resolved = json_parse(span_of(json_get_text(row, "policy")), JSON_STRICT, e);
    auto_json cJSON *manifest = json_parse(span_of(json_get_text(row, "image")), JSON_STRICT, e);
    struct policy *policy = resolved ? policy_from_json(resolved, e) : NULL;
    struct image image = {0};

    if (!policy || !image_from_json(manifest, &image)) {
        policy_free(policy);
        image_free(&image);
        return err_wrap(e, "the database's row for sandbox %s is damaged",
                        json_get_text(row, "id"));
    }

    struct sandbox *sandbox = sandbox_new(&registry->host, policy, &image);
    enum sandbox_state state = state_of(row);
    const struct sandbox_facts facts = {
        .has_disk = json_get_count(row, "has_disk", 0),
        .disk_bytes = json_get_count(row, "disk_bytes", 0),
        .cpu_ms = json_get_count(row, "cpu_ms", 0),
        .running_ms = json_get_count(row, "running_ms", 0),
        .run_started_ms = json_get_count(row, "run_started_ms", 0),
        .idle_since_ms = json_get_count(row, "idle_since_ms", 0),
    };
    restore_extras(sandbox, row);
    sandbox_recover(sandbox, json_get_text(row, "id"), state, &facts,
                    json_get_count(row, "in_use", 0) ? RECOVERY_GRACE_MS : 0);

    struct entry *entry =
        add(registry, sandbox, json_get_text(row, "name"), json_get_text(row, "policy_name"),
            json_get_count(row, "created_ms", 0));
    if (state != SANDBOX_STOPPED)
        slot_seize(entry);
    return 0;
}

int registry_open(struct registry *registry, struct db *db, int launcher, int images, struct err *e)
{
    auto_json cJSON *rows = db_load(db, "SELECT * FROM sandboxes ORDER BY rowid", e);
    const cJSON *row;

    *registry = (struct registry){
        .db = db, .images = images, .activity = rows ? activity_open(db, e) : NULL};
    if (!registry->activity)
        return -1;
    sandbox_host_init(&registry->host, launcher);
    registry->host.may_launch = may_launch;
    registry->host.changed = on_changed;
    registry->host.hook_ended = on_hook_ended;
    registry->host.launcher_failed = on_launcher_failed;
    TAILQ_INIT(&registry->entries);
    TAILQ_INIT(&registry->watches);
    TAILQ_INIT(&registry->holding);
    TAILQ_INIT(&registry->waiting);
    cJSON_ArrayForEach (row, rows)
        if (restore(registry, row, e) < 0)
            return -1;
    return 0;
}

struct entry *registry_find_name(const struct registry *registry, const char *name)
{
    struct entry *entry = map_get(&registry->by_name, name);

    return entry && !sandbox_is_doomed(entry->sandbox) ? entry : NULL;
}

struct entry *registry_find(const struct registry *registry, const char *id_or_name)
{
    struct entry *entry = map_get(&registry->by_id, id_or_name);

    return entry ? entry : registry_find_name(registry, id_or_name);
}

void registry_watch(struct registry *registry, struct registry_watch *watch)
{
    TAILQ_INSERT_TAIL(&registry->watches, watch, link);
}

void registry_unwatch(struct registry *registry, struct registry_watch *watch)
{
    TAILQ_REMOVE(&registry->watches, watch, link);
}
