#include "image/sharing.h"
#include "parts.h"

struct account *account_of(struct tenants *tenants, const char *tenant)
{
    struct account *account = map_get(&tenants->accounts, tenant);

    if (!account) {
        account = mem_new(struct account);
        account->tenants = tenants;
        memcpy(account->name, tenant, strnlen(tenant, NAME_MAX_LENGTH));
        map_put(&tenants->accounts, tenant, account);
    }
    return account;
}

struct tally *tally_of(struct tenants *tenants, const struct entry *entry)
{
    struct tally *tally = map_get(&tenants->tallies, entry->sandbox->id);

    if (!tally) {
        tally = mem_new(struct tally);
        map_put(&tenants->tallies, entry->sandbox->id, tally);
        account_of(tenants, entry->tenant);
    }
    return tally;
}

struct tenants *tenants_open(struct registry *registry, const struct tenant_hooks *hooks,
                             struct err *e)
{
    struct tenants *tenants = mem_new(struct tenants);

    tenants->registry = registry;
    tenants->hooks = hooks;
    tenants->host_memory = uv_get_total_memory();
    return keys_load(tenants, e) < 0 || ledger_open(tenants, e) < 0 ? NULL : tenants;
}

bool tenants_is_listed(const struct tenants *tenants, const char *tenant)
{
    return settings_tenant(tenants->settings, tenant, NULL) != NULL;
}

int tenants_check_image(const struct tenants *tenants, const char *tenant,
                        const struct image *image, struct err *e)
{
    return image_check_visible(tenants->settings, tenant, image, e);
}

static void apply_settings(const char *name, void *value, void *context)
{
    struct account *account = value;

    if (!tenants_is_listed(account->tenants, name))
        keys_revoke(account, NULL);
    ceilings_watch_cpu(account);
}

void tenants_reconfigure(struct tenants *tenants, const struct settings *settings)
{
    tenants->settings = settings;
    for (size_t i = 0; i < settings->tenant_count; i++)
        account_of(tenants, settings->tenants[i].name);
    map_each(&tenants->accounts, apply_settings, NULL);
    timer_stop(&tenants->disk_watch);
    reserve_watch(tenants);
}

void tenants_note_sandbox(struct tenants *tenants, const struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;
    struct tally *tally = tally_of(tenants, entry);
    bool has_moved = tally->state != sandbox->state;
    bool may_run = sandbox->state == SANDBOX_STARTING || sandbox->state == SANDBOX_RUNNING;

    tally->state = sandbox->state;
    if (!sandbox_is_live(sandbox))
        tally->disk_mark = 0;
    /* Every change of a stopped sandbox is metered, since it may be a new disk. */
    if (has_moved || (sandbox->state == SANDBOX_STOPPED && sandbox->facts.has_disk))
        ledger_note_sandbox(tenants, entry);
    if (has_moved && may_run)
        ceilings_watch_cpu(account_of(tenants, entry->tenant));
    if (may_run)
        reserve_watch(tenants);
    if (sandbox->state == SANDBOX_DELETED)
        free(map_remove(&tenants->tallies, sandbox->id));
}

void tenants_note_snapshots(struct tenants *tenants, const char *tenant)
{
    ledger_note_snapshots(account_of(tenants, tenant));
    reserve_watch(tenants);
}

static void set_ceiling(cJSON *json, const char *key, double ceiling)
{
    cJSON_AddItemToObject(json, key, ceiling ? cJSON_CreateNumber(ceiling) : cJSON_CreateNull());
}

static cJSON *describe_limits(const struct tenant_settings *tenant)
{
    cJSON *json = cJSON_CreateObject();

    cJSON_AddItemToObject(json, "policies", json_from_texts(&tenant->policies));
    set_ceiling(json, "max_sandboxes", tenant->max_sandboxes);
    set_ceiling(json, "cpu", tenant->millicores / 1000.0);
    set_ceiling(json, "memory_bytes", (double)tenant->memory);
    set_ceiling(json, "disk_bytes", (double)tenant->disk);
    set_ceiling(json, "month_cpu_ms", (double)tenant->cpu_ms_per_month);
    json_set_count(json, "requests_per_second", tenant->requests_per_second);
    json_set_count(json, "max_requests", tenant->max_requests);
    return json;
}

static void describe(const char *name, void *value, void *list)
{
    struct tenants *tenants = ((struct account *)value)->tenants;
    const struct tenant_settings *tenant = settings_tenant(tenants->settings, name, NULL);
    const struct holdings held = holdings_of(tenants, name);
    size_t keys = keys_count(tenants, name);
    size_t snapshots = tenants->hooks->snapshot_count(name);
    size_t volumes = tenants->hooks->volume_count(name);

    if (!tenant && !keys && !snapshots && !volumes && !held.sandboxes)
        return;

    cJSON *json = json_add_object(list);
    json_set_text(json, "name", name);
    cJSON_AddItemToObject(json, "limits", tenant ? describe_limits(tenant) : cJSON_CreateNull());
    json_set_count(json, "keys", keys);
    json_set_count(json, "snapshots", snapshots);
    json_set_count(json, "volumes", volumes);
    json_set_count(json, "sandboxes", held.sandboxes);
    json_set_count(json, "live_sandboxes", held.live);
    cJSON_AddNumberToObject(json, "cpu", (double)held.millicores / 1000);
    json_set_count(json, "memory_bytes", held.memory);
    json_set_count(json, "disk_bytes", held.disk);
    json_set_count(json, "month_cpu_ms", ledger_month_cpu_ms(tenants, name));
}

cJSON *tenants_describe(struct tenants *tenants, const char *only)
{
    cJSON *list = cJSON_CreateArray();

    if (!only)
        map_each(&tenants->accounts, describe, list);
    else if (map_get(&tenants->accounts, only))
        describe(only, map_get(&tenants->accounts, only), list);
    return list;
}

size_t tenants_delete_sandboxes(struct tenants *tenants, const char *tenant)
{
    const struct entry *entry;
    size_t left = 0;

    TAILQ_FOREACH (entry, &tenants->registry->entries, link) {
        if (strcmp(entry->tenant, tenant) == 0) {
            sandbox_delete(entry->sandbox, "with the rest of its tenant's data");
            left++;
        }
    }
    return left;
}
