#include "core/entry_row.h"

#include <stdio.h>

/* A command may have outlived the last daemon; its caller needs time to come back for it. */
#define RECOVERY_GRACE_MS 30000

#define FACT(member)                                    \
    {                                                   \
#member, offsetof(struct sandbox_facts, member) \
    }

static const struct {
    const char *key;
    size_t offset;
} counts[] = {
    FACT(disk_bytes),    FACT(cpu_ms),          FACT(running_ms), FACT(run_started_ms),
    FACT(idle_since_ms), FACT(paused_since_ms), FACT(paused_ms),  FACT(deadline_ms),
    FACT(egress_bytes),  FACT(memory_kills),
};

static char *print_and_free(cJSON *value)
{
    char *text = json_to_text(value);

    cJSON_Delete(value);
    return text;
}

static cJSON *write_facts(const struct sandbox *sandbox)
{
    const struct sandbox_facts *facts = &sandbox->facts;
    cJSON *json = cJSON_CreateObject();

    for (size_t i = 0; i < COUNT(counts); i++)
        json_set_count(json, counts[i].key,
                       *(const uint64_t *)((const char *)facts + counts[i].offset));
    json_set_count(json, "has_disk", sandbox_counts_on_disk(sandbox));
    json_set_count(json, "at_deadline", facts->at_deadline);
    json_set_count(json, "provisional", facts->provisional);
    json_set_count(json, "is_kept", facts->is_kept);
    json_set_count(json, "is_asleep", facts->is_asleep);
    json_set_count(json, "was_stopping",
                   sandbox->retirement >= RETIRE_STOP && !sandbox->retires_for_deadline);
    json_set_count(json, "has_finished", facts->has_finished);
    json_set_count(json, "has_shared", facts->has_shared);
    json_set_text(json, "base", facts->base);
    json_set_text(json, "parent", facts->parent);
    return json;
}

/* Database format 2 had none of those from `provisional` on, so their defaults follow from the
 * rest. */
static struct sandbox_facts read_facts(const cJSON *json, bool is_named)
{
    struct sandbox_facts facts = {0};

    for (size_t i = 0; i < COUNT(counts); i++)
        *(uint64_t *)((char *)&facts + counts[i].offset) = json_get_count(json, counts[i].key, 0);
    facts.has_disk = json_get_count(json, "has_disk", 0);
    facts.at_deadline = (enum deadline_action)json_get_count(json, "at_deadline", 0);
    facts.provisional = (enum provisional)json_get_count(json, "provisional", 0);
    facts.is_asleep = json_get_count(json, "is_asleep", 0);
    facts.was_stopping = json_get_count(json, "was_stopping", 0);
    facts.is_kept = json_get_count(json, "is_kept", is_named || facts.deadline_ms);
    facts.has_finished = json_get_count(json, "has_finished", !facts.run_started_ms);
    facts.has_shared = json_get_count(json, "has_shared", 0);
    snprintf(facts.base, sizeof facts.base, "%s", json_text_or(json, "base", ""));
    snprintf(facts.parent, sizeof facts.parent, "%s", json_text_or(json, "parent", ""));
    return facts;
}

static void set_column(cJSON *row, const char *column, cJSON *value)
{
    auto_free char *text = print_and_free(value);

    json_set_text(row, column, text);
}

static cJSON *describe(const struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    cJSON *row = cJSON_CreateObject();

    json_set_text(row, "id", sandbox->id);
    json_set_text(row, "tenant", entry->tenant);
    json_set_text(row, "name", entry->name);
    json_set_count(row, "is_session", sandbox->session != NULL);
    json_set_count(row, "is_unbound", entry->is_unbound);
    json_set_count(row, "created_us", entry->created_us);
    json_set_text(row, "policy_name", entry->policy_name);
    json_set_text(row, "record", sandbox->disk_id);
    set_column(row, "policy", policy_to_stored(sandbox->policy));
    set_column(row, "image", image_to_json(&sandbox->image));
    set_column(row, "labels", cJSON_Duplicate(entry->labels, true));
    set_column(row, "entry", json_from_texts(&entry->command));
    set_column(row, "facts", write_facts(sandbox));
    return row;
}

void entry_row_write_lasting(const struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    auto_json cJSON *row = describe(entry);

    db_run(
        entry->registry->db, NULL, DB_PROCESS_SAFE,
        "INSERT INTO sandboxes (id, tenant, name, is_session, is_unbound, created_us, policy_name,"
        " policy, record, image, labels, entry) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET policy_name = ?7, policy = ?8, record = ?9, image = ?10,"
        " labels = ?11",
        "tttnnntttttt", sandbox->id, entry->tenant, entry->name,
        (uint64_t)(sandbox->session != NULL), (uint64_t)entry->is_unbound, entry->created_us,
        entry->policy_name, json_get_text(row, "policy"), sandbox->disk_id,
        json_get_text(row, "image"), json_get_text(row, "labels"), json_get_text(row, "entry"));
}

