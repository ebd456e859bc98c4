/*
 * What this host has seen of the directory. With that it can tell a new entry from one that it has
 * deleted, and a new local thing from one that another host has deleted.
 */
#include <inttypes.h>
#include <stdio.h>

#include "parts.h"

#define HOST "host"
#define REVISION "revision"

int known_open(struct fleet *fleet, struct err *e)
{
    struct db *db = fleet->registry->db;
    auto_json cJSON *added = db_load(
        db, "INSERT OR IGNORE INTO known VALUES ('" HOST "', lower(hex(randomblob(10))))", e);
    auto_json cJSON *rows = added ? db_load(db, "SELECT key, value FROM known", e) : NULL;
    const cJSON *row;

    if (!rows)
        return -1;
    cJSON_ArrayForEach (row, rows)
        map_put(&fleet->known, json_get_text(row, "key"), json_copy_text(row, "value"));
    snprintf(fleet->host, sizeof fleet->host, "%s", (const char *)map_get(&fleet->known, HOST));
    fleet->known_revision = strtoull(map_get(&fleet->known, REVISION) ?: "0", NULL, 10);
    return 0;
}

const char *known_get(const struct fleet *fleet, enum kind kind, const char *name)
{
    auto_free char *key = directory_key(kind, name);

    return map_get(&fleet->known, key);
}

static void set(struct fleet *fleet, const char *key, const char *value, struct db_wait *saved)
{
    enum db_safety safety = saved ? DB_POWER_SAFE : DB_PROCESS_SAFE;

    free(map_remove(&fleet->known, key));
    if (value) {
        map_put(&fleet->known, key, mem_strdup(value));
        db_run(fleet->registry->db, saved, safety, "REPLACE INTO known VALUES (?, ?)", "tt", key,
               value);
    } else {
        db_run(fleet->registry->db, saved, safety, "DELETE FROM known WHERE key = ?", "t", key);
    }
}

static void remember_revision(struct fleet *fleet)
{
    /* A lone host's revisions begin again at each start, so they are not saved. */
    const uint64_t revision = fleet_is_lone_host(fleet) ? 0 : fleet->directory->revision;
    auto_free char *text = mem_printf("%" PRIu64, revision);

    if (strcmp(map_get(&fleet->known, REVISION) ?: "", text) != 0)
        set(fleet, REVISION, text, NULL);
    fleet->known_revision = revision;
}

void known_set(struct fleet *fleet, enum kind kind, const char *name, const char *value,
               struct db_wait *saved)
{
    auto_free char *key = directory_key(kind, name);

    if (fleet->directory->revision > fleet->known_revision)
        remember_revision(fleet);
    if (saved || strcmp(map_get(&fleet->known, key) ?: "", value ?: "") != 0)
        set(fleet, key, value, saved);
}

void known_list(const struct fleet *fleet, enum kind kind, struct strings *names)
{
    auto_free char *folder = directory_key(kind, "");
    auto_strings struct strings keys = {0};

    map_keys(&fleet->known, folder, &keys);
    for (size_t i = 0; i < keys.count; i++)
        strings_add(names, keys.items[i] + strlen(folder));
}

/* After etcd is restored, or whatever its backup lacks would be deleted here too. */
static void forget_shares(struct fleet *fleet)
{
    static const enum kind kinds[] = {KIND_KEY, KIND_SECRET, KIND_SNAPSHOT, KIND_VOLUME};

    log_warning(NULL, "etcd has gone back to an earlier state",
                .reason =
                    "check the keys, secrets, snapshots and volumes, as deleted ones may be back");
    fleet->restored_at = directory_revision_of(fleet->directory, AREA_KEY);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        auto_strings struct strings names = {0};

        known_list(fleet, kinds[i], &names);
        for (size_t j = 0; j < names.count; j++)
            known_set(fleet, kinds[i], names.items[j], NULL, NULL);
    }
}

static void forget_all(struct fleet *fleet)
{
    const char *last = map_get(&fleet->known, AREA_NAME);

    if (last)
        log_warning(NULL, "this is another directory than the last",
                    .reason = "what was only in the store stays there, and is out of reach");
    map_clear(&fleet->known, free);
    db_run(fleet->registry->db, NULL, DB_PROCESS_SAFE, "DELETE FROM known WHERE key != '" HOST "'",
           "");
    set(fleet, AREA_NAME, fleet->area, NULL);
}

static const char *marked(const struct fleet *fleet, const char *member)
{
    return json_get_text(directory_get(fleet->directory, KIND_MARK, MARK_AREA), member) ?: "";
}

static bool is_known(const struct fleet *fleet, const char *member)
{
    return strcmp(map_get(&fleet->known, member) ?: "", marked(fleet, member)) == 0;
}

void known_enter_area(struct fleet *fleet)
{
    snprintf(fleet->area, sizeof fleet->area, "%s", marked(fleet, AREA_NAME));
    if (!is_known(fleet, AREA_NAME))
        forget_all(fleet);
    else if (!is_known(fleet, AREA_EPOCH))
        forget_shares(fleet);
    if (!is_known(fleet, AREA_EPOCH))
        set(fleet, AREA_EPOCH, marked(fleet, AREA_EPOCH), NULL);
    remember_revision(fleet);
}

bool known_is_of_this_area(const struct fleet *fleet)
{
    return is_known(fleet, AREA_NAME) && is_known(fleet, AREA_EPOCH);
}

bool known_is_ahead(const struct fleet *fleet)
{
    return known_is_of_this_area(fleet) && fleet->directory->revision < fleet->known_revision;
}
