/*
 * The entries in memory decide, and the database follows. A start or a deletion is saved before the
 * launcher hears of it, and a new disk before it is used, so the next daemon knows of them.
 */
#include "core/registry.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/units.h"
#include "core/entry_row.h"
#include "sandbox/services.h"
#include "slots.h"

/* The layer that its disk was cloned from may go once no daemon would make that disk again. */
static void drop_seed(struct entry *entry)
{
    struct sandbox *sandbox = entry->sandbox;

    if (!sandbox->image.top_is_seed || !sandbox->facts.has_disk || sandbox->may_lack_disk ||
        entry->saving.pending)
        return;
    image_drop_seed(&sandbox->image, NULL);
    entry_row_write_lasting(entry);
    entry->registry->hooks->edited(entry);
}

static void on_saved(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct entry *entry = CONTAINER_OF(wait, struct entry, saving);

    /* A deletion goes ahead regardless: it may be what frees the space. */
    if (failure && entry->saved != SANDBOX_DELETING) {
        auto_free char *why = mem_printf("because %s", failure->text);

        sandbox_kill(entry->sandbox, why);
    }
    if (!failure)
        drop_seed(entry);
    sandbox_reconsider(entry->sandbox);
}

static void save(struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    bool announces = sandbox->state != entry->saved &&
                     (sandbox->state == SANDBOX_STARTING || sandbox->state == SANDBOX_DELETING);
    /* Unless this is saved first, the next daemon would delete the disk as half made. */
    bool has_disk = sandbox_counts_on_disk(sandbox);
    bool matters = announces || has_disk != entry->saved_disk;

    /* Here, and not at creation, so that a row that could not be written gets another chance. */
    if (announces && !sandbox->facts.has_disk)
        entry_row_write_lasting(entry);
    entry->saved = sandbox->state;
    entry->saved_disk = has_disk;
    entry_row_write_changing(entry, matters ? &entry->saving : NULL,
                             matters ? DB_POWER_SAFE : DB_PROCESS_SAFE);
    drop_seed(entry);
}

void registry_save(struct entry *entry, struct db_wait *wait)
{
    entry_row_write_lasting(entry);
    entry_row_write_changing(entry, wait, DB_POWER_SAFE);
    entry->registry->hooks->edited(entry);
}

static int admit(struct sandbox *sandbox, struct err *e)
{
    const struct entry *entry = sandbox->owner;

    if (!sandbox->session && entry->registry->draining && sandbox->state == SANDBOX_STOPPED)
        return err_set(e, HOST_FULL, "the host is being drained, and starts no sandbox");
    if (entry->registry->hooks->admit(entry, e) < 0)
        return -1;
    return sandbox->session || sandbox->state == SANDBOX_PAUSED
               ? 0
               : slots_check_room(entry->registry, 1, e);
}

static char *name_key(const char *tenant, const char *name)
{
    return mem_printf("%s/%s", tenant, name);
}

static void unlist(struct map *map, const char *key, const struct entry *entry)
{
    if (map_get(map, key) == entry)
        map_remove(map, key);
}

static bool may_launch(struct sandbox *sandbox)
{
    struct entry *entry = sandbox->owner;

    return (sandbox->state == SANDBOX_DELETING || slot_request(entry)) &&
           entry->registry->hooks->may_launch(entry) && !entry->saving.pending;
}

static bool may_serve(struct sandbox *sandbox)
{
    const struct entry *entry = sandbox->owner;

    return !entry->saving.pending && entry->registry->hooks->may_serve(entry);
}

static void forget(struct entry *entry)
{
    struct registry *registry = entry->registry;

    db_run(registry->db, NULL, DB_PROCESS_SAFE, "DELETE FROM sandboxes WHERE id = ?", "t",
           entry->sandbox->id);
    activity_forget(registry->activity, entry->sandbox->id);
    if (entry->name) {
        auto_free char *key = name_key(entry->tenant, entry->name);

        unlist(&registry->by_name, key, entry);
        unlist(&registry->by_session, entry->name, entry);
    }
    map_remove(&registry->by_id, entry->sandbox->id);
    TAILQ_REMOVE(&registry->entries, entry, link);
    db_abandon(&entry->saving);
    entry_free(entry);
}

void registry_record(const struct entry *entry, struct activity_event event)
{
    event.sandbox = entry->sandbox->id;
    event.session = entry->sandbox->session;
    event.tenant = entry->tenant;
    activity_record(entry->registry->activity, &event);
}