void entry_row_write_changing(const struct entry *entry, struct db_wait *wait,
                              enum db_safety safety)
{
    const struct sandbox *sandbox = entry->sandbox;
    auto_free char *facts = print_and_free(write_facts(sandbox));
    auto_free char *shares = print_and_free(json_from_texts(&sandbox->shares));

    db_run(entry->registry->db, wait, safety,
           "UPDATE sandboxes SET state = ?, in_use = ?, facts = ?, metadata = ?, shares = ?"
           " WHERE id = ?",
           "tntttt",
           sandbox_state_name(sandbox_is_deleting(sandbox) ? SANDBOX_DELETING : sandbox->state),
           (uint64_t)sandbox_is_expected_in_use(sandbox), facts, sandbox->metadata, shares,
           sandbox->id);
}

static enum sandbox_state state_of(const cJSON *row)
{
    for (enum sandbox_state state = SANDBOX_STOPPED; state <= SANDBOX_DELETING; state++)
        if (json_text_is(row, "state", sandbox_state_name(state)))
            return state;
    /* An unknown state counts as running, which can never lead to a deletion. */
    return SANDBOX_RUNNING;
}

static cJSON *parse_column(const cJSON *row, const char *column, struct err *e)
{
    const char *text = json_get_text(row, column);

    return json_parse(span_of(text ? text : "null"), JSON_STRICT, e);
}

static struct sandbox *read_sandbox(const cJSON *row, struct sandbox_host *host, struct err *e)
{
    auto_json cJSON *resolved = parse_column(row, "policy", e);
    auto_json cJSON *manifest = parse_column(row, "image", e);
    auto_json cJSON *noted = parse_column(row, "facts", e);
    auto_json cJSON *shares = parse_column(row, "shares", e);
    struct policy *policy = resolved && noted ? policy_from_stored(resolved, e) : NULL;
    const struct sandbox_facts facts = read_facts(noted, json_get_text(row, "name") != NULL);
    struct image image = {0};

    if (!policy || !image_from_json(manifest, &image)) {
        policy_free(policy);
        image_free(&image);
        err_wrap(e, "the database's row for sandbox %s is damaged", json_get_text(row, "id"));
        return NULL;
    }

    struct sandbox *sandbox = sandbox_new(host, policy, &image);
    sandbox->session = json_get_count(row, "is_session", 0) ? json_copy_text(row, "name") : NULL;
    sandbox->metadata = json_copy_text(row, "metadata");
    json_add_texts_to(&sandbox->shares, shares);
    sandbox_recover(sandbox, json_get_text(row, "id"), json_get_text(row, "record"), state_of(row),
                    &facts, json_get_count(row, "in_use", 0) ? RECOVERY_GRACE_MS : 0);
    return sandbox;
}

struct entry *entry_row_read(const cJSON *row, struct sandbox_host *host, struct err *e)
{
    struct sandbox *sandbox = read_sandbox(row, host, e);

    if (!sandbox)
        return NULL;

    auto_json cJSON *command = parse_column(row, "entry", e);
    cJSON *labels = parse_column(row, "labels", e);
    struct entry *entry = mem_new(struct entry);
    *entry = (struct entry){.sandbox = sandbox,
                            .tenant = json_copy_text(row, "tenant"),
                            .name = json_copy_text(row, "name"),
                            .policy_name = json_copy_text(row, "policy_name"),
                            .labels = labels ? labels : cJSON_CreateObject(),
                            .created_us = json_get_count(row, "created_us", 0),
                            .is_unbound = json_get_count(row, "is_unbound", 0)};
    json_add_texts_to(&entry->command, command);
    return entry;
}

void entry_export(const struct entry *entry, cJSON *json)
{
    cJSON *row = describe(entry);

    cJSON_AddItemToObject(json, "facts", cJSON_DetachItemFromObjectCaseSensitive(row, "facts"));
    set_column(json, "row", row);
}

struct entry *entry_import(struct registry *registry, const cJSON *json,
                           const struct entry_disk *disk, struct err *e)
{
    auto_json cJSON *row = json_parse(span_of(json_get_text(json, "row") ?: ""), JSON_STRICT, e);

    if (!row)
        return NULL;
    json_set_text(row, "facts", json_get_text(json, "facts"));
    json_set_text(row, "state", "stopped");
    if (disk->id) {
        json_replace(row, "record", cJSON_CreateString(disk->id));
        json_replace(row, "image", cJSON_CreateString(disk->image));
    }

    struct entry *entry = entry_row_read(row, &registry->host, e);
    if (!entry)
        return NULL;

    struct sandbox_facts *facts = &entry->sandbox->facts;
    entry->registry = registry;
    facts->has_disk = disk->exists;
    facts->disk_bytes = disk->id ? disk->bytes : facts->disk_bytes;
    facts->run_started_ms = facts->paused_since_ms = facts->paused_ms = 0;
    facts->is_asleep = false;
    return entry;
}

void entry_free(struct entry *entry)
{
    sandbox_free(entry->sandbox);
    cJSON_Delete(entry->labels);
    strings_free(&entry->command);
    free(entry->tenant);
    free(entry->name);
    free(entry->policy_name);
    free(entry);
}
