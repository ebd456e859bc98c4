/*
 * Keeps sparse disks from filling the host's. Below `disk_reserve` nothing new is made, and a
 * sandbox that goes on writing is stopped. Below half of it, so is one that writes at all, and none
 * wakes. The kernel sends no word of a filling disk, so this looks as seldom as is safe, and not at
 * all while no sandbox could write.
 *
 * Among several tenants, the same comes sooner for one that holds much, so that it is stopped while
 * the others still have room.
 */
#include <fcntl.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "base/log.h"
#include "base/units.h"
#include "image/charges.h"
#include "parts.h"

#define FASTEST_BYTES_PER_MS (8 * GiB / 1000)
#define SHORTEST_REST_MS 20
/* Below the reserve, a sandbox may still write this part of it, to delete files or save work. */
#define ALLOWANCES_IN_RESERVE 64

/* Host-wide, and so far quicker to ask for than each sandbox's part of it. */
static uint64_t unwritten_on_host(void)
{
    auto_fd memory = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
    uint64_t dirty, in_flight;

    if (io_read_counter(memory, "Dirty:", &dirty) < 0 ||
        io_read_counter(memory, "Writeback:", &in_flight) < 0)
        return UINT64_MAX;
    return (dirty + in_flight) * KiB;
}

/* What will be free once sandboxes' caches are written out. Exact only if it is below `wanted`. */
static uint64_t space_left(const struct tenants *tenants, uint64_t wanted)
{
    const struct entry *entry;
    struct statvfs space;

    if (statvfs(".", &space) < 0)
        return 0;

    uint64_t left = (uint64_t)space.f_bavail * space.f_frsize;
    /*
     * Asking takes longer with each loop device, and no more can be unwritten than
     * there is memory.
     */
    uint64_t unwritten =
        left > 2 * tenants->host_memory + wanted ? tenants->host_memory : unwritten_on_host();
    if (left > wanted && left - wanted > unwritten)
        return left - unwritten;
    TAILQ_FOREACH (entry, &tenants->registry->entries, link) {
        unwritten = sandbox_disk_unwritten(entry->sandbox);
        left -= MIN(left, unwritten);
    }
    return left;
}

static int refuse(const struct tenants *tenants, struct err *e)
{
    return err_set(e, HOST_FULL,
                   "the host's disk is too full: it keeps a disk_reserve of %s free; delete "
                   "sandboxes or snapshots, or try again later",
                   size_format(tenants->settings->disk_reserve).text);
}

static int refuse_share(const char *tenant, struct err *e)
{
    return err_set(
        e, TENANT_FULL,
        "tenant \"%s\" has filled its share of the host's disk, and the rest is kept for "
        "the others; delete sandboxes, snapshots or images",
        tenant);
}

/* The free space, and the most that a tenant with no ceiling has written. */
struct survey {
    uint64_t left, most;
    bool has_counted; /* each account's `written`; if not, no tenant is near its share */
};

/* With a store, what is at rest is a cache of a bounded size, and may not be here at all. */
static uint64_t count_written(struct tenants *tenants)
{
    const struct settings *settings = tenants->settings;
    const struct entry *entry;
    uint64_t most = 0;

    for (size_t i = 0; i < settings->tenant_count; i++) {
        struct account *account = account_of(tenants, settings->tenants[i].name);

        account->written = (settings->store.url ? 0 : account->snapshot_bytes) +
                           charges_sum(tenants->registry->images, account->name);
    }
    TAILQ_FOREACH (entry, &tenants->registry->entries, link) {
        const struct sandbox *sandbox = entry->sandbox;

        if (sandbox_is_live(sandbox) || sandbox_has_processes(sandbox) || !settings->store.url)
            account_of(tenants, entry->tenant)->written +=
                sandbox_disk_used(sandbox) + sandbox_disk_unwritten(sandbox);
    }
    for (size_t i = 0; i < settings->tenant_count; i++)
        if (!settings->tenants[i].disk)
            most = MAX(most, account_of(tenants, settings->tenants[i].name)->written);
    return most;
}

/* `left` is exact if `bytes` more would pass anyone's limit. */
static struct survey take_survey(struct tenants *tenants, uint64_t bytes)
{
    uint64_t reserve = tenants->settings->disk_reserve;
    struct statvfs space;

    if (tenants->settings->tenant_count == 1 || statvfs(".", &space) < 0)
        return (struct survey){.left = space_left(tenants, reserve + bytes)};

    /* No tenant holds more than is in use, which spares a roomy disk the counting. */
    uint64_t size = (uint64_t)space.f_blocks * space.f_frsize;
    struct survey survey = {.left = space_left(tenants, reserve + bytes + size / SHARE_PARTS)};
    survey.has_counted = survey.left < reserve + bytes + size / SHARE_PARTS;
    survey.most = survey.has_counted ? count_written(tenants) : size - MIN(size, survey.left);
    return survey;
}

/* What counts towards its share. A ceiling takes the place of that. */
static uint64_t written_by(struct tenants *tenants, const struct survey *survey, const char *name)
{
    const struct tenant_settings *tenant =
        survey->has_counted && name ? settings_tenant(tenants->settings, name, NULL) : NULL;

    return tenant && !tenant->disk ? account_of(tenants, name)->written : 0;
}

/* Below this much free space, a tenant that holds `written` adds next to nothing. */
static uint64_t low_mark(const struct tenants *tenants, uint64_t written)
{
    return tenants->settings->disk_reserve + written / SHARE_PARTS;
}

