/* A sandbox's record: its entry in the directory. docs/reference/fleet.md describes the members. */
#include "core/entry_row.h"
#include "parts.h"

bool record_is_mine(const struct fleet *fleet, const cJSON *record)
{
    return json_text_is(record, "host", fleet->host);
}

bool record_is_here(const struct fleet *fleet, const char *id, const cJSON *record)
{
    return record_is_mine(fleet, record) &&
           (known_get(fleet, KIND_SANDBOX, id) || registry_find(fleet->registry, NULL, id));
}

bool record_is_from_a_backup(const struct fleet *fleet, const char *id)
{
    auto_free char *key = directory_key(KIND_SANDBOX, id);

    return fleet_is_lone_host(fleet) ||
           directory_revision_of(fleet->directory, key) <= fleet->restored_at;
}

bool record_is_live(const cJSON *record)
{
    return record && !json_text_is(record, "state", "stopped");
}

/* A record that was handed over says "stopped", so a live one was written by this host. */
bool record_is_of_a_failed_start(const struct fleet *fleet, const char *id, const cJSON *record)
{
    return record_is_live(record) && !json_get(record, "save") &&
           !record_is_from_a_backup(fleet, id);
}

/* No tenant's name has an @. */
char *name_key(const char *tenant, const char *name, bool is_session)
{
    return mem_printf("%s/%s", is_session ? "@" : tenant, name);
}

char *record_name_key(const cJSON *record)
{
    const char *name = json_get_text(record, "name");

    return name ? name_key(json_get_text(record, "tenant"), name, json_is_true(record, "session"))
                : NULL;
}

cJSON *record_describe(const struct fleet *fleet, const struct entry *entry, bool is_live)
{
    const struct sandbox *sandbox = entry->sandbox;
    cJSON *record = cJSON_CreateObject();

    entry_export(entry, record);
    json_set_text(record, "id", sandbox->id);
    json_set_text(record, "host", fleet->host);
    json_set_text(record, "tenant", entry->tenant);
    json_set_text(record, "name", entry->name);
    cJSON_AddBoolToObject(record, "session", sandbox->session != NULL);
    json_set_count(record, "created_us", entry->created_us);
    json_set_text(record, "state",
                  !is_live                           ? "stopped"
                  : sandbox->state == SANDBOX_PAUSED ? "paused"
                                                     : "running");
    if (is_live && sandbox_is_at_rest(sandbox))
        cJSON_AddTrueToObject(record, "asleep");
    json_set_count(record, "millicores", sandbox->policy->resources.millicores);
    json_set_count(record, "memory", sandbox->policy->resources.memory);
    json_set_count(record, "disk", sandbox->policy->resources.disk);
    json_set_count(record, "used", is_live ? 0 : sandbox->facts.disk_bytes);
    json_set_count(record, "ran_ms", sandbox->facts.running_ms);
    json_set_count(record, "deadline_ms", sandbox->facts.deadline_ms);
    json_set_count(record, "at_deadline", sandbox->facts.at_deadline);
    cJSON_AddItemToObject(record, "layers", json_from_texts(&sandbox->image.layers));
    if (sandbox->policy->snapshot)
        json_set_text(record, "snapshot", sandbox->policy->snapshot);
    if (policy_has_checkpoints(sandbox->policy))
        cJSON_AddTrueToObject(record, "checkpoints");
    if (sandbox->policy->volume_count)
        cJSON_AddItemToObject(record, "volumes",
                              volumes_list_ids(fleet, entry->tenant, sandbox->policy));
    cJSON_AddItemToObject(record, "previews", previews_export(fleet->services->previews, entry));
    return record;
}

static bool has_all_of(const cJSON *whole, const cJSON *part)
{
    const cJSON *member;

    cJSON_ArrayForEach (member, part)
        if (strcmp(member->string, "facts") != 0 &&
            !cJSON_Compare(member, json_get(whole, member->string), true))
            return false;
    return true;
}

/* The facts change with every command, so they are written only along with something else. */
bool records_say_the_same(const cJSON *a, const cJSON *b)
{
    return has_all_of(a, b) && has_all_of(b, a);
}

