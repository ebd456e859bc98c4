/* Volumes by name and id. */
#include <stdio.h>

#include "parts.h"

#define MAX_PER_TENANT 1000

struct volume *volume_add(struct volumes *volumes, const char *id, const char *tenant,
                          const char *name, uint64_t size, uint64_t created_us)
{
    struct volume *volume = mem_new(struct volume), *younger;

    *volume = (struct volume){.tenant = mem_strdup(tenant),
                              .name = mem_strdup(name),
                              .size = size,
                              .created_us = created_us,
                              .volumes = volumes};
    snprintf(volume->id, sizeof volume->id, "%s", id);
    TAILQ_FOREACH (younger, &volumes->all, link)
        if (younger->created_us > created_us)
            break;
    if (younger)
        TAILQ_INSERT_BEFORE(younger, volume, link);
    else
        TAILQ_INSERT_TAIL(&volumes->all, volume, link);
    return volume;
}

void volume_save(const struct volume *volume, struct db_wait *wait)
{
    db_run(volume->volumes->pins->registry->db, wait, DB_POWER_SAFE,
           "REPLACE INTO volumes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", "tttnnttn", volume->id,
           volume->tenant, volume->name, volume->size, volume->created_us, volume->disk,
           volume->copy, (uint64_t)volume->has_files);
}

void volume_announce(const struct volume *volume)
{
    tenants_note_snapshots(volume->volumes->pins->tenants, volume->tenant);
    volume->volumes->hooks->changed(volume);
}

void volume_record(const struct volume *volume, const char *kind)
{
    activity_record(
        volume->volumes->pins->registry->activity,
        &(struct activity_event){.kind = kind, .tenant = volume->tenant, .detail = volume->name});
}

/* Two hosts may give out one name at the same moment. On both, it then means the older volume. */
static struct volume *look_up(const struct volumes *volumes, const char *tenant, const char *word)
{
    struct volume *volume;

    TAILQ_FOREACH (volume, &volumes->all, link)
        if (!volume->is_leaving && strcmp(volume->tenant, tenant) == 0 &&
            (strcmp(volume->name, word) == 0 || strcmp(volume->id, word) == 0))
            break;
    return volume;
}

struct volume *volumes_find(const struct volumes *volumes, const char *tenant, const char *volume,
                            struct err *e)
{
    struct volume *found = look_up(volumes, tenant, volume);

    if (found && found->is_ready)
        return found;
    err_set(e, ENOENT,
            "there is no volume \"%.200s\"; `sandboxd volume ls` lists them, and `sandboxd volume "
            "create` makes one",
            volume);
    return NULL;
}

struct volume *volumes_next(const struct volumes *volumes, const struct volume *previous)
{
    struct volume *volume = previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&volumes->all);

    while (volume && !volume->is_ready)
        volume = TAILQ_NEXT(volume, link);
    return volume;
}

uint64_t volumes_bytes(const struct volumes *volumes, const char *tenant)
{
    const struct volume *volume;
    uint64_t bytes = 0;

    TAILQ_FOREACH (volume, &volumes->all, link)
        bytes += !volume->is_leaving && strcmp(volume->tenant, tenant) == 0 ? volume->size : 0;
    return bytes;
}

size_t volumes_count(const struct volumes *volumes, const char *tenant)
{
    const struct volume *volume;
    size_t count = 0;

    TAILQ_FOREACH (volume, &volumes->all, link)
        count += strcmp(volume->tenant, tenant) == 0;
    return count;
}

static void forget(struct volume *volume, const struct err *failure)
{
    TAILQ_REMOVE(&volume->volumes->all, volume, link);
    if (volume->done)
        volume->done(volume->owner, NULL, failure);
    free(volume->tenant);
    free(volume->name);
    free(volume);
}

static void on_created(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct volume *volume = CONTAINER_OF(wait, struct volume, saving);

    if (failure) {
        forget(volume, failure);
        return;
    }
    volume->is_ready = true;
    volume_record(volume, "volume.created");
    volume_announce(volume);
    volume->done(volume->owner, volume, NULL);
}

static int check_new(const struct volumes *volumes, const char *tenant, const char *name,
                     struct err *e)
{
    if (id_valid(name))
        return err_set(e, EINVAL, "the name \"%s\" looks like an id; choose another", name);
    if (look_up(volumes, tenant, name))
        return err_set(e, EEXIST,
                       "a volume is already named \"%s\"; choose another name, or use that one",
                       name);
    if (volumes_count(volumes, tenant) >= MAX_PER_TENANT)
        return err_set(e, TENANT_FULL, "a tenant may have %d volumes at most; remove some",
                       MAX_PER_TENANT);
    return 0;
}

