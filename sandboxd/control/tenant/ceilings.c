/*
 * A live sandbox counts with the whole of its limits, so whatever is admitted can never outgrow a
 * ceiling, and only CPU time has to be watched.
 */
#include <sys/param.h>

#include "base/units.h"
#include "parts.h"

/* How far cpu_time_per_month can be overrun, and so how often it is looked at near its end. */
#define RESOLUTION_MS 100

static void add(struct holdings *held, const struct sandbox *sandbox, bool as_live)
{
    const struct policy *policy = sandbox->policy;

    held->sandboxes++;
    if (as_live) {
        held->live++;
        held->millicores += policy->resources.millicores;
        held->memory += policy->resources.memory;
        held->disk += policy->resources.disk;
    } else if (!sandbox_is_deleting(sandbox)) {
        held->disk += sandbox_disk_used(sandbox);
    }
}

static bool stays_live(const struct sandbox *sandbox)
{
    return sandbox_is_live(sandbox) && !sandbox_is_ending(sandbox);
}

bool keeps_its_room(const struct sandbox *sandbox)
{
    return stays_live(sandbox) && !slot_can_give_way(sandbox);
}

static bool is_live_outside_sessions(const struct sandbox *sandbox)
{
    return keeps_its_room(sandbox) && (!sandbox->session || sandbox_is_computing(sandbox));
}

/* `waking` may be NULL. */
static struct holdings sum(const struct tenants *tenants, const char *tenant,
                           const struct entry *waking, bool (*is_live)(const struct sandbox *))
{
    const struct remote_holdings others =
        tenants->hooks->held_elsewhere(tenant, is_live == stays_live);
    struct holdings held = {others.sandboxes, others.live, others.millicores, others.memory,
                            others.disk + tenants->hooks->snapshot_bytes(tenant) +
                                tenants->hooks->volume_bytes(tenant)};
    const struct entry *entry;

    work_add_holdings(tenants, tenant, &held);
    TAILQ_FOREACH (entry, &tenants->registry->entries, link)
        if (strcmp(entry->tenant, tenant) == 0)
            add(&held, entry->sandbox, entry == waking || is_live(entry->sandbox));
    return held;
}

struct holdings holdings_of(const struct tenants *tenants, const char *tenant)
{
    return sum(tenants, tenant, NULL, stays_live);
}

static int check_amount(const struct tenant_settings *tenant, const char *key, uint64_t ceiling,
                        uint64_t amount, struct unit_text (*format)(uint64_t), struct err *e)
{
    if (!ceiling || amount <= ceiling)
        return 0;
    return err_set(e, TENANT_FULL, "that would take tenant \"%s\" to %s, past its %s ceiling of %s",
                   tenant->name, format(amount).text, key, format(ceiling).text);
}

static int check_disk(const struct tenant_settings *tenant, uint64_t bytes, struct err *e)
{
    if (check_amount(tenant, "disk", tenant->disk, roundup(bytes, MiB), size_format, e) == 0)
        return 0;
    return err_remedy(e, "a live sandbox counts with the whole size of its disk, so stop one, ask "
                         "for a smaller disk, delete sandboxes, snapshots, volumes or images, or "
                         "use `sandboxd image prune`");
}

static int check(const struct tenant_settings *tenant, struct holdings held, struct err *e)
{
    if (tenant->max_sandboxes && held.live > tenant->max_sandboxes)
        return err_set(e, TENANT_FULL,
                       "tenant \"%s\" already runs its max_sandboxes of %u; stop or delete one",
                       tenant->name, tenant->max_sandboxes);
    if (check_amount(tenant, "cpu", tenant->millicores, held.millicores, cpu_format, e) < 0 ||
        check_amount(tenant, "memory", tenant->memory, held.memory, size_format, e) < 0)
        return err_remedy(e, "stop or delete a sandbox, or ask for less");
    return check_disk(tenant, held.disk, e);
}

static bool has_room_limits(const struct tenant_settings *tenant)
{
    return tenant &&
           (tenant->max_sandboxes || tenant->millicores || tenant->memory || tenant->disk);
}

bool tenants_has_ceilings(const struct tenants *tenants, const struct entry *entry)
{
    return !entry->is_unbound &&
           has_room_limits(settings_tenant(tenants->settings, entry->tenant, NULL));
}

static void stop_idle_ones(struct tenants *tenants, const struct tenant_settings *tenant,
                           const struct entry *waking)
{
    while (check(tenant, sum(tenants, tenant->name, waking, stays_live), &(struct err){0}) < 0 &&
           slots_stop_one_idle(tenants->registry, tenant->name))
        continue;
}

