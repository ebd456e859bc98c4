/*
 * Usage records. Only totals are ever written: a reading replaces the sandbox's row in `meters`,
 * and a trigger adds the difference to `usage` in the same statement. So a reading that is lost
 * is made up for by the next, and one that is repeated adds nothing.
 */
#include <sys/param.h>
#include <time.h>

#include "image/charges.h"
#include "parts.h"

/* Every time zone's days and hours begin on one of these. */
#define PERIOD_MS (15 * 60 * 1000ULL)
#define QUERIES_PER_SECOND 1
#define QUERY_BURST 30
/* In place of a sandbox's `created_us`. */
#define SNAPSHOT_METER 0
#define VOLUME_METER 1
#define IMAGE_METER 2
/* Before the image's name. No sandbox's name has a colon. */
#define BUILD_PREFIX "image:"

/* The part of a record that lies from ?1 to ?2. Rounded so that periods that meet add up. */
#define UP_TO(amount, time) amount " * (" time " - from_ms) / (to_ms - from_ms)"
#define SHARE(amount) \
    "(" UP_TO(amount, "min(to_ms, ?2)") " - " UP_TO(amount, "max(from_ms, ?1)") ")"

struct reading {
    const char *tenant, *sandbox, *name, *state;
    uint64_t created_us, cpu_ms, running_ms, memory_bytes, disk_bytes, egress_bytes;
};

/* No two readings of a meter have the same time, whatever the clock does. */
static uint64_t next_moment(struct tenants *tenants)
{
    return tenants->last_read_ms = MAX(clock_wall_ms(), tenants->last_read_ms + 1);
}

/*
 * Totals fall back when a run's count is lost with the host. A meter follows them only once the
 * sandbox is stopped: until then, the count may just be out of reach.
 */
static void write_reading(struct tenants *tenants, const struct reading *reading, uint64_t now)
{
    db_run(tenants->registry->db, NULL, DB_PROCESS_SAFE,
           "INSERT INTO meters VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
           " read_ms = ?5, state = ?6, cpu_ms = iif(?6 = 'stopped', ?7, max(cpu_ms, ?7)),"
           " running_ms = iif(?6 = 'stopped', ?8, max(running_ms, ?8)), memory_mib = ?9,"
           " disk_mib = ?10, egress_bytes = ?11",
           "tnttntnnnnn", reading->tenant, reading->created_us, reading->sandbox, reading->name,
           now, reading->state, reading->cpu_ms, reading->running_ms,
           (uint64_t)howmany(reading->memory_bytes, MiB),
           (uint64_t)howmany(reading->disk_bytes, MiB), reading->egress_bytes);
}

static uint64_t month_of(uint64_t wall_ms)
{
    time_t seconds = (time_t)(wall_ms / 1000);
    struct tm parts;

    gmtime_r(&seconds, &parts);
    parts = (struct tm){.tm_year = parts.tm_year, .tm_mon = parts.tm_mon, .tm_mday = 1};
    return (uint64_t)timegm(&parts) * 1000;
}

/* Of the CPU time since the last reading. */
static uint64_t share_of_month(const struct tally *tally, uint64_t cpu_ms, uint64_t now)
{
    uint64_t used = cpu_ms - MIN(cpu_ms, tally->cpu_ms), month = month_of(now);

    /* What it had used before its first reading here is another host's to count. */
    if (!tally->read_ms)
        return 0;
    return tally->read_ms >= month ? used : used * (now - month) / (now - tally->read_ms);
}

static struct account *this_months(struct tenants *tenants, const char *tenant, uint64_t now)
{
    struct account *account = account_of(tenants, tenant);

    if (account->month_ms < month_of(now)) {
        account->month_ms = month_of(now);
        account->month_cpu_ms = 0;
    }
    return account;
}

static uint64_t own_month_cpu_ms(struct tenants *tenants, const char *tenant)
{
    uint64_t now = clock_wall_ms(), used = this_months(tenants, tenant, now)->month_cpu_ms;
    const struct entry *entry;

    TAILQ_FOREACH (entry, &tenants->registry->entries, link)
        if (entry->sandbox->state != SANDBOX_STOPPED && strcmp(entry->tenant, tenant) == 0)
            used += share_of_month(tally_of(tenants, entry), sandbox_cpu_ms(entry->sandbox), now);
    return used;
}

uint64_t ledger_month_cpu_ms(struct tenants *tenants, const char *tenant)
{
    return own_month_cpu_ms(tenants, tenant) +
           tenants->hooks->held_elsewhere(tenant, false).month_cpu_ms;
}

