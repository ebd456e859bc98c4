/* What pulls, imports and builds count as, while they run and afterwards. */
#include <sys/param.h>

#include "image/charges.h"
#include "parts.h"

#define SAVE_INTERVAL_MS 10000

void work_add_holdings(const struct tenants *tenants, const char *tenant, struct holdings *held)
{
    const struct account *account = map_get(&tenants->accounts, tenant);

    held->disk += charges_sum(tenants->registry->images, tenant);
    for (const struct tenant_work *work = account ? LIST_FIRST(&account->work) : NULL; work;
         work = LIST_NEXT(work, link)) {
        held->live += work->millicores > 0;
        held->millicores += work->millicores;
        held->memory += work->memory;
        held->disk += work->disk;
    }
}

void work_cancel(struct account *account, bool spares_roots, const struct err *why)
{
    struct tenant_work *work;

    LIST_FOREACH (work, &account->work, link)
        if (!spares_roots || !work->is_unbound)
            work->cancel(work, why);
}

/* The disk that it holds for a step has just become the layer, so it does not count twice. */
int tenants_check_work(struct tenant_work *work, struct err *e)
{
    const uint64_t disk = work->disk;

    work->disk = 0;

    int result =
        work->is_unbound ? 0 : tenants_check_disk(work->account->tenants, work->tenant, 0, e);
    work->disk = disk;
    return result;
}

int tenants_begin_work(struct tenants *tenants, struct tenant_work *work, uint64_t *room,
                       struct err *e)
{
    const struct tenant_settings *tenant =
        work->is_unbound ? NULL : settings_tenant(tenants->settings, work->tenant, NULL);
    struct account *account = account_of(tenants, work->tenant);
    struct registry *registry = tenants->registry;

    LIST_INSERT_HEAD(&account->work, work, link);
    if (reserve_admit_bytes(tenants, work->tenant, 0, e) < 0 ||
        ceilings_admit_work(tenants, work, e) < 0) {
        LIST_REMOVE(work, link);
        return -1;
    }
    *room = tenant && tenant->disk
                ? tenant->disk - MIN(tenant->disk, holdings_of(tenants, work->tenant).disk)
                : UINT64_MAX;
    id_generate(work->id);
    work->account = account;
    work->started_ms = clock_monotonic_ms();
    work->created_us = registry->last_created_us =
        MAX(clock_wall_us(), registry->last_created_us + 1);
    tenants->work_count++;
    ledger_note_build(work, false);
    reserve_watch(tenants);
    tenants->hooks->work_changed();
    return 0;
}

void tenants_note_use(struct tenant_work *work, uint64_t cpu_ms, uint64_t egress_bytes)
{
    work->cpu_ms += cpu_ms;
    work->egress_bytes += egress_bytes;
    ledger_note_cpu(work->account, cpu_ms);
    /* A build ends with the daemon, and nothing could be read of it afterwards. */
    if (loop_now() - work->saved_at >= SAVE_INTERVAL_MS) {
        work->saved_at = loop_now();
        ledger_note_build(work, false);
    }
    ceilings_watch_cpu(work->account);
}

void tenants_end_work(struct tenant_work *work)
{
    struct account *account = work->account;

    if (!account)
        return;
    ledger_note_build(work, true);
    LIST_REMOVE(work, link);
    work->account = NULL;
    account->tenants->work_count--;
    account->tenants->hooks->work_changed();
}

static void describe(const char *name, void *account, void *all)
{
    const struct tenants *tenants = ((struct account *)account)->tenants;
    uint64_t stored = charges_sum(tenants->registry->images, name);
    struct holdings held = {0};

    work_add_holdings(tenants, name, &held);
    if (!held.disk)
        return;

    cJSON *json = cJSON_AddObjectToObject(all, name);
    json_set_count(json, "stored", stored);
    json_set_count(json, "builds", held.live);
    json_set_count(json, "millicores", held.millicores);
    json_set_count(json, "memory", held.memory);
    json_set_count(json, "disk", held.disk - MIN(held.disk, stored));
}

cJSON *tenants_describe_images(struct tenants *tenants)
{
    cJSON *all = cJSON_CreateObject();

    map_each(&tenants->accounts, describe, all);
    return all;
}

void tenants_add_images_in(const cJSON *json, const char *tenant, bool is_up,
                           struct remote_holdings *held)
{
    const cJSON *own = json_get(json, tenant);

    held->disk += json_get_count(own, "stored", 0);
    if (!is_up)
        return;
    held->live += json_get_count(own, "builds", 0);
    held->millicores += json_get_count(own, "millicores", 0);
    held->memory += json_get_count(own, "memory", 0);
    held->disk += json_get_count(own, "disk", 0);
}