/* Another host may have admitted a sandbox on the basis that idle ones here would be stopped. */
void tenants_note_elsewhere(struct tenants *tenants, const char *name)
{
    const struct tenant_settings *tenant = settings_tenant(tenants->settings, name, NULL);

    if (has_room_limits(tenant))
        stop_idle_ones(tenants, tenant, NULL);
    ceilings_watch_cpu(account_of(tenants, name));
}

/* As for the host's slots, sessions' idle sandboxes give way, but only if that is enough. */
static int make_room(struct tenants *tenants, const struct tenant_settings *tenant,
                     const struct entry *entry, struct err *e)
{
    if (check(tenant, sum(tenants, tenant->name, entry, keeps_its_room), e) < 0)
        return -1;
    stop_idle_ones(tenants, tenant, entry);
    return 0;
}

static uint64_t cpu_time_left(struct tenants *tenants, const struct tenant_settings *tenant)
{
    uint64_t used = ledger_month_cpu_ms(tenants, tenant->name);

    return tenant->cpu_ms_per_month - MIN(used, tenant->cpu_ms_per_month);
}

static char *cpu_time_spent(const struct tenant_settings *tenant)
{
    return mem_printf("tenant \"%s\" has spent its cpu_time_per_month of %s; it starts anew on the "
                      "first of the month, by UTC",
                      tenant->name, duration_format(tenant->cpu_ms_per_month).text);
}

static int check_cpu_time(struct tenants *tenants, const struct tenant_settings *tenant,
                          struct err *e)
{
    if (!tenant || !tenant->cpu_ms_per_month || cpu_time_left(tenants, tenant))
        return 0;

    auto_free char *spent = cpu_time_spent(tenant);
    return err_set(e, TENANT_FULL, "%s", spent);
}

int ceilings_admit_work(struct tenants *tenants, const struct tenant_work *work, struct err *e)
{
    const struct tenant_settings *tenant =
        work->is_unbound ? NULL : settings_tenant(tenants->settings, work->tenant, NULL);

    if (!tenant || check_cpu_time(tenants, tenant, e) < 0)
        return tenant ? -1 : 0;
    return work->millicores && has_room_limits(tenant)
               ? make_room(tenants, tenant, NULL, e)
               : tenants_check_disk(tenants, tenant->name, 1, e);
}

int tenants_admit(struct tenants *tenants, const struct entry *entry, struct err *e)
{
    const struct sandbox *sandbox = entry->sandbox;
    const struct tenant_settings *tenant =
        entry->is_unbound ? NULL : settings_tenant(tenants->settings, entry->tenant, NULL);
    uint64_t copied = sandbox->image.top_is_seed && sandbox->host->launches.copies_disks
                          ? tenants->hooks->layer_bytes(image_top(&sandbox->image))
                          : 0;

    if (check_cpu_time(tenants, tenant, e) < 0)
        return -1;
    if ((sandbox->facts.has_disk ? reserve_admit_wake(tenants, entry->tenant, e)
                                 : reserve_admit_bytes(tenants, entry->tenant, copied, e)) < 0)
        return -1;
    /* A session was checked against the tenant's share of slots when it was claimed. */
    if (!entry->claimed && (sandbox->state != SANDBOX_PAUSED || sandbox->facts.is_asleep) &&
        slot_share_admit(tenants, tenant, sandbox, 1, e) < 0)
        return -1;
    if (sandbox->state == SANDBOX_PAUSED || !has_room_limits(tenant))
        return 0;
    return make_room(tenants, tenant, entry, e);
}

int tenants_check_room(const struct tenants *tenants, const struct entry_spec *spec, uint32_t count,
                       struct err *e)
{
    const struct tenant_settings *tenant =
        spec->is_unbound ? NULL : settings_tenant(tenants->settings, spec->tenant, NULL);

    if (!has_room_limits(tenant))
        return slot_share_admit(tenants, tenant, NULL, count, e);

    struct holdings held = sum(tenants, tenant->name, NULL, keeps_its_room);
    held.live += count;
    held.millicores += (uint64_t)count * spec->policy->resources.millicores;
    held.memory += count * spec->policy->resources.memory;
    held.disk += count * spec->policy->resources.disk;
    if (count > 1 && tenant->max_sandboxes && held.live > tenant->max_sandboxes)
        return err_set(e, TENANT_FULL,
                       "%u more would take tenant \"%s\" past its max_sandboxes of %u; ask for "
                       "fewer, or stop some",
                       count, tenant->name, tenant->max_sandboxes);
    return check(tenant, held, e) < 0 ? -1 : slot_share_admit(tenants, tenant, NULL, count, e);
}