cJSON *tenants_month_cpu(struct tenants *tenants)
{
    cJSON *json = cJSON_CreateObject(), *used = cJSON_AddObjectToObject(json, "used_ms");
    auto_strings struct strings names = {0};

    json_set_count(json, "month_ms", month_of(clock_wall_ms()));
    map_keys(&tenants->accounts, "", &names);
    for (size_t i = 0; i < names.count; i++)
        json_set_count(used, names.items[i], own_month_cpu_ms(tenants, names.items[i]));
    return json;
}

uint64_t tenants_month_cpu_in(const cJSON *json, const char *tenant)
{
    bool is_this_months = json_get_count(json, "month_ms", 0) >= month_of(clock_wall_ms());

    return is_this_months ? json_get_count(json_get(json, "used_ms"), tenant, 0) : 0;
}

/* A sandbox that was found dead is "lost": it is unknown how long it held its memory. */
static const char *metered_state(const struct sandbox *sandbox)
{
    if (sandbox->state == SANDBOX_STOPPING && !sandbox->facts.run_started_ms)
        return "lost";
    return sandbox_state_name(sandbox->state);
}

static void read_meter(struct tenants *tenants, const struct entry *entry, uint64_t now)
{
    const struct sandbox *sandbox = entry->sandbox;
    struct tally *tally = tally_of(tenants, entry);
    const struct reading reading = {.tenant = entry->tenant,
                                    .sandbox = sandbox->id,
                                    .name = entry->name,
                                    .state = metered_state(sandbox),
                                    .created_us = entry->created_us,
                                    .cpu_ms = sandbox_cpu_ms(sandbox),
                                    .running_ms = sandbox_running_ms(sandbox),
                                    .memory_bytes = sandbox->policy->resources.memory,
                                    .disk_bytes = sandbox_disk_used(sandbox),
                                    .egress_bytes = sandbox->facts.egress_bytes};

    write_reading(tenants, &reading, now);
    this_months(tenants, entry->tenant, now)->month_cpu_ms +=
        share_of_month(tally, reading.cpu_ms, now);
    tally->read_ms = now;
    if (sandbox->state == SANDBOX_STOPPED || reading.cpu_ms > tally->cpu_ms)
        tally->cpu_ms = reading.cpu_ms;
}

static void await_period(struct tenants *tenants);

void ledger_note_cpu(struct account *account, uint64_t cpu_ms)
{
    this_months(account->tenants, account->name, clock_wall_ms())->month_cpu_ms += cpu_ms;
}

static void read_build(const struct tenant_work *work, const char *state, uint64_t now)
{
    auto_free char *name = mem_printf(BUILD_PREFIX "%s", work->image);
    const struct reading reading = {.tenant = work->tenant,
                                    .sandbox = work->id,
                                    .name = name,
                                    .state = state,
                                    .created_us = work->created_us,
                                    .cpu_ms = work->cpu_ms,
                                    .running_ms = clock_monotonic_ms() - work->started_ms,
                                    .memory_bytes = work->memory,
                                    .egress_bytes = work->egress_bytes};

    write_reading(work->account->tenants, &reading, now);
    await_period(work->account->tenants);
}

static void drop_meter(struct tenants *tenants, const char *tenant, uint64_t created_us)
{
    db_run(tenants->registry->db, NULL, DB_PROCESS_SAFE,
           "DELETE FROM meters WHERE tenant = ? AND created_us = ?", "tn", tenant, created_us);
}

void ledger_note_build(const struct tenant_work *work, bool has_ended)
{
    struct tenants *tenants = work->account->tenants;

    read_build(work, has_ended ? "stopped" : "running", next_moment(tenants));
    if (has_ended)
        drop_meter(tenants, work->tenant, work->created_us);
}

static void read_builds(const char *tenant, void *account, void *now)
{
    const struct tenant_work *work;

    LIST_FOREACH (work, &((struct account *)account)->work, link)
        read_build(work, "running", *(uint64_t *)now);
}

/* Root makes and removes images without the daemon. */
static void read_stocks(const char *tenant, void *account, void *context)
{
    ledger_note_snapshots(account);
}