static void report_state(const struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    const struct log_fields about = {.sandbox = sandbox->id, .session = sandbox->session};
    const struct err *reason = sandbox->reason;
    struct activity_event event = {.detail = reason ? reason->text : NULL};

    /* These reasons quote the command's output, which is for the sandbox's own log alone. */
    if (reason && reason->code == SANDBOX_HOOK_FAILED)
        event.detail = "its startup command failed";
    if (reason && reason->code == SANDBOX_FINISH_FAILED)
        event.detail = "in place of a deletion, because its finish command failed";
    if (sandbox->state == SANDBOX_RUNNING) {
        event.kind = "sandbox.running";
        log_info(&about, "sandbox running", .policy = entry->policy_name);
    } else if (sandbox->state == SANDBOX_PAUSED) {
        event.kind = "sandbox.paused";
        event.detail =
            sandbox->facts.is_asleep ? "after its idle time, to keep its processes" : NULL;
        log_info(&about, "sandbox paused");
    } else if (sandbox->state == SANDBOX_STOPPED) {
        event.kind = "sandbox.stopped";
        log_write(!reason || reason->code == SANDBOX_ASKED_TO_STOP ? LOG_INFO : LOG_WARNING,
                  "sandbox stopped", &about, &(struct log_fields){.reason = event.detail});
    } else if (sandbox->state == SANDBOX_DELETED && entry->has_moved) {
        event = (struct activity_event){.kind = "sandbox.moved"};
        log_info(&about, "sandbox moved");
    } else if (sandbox->state == SANDBOX_DELETED) {
        event.kind = "sandbox.deleted";
        log_info(&about, "sandbox deleted", .reason = event.detail);
    }
    if (event.kind)
        registry_record(entry, event);
}

static void tell_of_hindrance(struct entry *entry, const struct err *why)
{
    TAILQ_FOREACH_SAFE (watch, &entry->registry->watches, link)
        if (watch->hindered)
            watch->hindered(watch, entry, why);
}

static void on_hook_ended(struct sandbox *sandbox, const struct hook_report *report)
{
    const struct entry *entry = sandbox->owner;

    if (report->failure)
        log_warning(NULL, "a command of the policy failed", .session = sandbox->session,
                    .sandbox = sandbox->id, .reason = report->name, .error = report->failure);
    registry_record(entry, (struct activity_event){.kind = report->name,
                                                   .outcome = report->failure ? "error" : "ok",
                                                   .detail = report->failure,
                                                   .output = report->output,
                                                   .duration_ms = report->duration_ms});
}

static void on_service_changed(struct sandbox *sandbox, const struct service_report *report)
{
    registry_record(sandbox->owner,
                    (struct activity_event){.kind = report->event,
                                            .call = report->name,
                                            .outcome = report->failure ? "error" : "ok",
                                            .detail = report->failure,
                                            .output = report->output});
}

static void on_spared(struct sandbox *sandbox, const struct err *why)
{
    static const char text[] =
        "the sandbox was not deleted, since its finish command has not worked";
    struct entry *entry = sandbox->owner;

    log_warning(NULL, text, .sandbox = sandbox->id, .session = sandbox->session);
    registry_record(entry, (struct activity_event){.kind = "warning", .detail = text});
    tell_of_hindrance(entry, why);
}

static void on_memory_killed(struct sandbox *sandbox, uint64_t count)
{
    auto_free char *detail =
        mem_printf("the kernel killed %" PRIu64 " process%s at the memory limit of %s", count,
                   count == 1 ? "" : "es", size_format(sandbox->policy->resources.memory).text);

    registry_record(sandbox->owner,
                    (struct activity_event){.kind = "sandbox.out_of_memory", .detail = detail});
}

static void on_launcher_failed(struct sandbox *sandbox, const struct err *failure, bool persists)
{
    struct entry *entry = sandbox->owner;

    log_error(NULL, "the launcher failed, and will be asked again", .sandbox = sandbox->id,
              .error = failure->text);
    if (persists)
        tell_of_hindrance(entry, failure);
}

static void on_network_trouble(struct sandbox *sandbox, const char *kind, const char *text)
{
    registry_record(sandbox->owner, (struct activity_event){.kind = kind, .detail = text});
}

static void report_room(struct entry *entry)
{
    bool is_asleep = entry->sandbox->facts.is_asleep;
    bool is_computing = sandbox_is_computing(entry->sandbox);
    struct registry_watch *watch;

    if ((is_asleep && !entry->was_asleep) || (!is_computing && entry->was_computing))
        TAILQ_FOREACH (watch, &entry->registry->watches, link)
            if (watch->room_changed)
                watch->room_changed(watch);
    entry->was_asleep = is_asleep;
    entry->was_computing = is_computing;
}