cJSON *record_describe_save(const struct entry *entry, const struct image *image)
{
    const struct sandbox *sandbox = entry->sandbox;
    auto_json cJSON *manifest = image_to_json(image);
    auto_free char *text = json_to_text(manifest);
    cJSON *save = cJSON_CreateObject();

    json_set_text(save, "record", sandbox->disk_id); /* the format's name for a disk's id */
    json_set_count(save, "ran_ms", sandbox_running_ms(sandbox));
    json_set_count(save, "bytes", sandbox_disk_used(sandbox));
    json_set_count(save, "at_ms", clock_wall_ms());
    json_set_text(save, "image", text);
    cJSON_AddItemToObject(save, "layers", json_from_texts(&image->layers));
    return save;
}

/* `current` is no proof: it may have run outside the fleet, or since etcd's backup was made. */
bool record_save_matches(const cJSON *save, const struct entry *entry)
{
    return json_text_is(save, "record", entry->sandbox->disk_id) &&
           json_get_count(save, "ran_ms", UINT64_MAX) == sandbox_running_ms(entry->sandbox);
}

struct entry *record_to_entry(const struct fleet *fleet, const cJSON *record, struct err *e)
{
    const cJSON *save = json_get(record, "save");
    /* One that had files and has no copy must not get an empty disk. */
    const struct entry_disk disk = {save || !json_is_true(record, "current"),
                                    json_get_text(save, "record"), json_get_text(save, "image"),
                                    json_get_count(save, "bytes", 0)};

    return entry_import(fleet->registry, record, &disk, e);
}

cJSON *record_pass_on(const cJSON *record, const char *host)
{
    cJSON *copy = cJSON_Duplicate(record, true), *save = json_get(copy, "save");

    json_replace(copy, "host", cJSON_CreateString(host));
    json_replace(copy, "state", cJSON_CreateString("stopped"));
    json_replace(copy, "served", cJSON_CreateFalse());
    json_replace(copy, "asleep", NULL);
    json_replace(copy, "next", NULL);
    json_replace(copy, "next_checkpoint", NULL);
    json_replace(copy, "loose_ends", NULL);
    /* Even an older copy is all that the new owner goes on from, so it is current from now on. */
    if (save) {
        json_replace(copy, "current", cJSON_CreateTrue());
        json_replace(save, "ran_ms", cJSON_Duplicate(json_get(copy, "ran_ms"), false));
    }
    return copy;
}

bool record_remove(struct change *change, const char *id, const cJSON *record)
{
    auto_free char *name = record_name_key(record);

    change_expect(change, KIND_SANDBOX, id);
    change_delete(change, KIND_SANDBOX, id);
    change_delete(change, KIND_HANDOVER, id);
    if (!json_text_is(directory_get(change->directory, KIND_NAME, name), "id", id))
        return false;
    change_expect(change, KIND_NAME, name);
    change_delete(change, KIND_NAME, name);
    return true;
}

void record_evict(struct change *change, const char *id, const cJSON *record, enum keeping keeping)
{
    auto_free char *name = mem_printf("%s/%s", json_get_text(record, "host"), id);
    cJSON *eviction = cJSON_CreateObject();

    cJSON_AddBoolToObject(eviction, "keeps", keeping != KEEP_NEVER);
    cJSON_AddBoolToObject(eviction, "unless_asleep", keeping == KEEP_UNLESS_ASLEEP);
    change_put(change, KIND_EVICTION, name, eviction);
}

void record_leave_notice(struct change *change, const cJSON *record, const char *text,
                         bool has_gaps)
{
    if (!json_is_true(record, "session"))
        return;

    cJSON *notice = cJSON_CreateObject();
    json_set_text(notice, "text", text);
    cJSON_AddBoolToObject(notice, "has_gaps", has_gaps);
    json_set_count(notice, "made_ms", clock_wall_ms());
    change_put(change, KIND_NOTICE, json_get_text(record, "name"), notice);
}