/* With no tenant, all. Gives the time up to which the records are complete. */
static uint64_t read_live_meters(struct tenants *tenants, const char *tenant)
{
    const struct entry *entry;

    map_each(&tenants->accounts, read_stocks, NULL);

    uint64_t now = next_moment(tenants), complete = now;
    map_each(&tenants->accounts, read_builds, &now);
    TAILQ_FOREACH (entry, &tenants->registry->entries, link) {
        const struct sandbox *sandbox = entry->sandbox;

        if (tenant && strcmp(entry->tenant, tenant) != 0)
            continue;

        const struct tally *tally = tally_of(tenants, entry);
        /* Whether one that is being recovered has been running is not known yet. */
        if (sandbox->recovering)
            complete = MIN(complete, tally->read_ms);
        else if (sandbox->state != SANDBOX_STOPPED || tally->state != SANDBOX_STOPPED)
            read_meter(tenants, entry, now);
        if (sandbox->state == SANDBOX_STARTING || sandbox->state == SANDBOX_RUNNING)
            await_period(tenants);
    }
    return complete;
}

static void on_period_ended(struct timer *timer)
{
    read_live_meters(CONTAINER_OF(timer, struct tenants, metering), NULL);
}

static void await_period(struct tenants *tenants)
{
    timer_ensure(&tenants->metering, PERIOD_MS - clock_wall_ms() % PERIOD_MS, on_period_ended);
}

void ledger_note_sandbox(struct tenants *tenants, const struct entry *entry)
{
    const struct sandbox *sandbox = entry->sandbox;

    /* It was refused, and has used nothing. */
    if (sandbox_is_deleting(sandbox) && !sandbox->facts.has_disk &&
        !tally_of(tenants, entry)->read_ms)
        return;
    if (!sandbox->recovering)
        read_meter(tenants, entry, next_moment(tenants));
    if (sandbox->state == SANDBOX_DELETED)
        drop_meter(tenants, entry->tenant, entry->created_us);
    else if (sandbox_is_live(sandbox))
        await_period(tenants);
}

static void meter_stock(struct account *account, uint64_t meter, uint64_t *last, uint64_t bytes)
{
    const struct reading reading = {
        .tenant = account->name, .state = "stopped", .created_us = meter, .disk_bytes = bytes};

    if (bytes != *last)
        write_reading(account->tenants, &reading, next_moment(account->tenants));
    *last = bytes;
}

void ledger_note_snapshots(struct account *account)
{
    const struct tenant_hooks *hooks = account->tenants->hooks;

    meter_stock(account, SNAPSHOT_METER, &account->snapshot_bytes,
                hooks->snapshot_bytes(account->name));
    meter_stock(account, VOLUME_METER, &account->volume_bytes, hooks->volume_bytes(account->name));
    meter_stock(account, IMAGE_METER, &account->image_bytes,
                charges_sum(account->tenants->registry->images, account->name));
}

static void restore_meter(struct tenants *tenants, const cJSON *row)
{
    const char *tenant = json_get_text(row, "tenant"), *id = json_get_text(row, "sandbox");
    const struct entry *entry = id ? registry_find(tenants->registry, tenant, id) : NULL;
    uint64_t read_ms = json_get_count(row, "read_ms", 0);

    tenants->last_read_ms = MAX(tenants->last_read_ms, read_ms);
    if (entry)
        *tally_of(tenants, entry) = (struct tally){.state = entry->sandbox->state,
                                                   .read_ms = read_ms,
                                                   .cpu_ms = json_get_count(row, "cpu_ms", 0)};
    else if (text_starts_with(json_get_text(row, "name") ?: "", BUILD_PREFIX))
        drop_meter(tenants, tenant, json_get_count(row, "created_us", 0));
    else if (!id && json_get_count(row, "created_us", 0) == IMAGE_METER)
        account_of(tenants, tenant)->image_bytes = json_get_count(row, "disk_mib", 0) * MiB;
    else if (!id && json_get_count(row, "created_us", 0) == VOLUME_METER)
        account_of(tenants, tenant)->volume_bytes = json_get_count(row, "disk_mib", 0) * MiB;
    else if (!id)
        account_of(tenants, tenant)->snapshot_bytes = json_get_count(row, "disk_mib", 0) * MiB;
}

int ledger_open(struct tenants *tenants, struct err *e)
{
    static const char month_so_far[] =
        "WITH month (start) AS (SELECT unixepoch('now', 'start of month') * 1000)"
        " SELECT tenant, start, sum(cpu_ms - " UP_TO(
            "cpu_ms",
            "max(from_ms, start)") ") AS cpu_ms"
                                   " FROM month, usage WHERE to_ms > start GROUP BY tenant";
    struct db *db = tenants->registry->db;
    auto_json cJSON *meters = db_load(db, "SELECT * FROM meters", e);
    auto_json cJSON *totals = meters ? db_load(db, month_so_far, e) : NULL;
    const cJSON *row;

    if (!totals)
        return -1;
    cJSON_ArrayForEach (row, meters)
        restore_meter(tenants, row);
    cJSON_ArrayForEach (row, totals) {
        struct account *account = account_of(tenants, json_get_text(row, "tenant"));

        account->month_ms = json_get_count(row, "start", 0);
        account->month_cpu_ms = json_get_count(row, "cpu_ms", 0);
    }
    return 0;
}