static void on_changed(struct sandbox *sandbox)
{
    struct entry *entry = sandbox->owner;
    struct registry *registry = entry->registry;

    registry->hooks->changed(entry);
    if (sandbox->state != entry->reported) {
        entry->reported = sandbox->state;
        report_state(entry);
        TAILQ_FOREACH_SAFE (watch, &registry->watches, link)
            watch->changed(watch, entry);
    }
    report_room(entry);
    if (sandbox->state == SANDBOX_STOPPED || sandbox->state == SANDBOX_DELETED ||
        (entry->slot == SLOT_AWAITED && sandbox->state != SANDBOX_STARTING))
        slot_release(entry);
    if (sandbox->state == SANDBOX_DELETED)
        forget(entry);
    else
        save(entry);
    slots_balance(registry);
}

/* `entry` has its sandbox and what the row says of it. */
static void add(struct registry *registry, struct entry *entry)
{
    struct sandbox *sandbox = entry->sandbox;
    struct entry *older = TAILQ_LAST(&registry->entries, entry_list);

    entry->registry = registry;
    entry->reported = entry->saved = sandbox->state;
    entry->saved_disk = sandbox->facts.has_disk;
    entry->saving.done = on_saved;
    sandbox->owner = entry;
    sandbox->tenant = entry->tenant;
    sandbox->entry = &entry->command;
    registry->last_created_us = MAX(registry->last_created_us, entry->created_us);
    while (older && older->created_us > entry->created_us)
        older = TAILQ_PREV(older, entry_list, link);
    if (older)
        TAILQ_INSERT_AFTER(&registry->entries, older, entry, link);
    else
        TAILQ_INSERT_HEAD(&registry->entries, entry, link);
    map_put(&registry->by_id, sandbox->id, entry);
    if (sandbox->session) {
        map_put(&registry->by_session, sandbox->session, entry);
    } else if (entry->name) {
        auto_free char *key = name_key(entry->tenant, entry->name);

        map_put(&registry->by_name, key, entry);
    }
}

int registry_find_image(const struct registry *registry, const char *tenant,
                        const struct policy *policy, struct image *image, struct err *e)
{
    if (!policy->snapshot)
        return registry->hooks->load_image(tenant, policy->image, image, e);
    if (registry->hooks->load_snapshot(tenant, policy->snapshot, image, e) < 0)
        return -1;
    image_fit_disk(image, policy->resources.disk);
    return 0;
}

int registry_check_room(const struct registry *registry, const struct entry_spec *spec,
                        uint32_t count, struct err *e)
{
    if (registry->draining)
        return err_set(e, HOST_FULL, "the host is being drained, and starts no sandbox");
    return registry->hooks->check_room(spec, count, e) < 0 ? -1
                                                           : slots_check_room(registry, count, e);
}

struct entry *registry_create(struct registry *registry, const struct entry_spec *spec,
                              struct err *e)
{
    struct image image;

    if (spec->name && !spec->is_session && registry_find(registry, spec->tenant, spec->name)) {
        err_set(e, EEXIST,
                "a sandbox is already named \"%s\"; choose another name, or reuse that one",
                spec->name);
        return NULL;
    }
    if (registry->hooks->check_volumes(spec->tenant, spec->policy, e) < 0 ||
        registry_find_image(registry, spec->tenant, spec->policy, &image, e) < 0)
        return NULL;

