/* What the files of this folder share. */
#pragma once

#include "loop/bucket.h"
#include "tenant/tenant.h"

/* With no ceiling, a tenant may hold this many parts of the slots or the disk for each that is
 * free. */
#define SHARE_PARTS 4

/* What is kept in memory about a tenant, listed or not. It is never freed. */
struct account {
    char name[NAME_MAX_LENGTH + 1];
    LIST_HEAD(, tenant_request) requests;
    uint32_t request_count;
    struct bucket request_rate, usage_rate;
    uint64_t month_ms, month_cpu_ms; /* when a month began, and the CPU time recorded in it */
    LIST_HEAD(, tenant_work) work;
    uint64_t snapshot_bytes, volume_bytes, image_bytes; /* as last recorded */
    uint64_t written;                                   /* as reserve.c last counted it */
    struct timer cpu_watch;
    struct tenants *tenants;
};

/* What is kept in memory about a sandbox. */
struct tally {
    enum sandbox_state state; /* as last noted */
    uint64_t read_ms, cpu_ms; /* its meter's last reading */
    uint64_t disk_mark;       /* what it had written when the host's disk ran low; or 0 */
    uint64_t shared_mark;     /* its sandbox_shared_writes() at that time */
};

struct tenants {
    struct registry *registry;
    const struct tenant_hooks *hooks;
    const struct settings *settings;
    struct map accounts; /* by name */
    struct map keys;     /* by id */
    struct map tallies;  /* by the sandbox's id */
    struct key_watch *key_watch;
    uint64_t last_read_ms;
    struct db *reader; /* for reports; NULL until the first */
    struct timer metering, disk_watch;
    uint64_t host_memory;
    size_t work_count;
    bool disk_is_low;
};

/* tenants.c. These two make one if there is none. */
struct account *account_of(struct tenants *tenants, const char *tenant);
struct tally *tally_of(struct tenants *tenants, const struct entry *entry);

/* keys.c */
int keys_load(struct tenants *tenants, struct err *e);
/* Ends what came with `key`, or with NULL what came with any of the tenant's. */
void keys_revoke(struct account *account, const struct key *key);
size_t keys_count(const struct tenants *tenants, const char *tenant);

/* requests.c */
/* Those that came with `key`; with NULL, all. */
void requests_revoke(struct account *account, const struct key *key);

/* ceilings.c */
struct holdings {
    uint64_t sandboxes; /* of any state */
    uint64_t live, millicores, memory, disk;
};

/* Whether it is live, and would not give way to another. */
bool keeps_its_room(const struct sandbox *sandbox);
/* What counts against a tenant's ceilings. */
struct holdings holdings_of(const struct tenants *tenants, const char *tenant);
/* For work that has been added to its account already. */
int ceilings_admit_work(struct tenants *tenants, const struct tenant_work *work, struct err *e);
/* Call it when the tenant may have come to use CPU time faster, or to have less of it. */
void ceilings_watch_cpu(struct account *account);

/* work.c. The first adds the tenant's images on this host, and its builds. */
void work_add_holdings(const struct tenants *tenants, const char *tenant, struct holdings *held);
void work_cancel(struct account *account, bool spares_roots, const struct err *why);

/* slot_share.c. Before `count` start or wake; `waking` is the one, if it exists already. */
int slot_share_admit(const struct tenants *tenants, const struct tenant_settings *tenant,
                     const struct sandbox *waking, uint32_t count, struct err *e);
/* How many it may run here now, by its ceiling or its share; 0 for any number. */
uint64_t slot_share_on_host(const struct tenants *tenants, const struct tenant_settings *tenant);

/* ledger.c */
int ledger_open(struct tenants *tenants, struct err *e);
void ledger_note_sandbox(struct tenants *tenants, const struct entry *entry);
void ledger_note_build(const struct tenant_work *work, bool has_ended);
void ledger_note_cpu(struct account *account, uint64_t cpu_ms);
void ledger_note_snapshots(struct account *account);
/* In this calendar month, by UTC, up to this moment, on all hosts. */
uint64_t ledger_month_cpu_ms(struct tenants *tenants, const char *tenant);

/* reserve.c. The first two fail with HOST_FULL or TENANT_FULL. `tenant` may be NULL in the first.
 */
int reserve_admit_bytes(struct tenants *tenants, const char *tenant, uint64_t bytes, struct err *e);
int reserve_admit_wake(struct tenants *tenants, const char *tenant, struct err *e);
/* Call it when a sandbox or a new layer may have begun to grow. */
void reserve_watch(struct tenants *tenants);