/* A stopped sandbox's disk stays as it is, so its meter tells what the next reading would. */
/* clang-format off */
static const char usage_in_period[] =
    "WITH records AS ("
    "  SELECT * FROM usage WHERE to_ms > ?1 UNION ALL"
    "  SELECT tenant, created_us, sandbox, name, read_ms, ?2, 0, 0, 0, 0, disk_mib, 0 FROM meters"
    "  WHERE state = 'stopped' AND disk_mib > 0),"
    " sums AS MATERIALIZED ("
    "  SELECT tenant, created_us, sandbox, name,"
    "   sum(" SHARE("cpu_ms") ") AS cpu_ms,"
    "   sum(" SHARE("running_ms") ") AS running_ms,"
    "   sum(" SHARE("memory_ms") " * memory_mib) AS memory_mib_ms,"
    "   sum((min(to_ms, ?2) - max(from_ms, ?1)) * disk_mib) AS disk_mib_ms,"
    "   sum(" SHARE("egress_bytes") ") AS egress_bytes"
    "  FROM records WHERE from_ms < ?2 AND ?1 < ?2 AND tenant = coalesce(?3, tenant)"
    "   AND created_us >= ?4 GROUP BY created_us, tenant)"
    "SELECT tenant, NULL AS created_us, NULL AS sandbox, NULL AS name, sum(cpu_ms) AS cpu_ms,"
    "  sum(running_ms) AS running_ms, sum(memory_mib_ms) AS memory_mib_ms,"
    "  sum(disk_mib_ms * (created_us > 2)) AS disk_mib_ms, sum(egress_bytes) AS egress_bytes,"
    "  sum(disk_mib_ms * (created_us = 0)) AS snapshot_mib_ms,"
    "  sum(disk_mib_ms * (created_us = 1)) AS volume_mib_ms,"
    "  sum(disk_mib_ms * (created_us = 2)) AS image_mib_ms"
    " FROM sums WHERE ?4 = 0 GROUP BY tenant UNION ALL"
    " SELECT * FROM (SELECT *, NULL, NULL, NULL FROM sums WHERE created_us > max(?4, 2)"
    "  ORDER BY created_us LIMIT ?5)"
    " ORDER BY created_us, tenant";
/* clang-format on */

struct report {
    struct tenants *tenants;
    const struct usage_query *query;
    struct db_wait saving, *wait;
};

/* On a connection of its own, or every start would wait for a long report. */
static void on_readings_saved(struct db_wait *saving, const cJSON *rows, const struct err *failure)
{
    auto_free struct report *report = CONTAINER_OF(saving, struct report, saving);
    const struct usage_query *query = report->query;
    struct tenants *tenants = report->tenants;
    struct err e = {0};

    if (!failure && !tenants->reader)
        tenants->reader = db_open(&e);
    if (failure || !tenants->reader)
        report->wait->done(report->wait, NULL, failure ? failure : &e);
    else
        db_run(tenants->reader, report->wait, DB_PROCESS_SAFE, usage_in_period, "nntnn",
               query->since_ms, query->until_ms, query->tenant, query->after, query->limit);
}

int tenants_read_usage(struct tenants *tenants, struct usage_query *query, struct db_wait *wait,
                       struct err *e)
{
    if (!query->is_unbound && !bucket_take(&account_of(tenants, query->tenant)->usage_rate,
                                           QUERIES_PER_SECOND, QUERY_BURST))
        return err_set(e, TENANT_FULL,
                       "a tenant may ask for its usage %d times at once, and then once a second",
                       QUERY_BURST);

    uint64_t complete = read_live_meters(tenants, query->tenant);
    query->until_ms = MIN(query->until_ms, complete);

    /* What has been reported must not change, so the readings that it rests on are power-safe. */
    struct report *report = mem_new(struct report);
    *report = (struct report){tenants, query, .saving.done = on_readings_saved, .wait = wait};
    db_run(tenants->registry->db, &report->saving, DB_POWER_SAFE, "SELECT 1", "");
    return 0;
}
