#include "parts.h"

struct tenants *tenants_open(struct registry *registry, const struct settings *settings,
                             struct err *e)
{
    struct tenants *tenants = registry->tenants = mem_new(struct tenants);

    *tenants = (struct tenants){.registry = registry, .settings = settings};
    return keys_load(tenants, e) < 0 ? NULL : tenants;
}

void tenants_reconfigure(struct tenants *tenants, const struct settings *settings)
{
    tenants->settings = settings;
}

int tenants_begin_request(struct tenants *tenants, const char *tenant, struct err *e)
{
    return 0;
}

void tenants_end_request(struct tenants *tenants, const char *tenant)
{
}

int tenants_admit(struct tenants *tenants, const struct entry *entry, struct err *e)
{
    return 0;
}

int tenants_admit_bytes(struct tenants *tenants, const char *tenant, uint64_t bytes, struct err *e)
{
    return 0;
}

const char tenant_tables[] =
    "CREATE TABLE keys (id TEXT PRIMARY KEY, digest TEXT NOT NULL, tenant TEXT NOT NULL,"
    " created_ms INTEGER NOT NULL);";