    struct entry *entry = mem_new(struct entry);
    *entry = (struct entry){
        .sandbox = sandbox_new(&registry->host, policy_copy(spec->policy), &image),
        .tenant = mem_strdup(spec->tenant),
        .name = spec->name ? mem_strdup(spec->name) : NULL,
        .policy_name = mem_strdup(spec->policy_name),
        .labels = spec->labels ? cJSON_Duplicate(spec->labels, true) : cJSON_CreateObject(),
        .created_us = MAX(clock_wall_us(), registry->last_created_us + 1),
        .is_unbound = spec->is_unbound,
    };
    for (size_t i = 0; spec->command && i < spec->command->count; i++)
        strings_add(&entry->command, spec->command->items[i]);
    if (spec->runs_image)
        image_add_command(&entry->sandbox->image, &entry->command);
    entry->sandbox->session = spec->is_session ? mem_strdup(spec->name) : NULL;
    entry->sandbox->facts.is_kept = spec->name != NULL;
    snprintf(entry->sandbox->facts.parent, ID_LENGTH + 1, "%s", spec->parent ?: "");
    add(registry, entry);
    /* A warm sandbox would be wasted on one that is refused. */
    if (!spec->will_share && admit(entry->sandbox, &(struct err){0}) == 0) {
        map_remove(&registry->by_id, entry->sandbox->id);
        registry->hooks->offer(entry->sandbox);
        map_put(&registry->by_id, entry->sandbox->id, entry);
    }
    registry_record(entry, (struct activity_event){.kind = "sandbox.created",
                                                   .caller = spec->caller,
                                                   .image = entry->sandbox->image.name,
                                                   .snapshot = spec->policy->snapshot,
                                                   .parent = spec->parent,
                                                   .policy = entry->policy_name,
                                                   .detail = spec->is_session ? NULL : spec->name});
    return entry;
}

void registry_adopt(struct registry *registry, struct entry *entry)
{
    entry->sandbox->facts.provisional = PROVISIONAL_NOT;
    add(registry, entry);
    registry->hooks->changed(entry);
    registry_save(entry, NULL);
}

static int restore(struct registry *registry, const cJSON *row, struct err *e)
{
    struct entry *entry = entry_row_read(row, &registry->host, e);

    if (!entry)
        return -1;
    add(registry, entry);

    const struct sandbox_facts *facts = &entry->sandbox->facts;
    if (facts->provisional == PROVISIONAL_UNTIL_ANSWERED ||
        (facts->provisional == PROVISIONAL_UNTIL_SET_UP && !facts->has_disk))
        sandbox_delete(entry->sandbox, "because the request that was making it was cut short");
    if (entry->sandbox->state != SANDBOX_STOPPED || sandbox_is_deleting(entry->sandbox))
        slot_take(entry);
    return 0;
}

int registry_open(struct registry *registry, const struct registry_hooks *hooks, struct db *db,
                  int launcher, int images, struct err *e)
{
    auto_json cJSON *rows = db_load(db, "SELECT * FROM sandboxes ORDER BY created_us", e);
    const cJSON *row;

    *registry = (struct registry){
        .hooks = hooks, .db = db, .images = images, .activity = rows ? activity_open(db, e) : NULL};
    if (!registry->activity)
        return -1;
    launch_queue_init(&registry->host.launches, launcher);
    registry->host.admit = admit;
    registry->host.may_launch = may_launch;
    registry->host.may_serve = may_serve;
    registry->host.find_volume = hooks->find_volume;
    registry->host.changed = on_changed;
    registry->host.hook_ended = on_hook_ended;
    registry->host.service_changed = on_service_changed;
    registry->host.spared = on_spared;
    registry->host.memory_killed = on_memory_killed;
    registry->host.launcher_failed = on_launcher_failed;
    registry->host.network_trouble = on_network_trouble;
    TAILQ_INIT(&registry->entries);
    TAILQ_INIT(&registry->watches);
    TAILQ_INIT(&registry->holding);
    TAILQ_INIT(&registry->waiting);
    cJSON_ArrayForEach (row, rows)
        if (restore(registry, row, e) < 0)
            return -1;
    return 0;
}

static struct entry *find_named(const struct map *map, const char *key)
{
    struct entry *entry = map_get(map, key);

    return entry && !sandbox_is_deleting(entry->sandbox) ? entry : NULL;
}

struct entry *registry_find_session(const struct registry *registry, const char *session)
{
    return find_named(&registry->by_session, session);
}

struct entry *registry_find(const struct registry *registry, const char *tenant,
                            const char *id_or_name)
{
    auto_free char *key = name_key(tenant ? tenant : "", id_or_name);
    struct entry *const candidates[] = {map_get(&registry->by_id, id_or_name),
                                        find_named(&registry->by_name, key),
                                        registry_find_session(registry, id_or_name)};

    for (size_t i = 0; i < COUNT(candidates); i++)
        if (candidates[i] && (!tenant || strcmp(candidates[i]->tenant, tenant) == 0))
            return candidates[i];
    return NULL;
}

void registry_watch(struct registry *registry, struct registry_watch *watch)
{
    TAILQ_INSERT_TAIL(&registry->watches, watch, link);
}

void registry_unwatch(struct registry *registry, struct registry_watch *watch)
{
    TAILQ_REMOVE(&registry->watches, watch, link);
}
