/* Keys, secrets, snapshots and volumes, as the directory has them. */
#include "share.h"
#include "state/secrets.h"

/* How long a fork may take to get its record, once its snapshot has one. */
#define FORK_GRACE_US (3600 * 1000000ULL)

static void list_keys(const struct fleet *fleet, struct strings *names)
{
    tenants_key_ids(fleet->services->tenants, names);
}

static int read_key(const struct fleet *fleet, const char *id, cJSON **value)
{
    *value = tenants_export_key(fleet->services->tenants, id);
    return 0;
}

static void apply_key(struct fleet *fleet, struct sharing *sharing, const char *id,
                      const cJSON *value)
{
    if (value)
        tenants_import_key(fleet->services->tenants, value, NULL);
    else
        tenants_remove_keys(fleet->services->tenants, NULL, id, NULL);
    share_applied(sharing, NULL);
}

const struct share shared_keys = {KIND_KEY, true, list_keys, read_key, .apply = apply_key};

struct secret_task {
    struct chore chore;
    struct sharing *sharing;
    int secrets;
    char *tenant, *name, *value; /* the name lies in the tenant's allocation */
    struct err failure;
};

/* Of "TENANT:NAME" or "TENANT/ID". */
static char *split(const char *whole, char separator, char **rest)
{
    char *tenant = mem_strdup(whole);

    *rest = strchrnul(tenant, separator);
    if (**rest)
        *(*rest)++ = '\0';
    return tenant;
}

static void list_secrets(const struct fleet *fleet, struct strings *names)
{
    auto_strings struct strings files = {0};

    io_list_dir(fleet->services->secrets, ".", &files);
    for (size_t i = 0; i < files.count; i++)
        if (strchr(files.items[i], ':'))
            strings_add(names, files.items[i]);
}

static int read_secret(const struct fleet *fleet, const char *file, cJSON **value)
{
    auto_buf struct buf text = {0};
    struct err e = {0};
    char *name;
    auto_free char *tenant = split(file, ':', &name);

    if (secret_read(fleet->services->secrets, tenant, name, &text, &e) < 0)
        return e.code == ENOENT ? 0 : -1;
    *value = cJSON_CreateObject();
    json_set_text(*value, "value", text.data);
    return 0;
}

static void write_secret(void *data)
{
    struct secret_task *task = data;

    if (task->value)
        secret_write(task->secrets, task->tenant, task->name, span_of(task->value), &task->failure);
    else
        secret_remove(task->secrets, task->tenant, task->name, &task->failure);
}

static void on_secret_written(struct chore *chore, void *data)
{
    struct secret_task *task = data;

    share_applied(task->sharing, task->failure.code ? &task->failure : NULL);
}

static void free_secret_task(void *data)
{
    struct secret_task *task = data;

    free(task->tenant);
    free(task->value);
    free(task);
}

static void apply_secret(struct fleet *fleet, struct sharing *sharing, const char *file,
                         const cJSON *value)
{
    static const struct chore_steps steps = {write_secret, on_secret_written, free_secret_task};
    struct secret_task *task = mem_new(struct secret_task);

    *task = (struct secret_task){.sharing = sharing,
                                 .secrets = fleet->services->secrets,
                                 .value = json_copy_text(value, "value")};
    task->tenant = split(file, ':', &task->name);
    chore_start(&task->chore, &steps, task);
}

const struct share shared_secrets = {KIND_SECRET, false, list_secrets, read_secret,
                                     .apply = apply_secret};

static void list_snapshots(const struct fleet *fleet, struct strings *names)
{
    for (const struct snapshot *snapshot = NULL;
         (snapshot = snapshots_next(fleet->services->snapshots, snapshot));)
        strings_take(names, mem_printf("%s/%s", snapshot->tenant, snapshot->id));
}

static const struct snapshot *find_snapshot(const struct fleet *fleet, const char *name)
{
    char *id;
    auto_free char *tenant = split(name, '/', &id);

    return snapshots_find(fleet->services->snapshots, tenant, id, &(struct err){0});
}

