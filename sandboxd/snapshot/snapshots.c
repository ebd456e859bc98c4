#include "snapshot.h"

struct snapshots *snapshots_open(struct registry *registry, struct err *e)
{
    return registry->snapshots = mem_zeroed(1);
}

int snapshots_image(const struct snapshots *snapshots, const char *tenant, const char *snapshot,
                    struct image *image, struct err *e)
{
    return err_set(e, ENOENT, "there is no snapshot \"%s\"", snapshot);
}

const struct policy *snapshots_policy(const struct snapshots *snapshots, const char *tenant,
                                      const char *snapshot, const char **policy_name)
{
    return NULL;
}

uint64_t snapshots_bytes(const struct snapshots *snapshots, const char *tenant)
{
    return 0;
}

void snapshots_delete_all(struct snapshots *snapshots, const char *tenant)
{
}

size_t snapshots_count(const struct snapshots *snapshots, const char *tenant)
{
    return 0;
}

const char snapshot_tables[] = "";