int tenants_admit_change(const struct tenants *tenants, const struct entry *entry,
                         const struct policy *policy, struct err *e)
{
    const struct tenant_settings *tenant = settings_tenant(tenants->settings, entry->tenant, NULL);
    const struct policy *old = entry->sandbox->policy;
    /* A stopped one is checked when it wakes, unless root made it. */
    bool counts = sandbox_is_live(entry->sandbox) || entry->is_unbound;

    if (!tenant || !counts)
        return 0;

    const struct holdings held = sum(tenants, tenant->name, entry, stays_live);
    struct holdings grown = {0};
    if (policy->resources.millicores > old->resources.millicores)
        grown.millicores =
            held.millicores - old->resources.millicores + policy->resources.millicores;
    if (policy->resources.memory > old->resources.memory)
        grown.memory = held.memory - old->resources.memory + policy->resources.memory;
    return check(tenant, grown, e);
}

int tenants_check_disk(const struct tenants *tenants, const char *name, uint64_t bytes,
                       struct err *e)
{
    const struct tenant_settings *tenant =
        name ? settings_tenant(tenants->settings, name, NULL) : NULL;

    return tenant && tenant->disk ? check_disk(tenant, holdings_of(tenants, name).disk + bytes, e)
                                  : 0;
}

int tenants_admit_bytes(struct tenants *tenants, const char *name, uint64_t bytes, struct err *e)
{
    return tenants_check_disk(tenants, name, bytes, e) < 0
               ? -1
               : reserve_admit_bytes(tenants, name, bytes, e);
}

/* A size that could never fit counts as fitting once, so that its session gets the error. */
static uint64_t times_it_fits(uint64_t ceiling, uint64_t held, uint64_t size)
{
    if (!ceiling)
        return UINT32_MAX;
    return size > ceiling ? 1 : (ceiling - MIN(held, ceiling)) / size;
}

uint32_t tenants_session_room(const struct tenants *tenants, const char *name,
                              const struct policy *policy)
{
    const struct tenant_settings *tenant = settings_tenant(tenants->settings, name, NULL);

    uint64_t slots = tenant ? slot_share_on_host(tenants, tenant) : 0;

    if (!slots && !has_room_limits(tenant))
        return UINT32_MAX;

    const struct holdings held = sum(tenants, name, NULL, is_live_outside_sessions);
    uint64_t by_count = times_it_fits(slots, held.live, 1);
    uint64_t by_cpu =
        times_it_fits(tenant->millicores, held.millicores, policy->resources.millicores);
    uint64_t by_memory = times_it_fits(tenant->memory, held.memory, policy->resources.memory);
    return (uint32_t)MIN(by_count, MIN(by_cpu, by_memory));
}

/* Its sandboxes cannot use CPU time faster than their limits allow, so there is no need to poll. */
static void enforce_cpu_time(struct timer *timer)
{
    struct account *account = CONTAINER_OF(timer, struct account, cpu_watch);
    struct tenants *tenants = account->tenants;
    const struct tenant_settings *tenant = settings_tenant(tenants->settings, account->name, NULL);
    const struct entry *entry;
    uint64_t millicores = 0;

    if (!tenant || !tenant->cpu_ms_per_month)
        return;

    uint64_t left = cpu_time_left(tenants, tenant);
    auto_free char *spent = cpu_time_spent(tenant);
    struct err why = {0};

    err_set(&why, SANDBOX_ASKED_TO_STOP, "the sandbox was stopped because %s", spent);
    TAILQ_FOREACH (entry, &tenants->registry->entries, link) {
        struct sandbox *sandbox = entry->sandbox;

        if (strcmp(entry->tenant, account->name) != 0 ||
            (sandbox->state != SANDBOX_STARTING && sandbox->state != SANDBOX_RUNNING))
            continue;
        millicores += sandbox->policy->resources.millicores;
        if (left == 0 && !entry->is_unbound)
            sandbox_retire_as_spent(sandbox, &why);
    }
    if (left == 0)
        work_cancel(account, true, err_new(TENANT_FULL, "%s", spent));
    if (left && millicores)
        timer_start(timer, MAX(left * 1000 / millicores, RESOLUTION_MS), enforce_cpu_time);
}

void ceilings_watch_cpu(struct account *account)
{
    const struct tenant_settings *tenant =
        settings_tenant(account->tenants->settings, account->name, NULL);

    if (tenant && tenant->cpu_ms_per_month)
        timer_start(&account->cpu_watch, 0, enforce_cpu_time);
}