static int read_snapshot(const struct fleet *fleet, const char *name, cJSON **value)
{
    const struct snapshot *snapshot = find_snapshot(fleet, name);

    if (!snapshot)
        return 0;
    *value = snapshot_export_row(snapshot);
    json_set_text(*value, "host", fleet->host);
    cJSON_AddItemToObject(*value, "layers", json_from_texts(&snapshot->image.layers));
    return 0;
}

static void apply_snapshot(struct fleet *fleet, struct sharing *sharing, const char *name,
                           const cJSON *value)
{
    struct err e = {0};

    if (value)
        snapshots_import_row(fleet->services->snapshots, value, &e);
    else
        snapshot_delete(find_snapshot(fleet, name), NULL, NULL);
    share_applied(sharing, e.code ? &e : NULL);
}

const struct share shared_snapshots = {KIND_SNAPSHOT, true, list_snapshots, read_snapshot,
                                       .apply = apply_snapshot};

struct search {
    const struct fleet *fleet;
    const char *snapshot;
    bool is_found;
};

static void note_fork(const char *id, const cJSON *record, void *context)
{
    struct search *search = context;

    search->is_found |= json_text_is(record, "snapshot", search->snapshot) &&
                        !record_is_here(search->fleet, id, record);
}

bool fleet_wants_snapshot(struct fleet *fleet, const struct snapshot *snapshot)
{
    auto_free char *name = mem_printf("%s/%s", snapshot->tenant, snapshot->id);
    const cJSON *entry = directory_get(fleet->directory, KIND_SNAPSHOT, name);
    const cJSON *record = directory_get(fleet->directory, KIND_SANDBOX, snapshot->sandbox);
    struct search search = {fleet, .snapshot = snapshot->id};

    if (!fleet_serves(fleet))
        return true;
    if (snapshot->kind != SNAPSHOT_FORK)
        return record && !record_is_here(fleet, snapshot->sandbox, record);
    directory_each(fleet->directory, KIND_SANDBOX, note_fork, &search);
    return search.is_found || (entry && !json_text_is(entry, "host", fleet->host) &&
                               clock_wall_us() < snapshot->created_us + FORK_GRACE_US);
}

static void list_volumes(const struct fleet *fleet, struct strings *names)
{
    for (const struct volume *it = NULL; (it = volumes_next(fleet->services->volumes, it));)
        strings_take(names, mem_printf("%s/%s", it->tenant, it->id));
}

static struct volume *find_volume(const struct fleet *fleet, const char *name)
{
    char *id;
    auto_free char *tenant = split(name, '/', &id);

    return volumes_find(fleet->services->volumes, tenant, id, &(struct err){0});
}

static int read_volume(const struct fleet *fleet, const char *name, cJSON **value)
{
    const struct volume *volume = find_volume(fleet, name);

    *value = volume ? volume_export_row(volume) : NULL;
    return 0;
}

static void apply_volume(struct fleet *fleet, struct sharing *sharing, const char *name,
                         const cJSON *value)
{
    struct volume *volume = find_volume(fleet, name);
    struct err e = {0};

    if (value) {
        volumes_import_row(fleet->services->volumes, value, &e);
    } else {
        /* One may have been made here just as another host removed the volume. */
        for (const struct entry *entry = NULL; (entry = volume_next_user(volume, entry));)
            sandbox_kill(entry->sandbox, "because its volume was removed");
        volume_delete(volume, NULL, NULL);
    }
    share_applied(sharing, e.code ? &e : NULL);
}

static void claim_placement(const struct fleet *fleet, struct change *change, const char *name)
{
    placement_claim(fleet, find_volume(fleet, name), change);
}

static void remove_placement(struct change *change, const char *name)
{
    change_delete(change, KIND_PLACEMENT, strchrnul(name, '/') + 1);
}

const struct share shared_volumes = {
    KIND_VOLUME, true, list_volumes, read_volume, apply_volume, claim_placement, remove_placement};