/* Below this, it adds nothing. Otherwise the largest could take the rest by waking repeatedly. */
static uint64_t last_mark(const struct tenants *tenants, const struct survey *survey,
                          uint64_t written)
{
    return written && written == survey->most ? low_mark(tenants, written / 2)
                                              : tenants->settings->disk_reserve / 2;
}

int reserve_admit_bytes(struct tenants *tenants, const char *tenant, uint64_t bytes, struct err *e)
{
    uint64_t coming = bytes + tenants->hooks->unfinished().bytes;
    const struct survey survey = take_survey(tenants, coming);

    if (survey.left < low_mark(tenants, 0) + coming)
        return refuse(tenants, e);
    return survey.left < low_mark(tenants, written_by(tenants, &survey, tenant)) + coming
               ? refuse_share(tenant, e)
               : 0;
}

int reserve_admit_wake(struct tenants *tenants, const char *tenant, struct err *e)
{
    const struct survey survey = take_survey(tenants, 0);

    if (survey.left < last_mark(tenants, &survey, 0))
        return refuse(tenants, e);
    return survey.left < last_mark(tenants, &survey, written_by(tenants, &survey, tenant))
               ? refuse_share(tenant, e)
               : 0;
}

/* A runner that is alone acts only for a user, and a user's coming starts the watch again. */
static bool may_write(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_STARTING ||
           (sandbox->state != SANDBOX_PAUSED && sandbox_has_processes(sandbox) &&
            (sandbox_in_use(sandbox) || sandbox_pids_used(sandbox) != 1));
}

static void stop_if_it_writes(struct tenants *tenants, const struct entry *entry,
                              uint64_t allowance)
{
    struct sandbox *sandbox = entry->sandbox;
    struct tally *tally = tally_of(tenants, entry);
    uint64_t written = sandbox_disk_used(sandbox) + sandbox_disk_unwritten(sandbox);
    uint64_t shared = sandbox_shared_writes(sandbox);

    if (!tally->disk_mark) {
        tally->disk_mark = written;
        tally->shared_mark = shared;
    }
    tally->shared_mark = tally->shared_mark ?: shared;
    if (written <= tally->disk_mark + allowance && shared <= tally->shared_mark + allowance)
        return;

    auto_free char *limit =
        tenants->disk_is_low
            ? mem_printf("the host's disk was down to its disk_reserve of %s",
                         size_format(tenants->settings->disk_reserve).text)
            : mem_printf("tenant \"%s\" had filled its share of the host's disk", entry->tenant);
    auto_free char *why = mem_printf("because it kept writing while %s; its files are kept", limit);
    sandbox_kill(sandbox, why);
}

static void set_low(struct tenants *tenants, bool is_low)
{
    if (is_low && !tenants->disk_is_low)
        log_warning(NULL, "the disk is down to its reserve",
                    .reason = "nothing new is made, and sandboxes that keep writing are stopped");
    tenants->disk_is_low = is_low;
}

static void look(struct timer *timer);

static void rest(struct tenants *tenants, const struct survey *survey)
{
    uint64_t spare = survey->left - MIN(survey->left, last_mark(tenants, survey, survey->most));

    timer_start(&tenants->disk_watch, MAX(spare / FASTEST_BYTES_PER_MS, SHORTEST_REST_MS), look);
}

static void cancel_work(const char *tenant, void *account, void *why)
{
    work_cancel(account, false, why);
}

/* How large an imported archive will be is not known when it is admitted. */
static void cancel_unfinished(struct tenants *tenants, const struct survey *survey)
{
    struct err why = {0};

    if (tenants->disk_is_low) {
        refuse(tenants, &why);
        tenants->hooks->cancel_unfinished(NULL, &why);
        map_each(&tenants->accounts, cancel_work, &why);
        return;
    }
    for (size_t i = 0; survey->has_counted && i < tenants->settings->tenant_count; i++) {
        const char *tenant = tenants->settings->tenants[i].name;

        if (survey->left < low_mark(tenants, written_by(tenants, survey, tenant))) {
            refuse_share(tenant, &why);
            tenants->hooks->cancel_unfinished(tenant, &why);
            work_cancel(account_of(tenants, tenant), false, &why);
        }
    }
}

static void judge(struct tenants *tenants, const struct survey *survey, const struct entry *entry)
{
    uint64_t written = written_by(tenants, survey, entry->tenant);
    uint64_t allowance = tenants->settings->disk_reserve / ALLOWANCES_IN_RESERVE;

    if (survey->left >= low_mark(tenants, written))
        tally_of(tenants, entry)->disk_mark = 0;
    else
        stop_if_it_writes(tenants, entry,
                          survey->left < last_mark(tenants, survey, written) ? 0 : allowance);
}

static void look(struct timer *timer)
{
    struct tenants *tenants = CONTAINER_OF(timer, struct tenants, disk_watch);
    const struct survey survey = take_survey(tenants, 0);
    const struct entry *entry;
    bool has_writers = tenants->hooks->unfinished().count > 0 || tenants->work_count;

    set_low(tenants, survey.left < low_mark(tenants, 0));
    if (has_writers)
        cancel_unfinished(tenants, &survey);
    TAILQ_FOREACH (entry, &tenants->registry->entries, link) {
        if (sandbox_is_live(entry->sandbox) || sandbox_has_processes(entry->sandbox))
            judge(tenants, &survey, entry);
        has_writers = has_writers || may_write(entry->sandbox);
    }
    if (has_writers)
        rest(tenants, &survey);
}

void reserve_watch(struct tenants *tenants)
{
    if (timer_is_set(&tenants->disk_watch))
        return;

    const struct survey survey = take_survey(tenants, 0);
    rest(tenants, &survey);
}