int volume_create(struct volumes *volumes, const char *tenant, const char *name, uint64_t size,
                  bool is_unbound, volume_done *done, void *owner, struct err *e)
{
    struct tenants *tenants = volumes->pins->tenants;
    const char *bound = is_unbound ? NULL : tenant;
    char id[ID_LENGTH + 1];

    if (check_new(volumes, tenant, name, e) < 0 ||
        tenants_check_disk(tenants, bound, size, e) < 0 ||
        tenants_admit_bytes(tenants, bound, 0, e) < 0)
        return -1;
    id_generate(id);

    struct volume *volume = volume_add(volumes, id, tenant, name, size, clock_wall_us());
    volume->done = done;
    volume->owner = owner;
    volume->saving.done = on_created;
    volume_save(volume, &volume->saving);
    return 0;
}

static void on_cleared(struct layer_pins_wait *wait)
{
    forget(CONTAINER_OF(wait, struct volume, clearing), NULL);
}

/* It goes ahead after a failure too: it may be what frees the space that the database lacks. */
static void on_row_deleted(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct volume *volume = CONTAINER_OF(wait, struct volume, saving);
    struct layer_pins *pins = volume->volumes->pins;

    layer_pins_release(pins, volume->disk);
    layer_pins_release(pins, volume->copy);
    volume->clearing.done = on_cleared;
    layer_pins_await(pins, &volume->clearing);
}

void volume_delete(struct volume *volume, volume_done *done, void *owner)
{
    making_end(&volume->making);
    db_abandon(&volume->saving);
    volume->is_ready = false;
    volume->is_leaving = true;
    volume->done = done;
    volume->owner = owner;
    volume->saving.done = on_row_deleted;
    db_run(volume->volumes->pins->registry->db, &volume->saving, DB_POWER_SAFE,
           "DELETE FROM volumes WHERE id = ?", "t", volume->id);
    volume_record(volume, "volume.deleted");
    volume_announce(volume);
}

void volumes_delete_all(struct volumes *volumes, const char *tenant)
{
    for (struct volume *volume = NULL; (volume = volumes_next(volumes, volume));)
        if (strcmp(volume->tenant, tenant) == 0 && !volume_next_user(volume, NULL))
            volume_delete(volume, NULL, NULL);
}

cJSON *volume_export_row(const struct volume *volume)
{
    cJSON *row = cJSON_CreateObject();

    json_set_text(row, "id", volume->id);
    json_set_text(row, "tenant", volume->tenant);
    json_set_text(row, "name", volume->name);
    json_set_count(row, "size", volume->size);
    json_set_count(row, "created_us", volume->created_us);
    return row;
}

static struct volume *read_row(struct volumes *volumes, const cJSON *row)
{
    struct volume *volume = volume_add(
        volumes, json_get_text(row, "id"), json_get_text(row, "tenant"), json_get_text(row, "name"),
        json_get_count(row, "size", 0), json_get_count(row, "created_us", 0));

    volume->is_ready = true;
    volume->has_files = json_get_count(row, "has_files", 0);
    snprintf(volume->disk, sizeof volume->disk, "%s", json_text_or(row, "disk", ""));
    snprintf(volume->copy, sizeof volume->copy, "%s", json_text_or(row, "copy", ""));
    layer_pins_hold(volumes->pins, volume->disk);
    layer_pins_hold(volumes->pins, volume->copy);
    return volume;
}

int volumes_import_row(struct volumes *volumes, const cJSON *row, struct err *e)
{
    const struct volume *volume;

    TAILQ_FOREACH (volume, &volumes->all, link)
        if (json_text_is(row, "id", volume->id))
            return err_set(e, EBUSY, "it is still being deleted here");
    volume = read_row(volumes, row);
    volume_save(volume, NULL);
    volume_announce(volume);
    return 0;
}

struct volumes *volumes_open(struct layer_pins *pins, const struct volume_hooks *hooks,
                             struct err *e)
{
    auto_json cJSON *rows = db_load(pins->registry->db, "SELECT * FROM volumes", e);
    const cJSON *row;

    if (!rows)
        return NULL;

    struct volumes *volumes = mem_new(struct volumes);
    *volumes = (struct volumes){pins, .hooks = hooks};
    TAILQ_INIT(&volumes->all);
    cJSON_ArrayForEach (row, rows)
        read_row(volumes, row);
    return volumes;
}
