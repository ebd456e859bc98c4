#include "tenant.h"

struct tenants *tenants_open(struct registry *registry, const struct settings *settings,
                             struct err *e)
{
    return registry->tenants = mem_zeroed(1);
}

void tenants_reconfigure(struct tenants *tenants, const struct settings *settings)
{
}

const char *tenants_find_key(const struct tenants *tenants, const char *key)
{
    return NULL;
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

const char tenant_tables[] = "";
