/*
 * An entry that is in the directory and not on this host is either new, or was deleted here, and
 * the other way round. These rows tell which.
 */
#include <stdio.h>

#include "parts.h"

#define HOST "host"
#define AREA "area"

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

void known_set(struct fleet *fleet, enum kind kind, const char *name, const char *value,
               struct db_wait *saved)
{
    auto_free char *key = directory_key(kind, name);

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

void known_enter_area(struct fleet *fleet, const char *area)
{
    const char *last = map_get(&fleet->known, AREA);

    snprintf(fleet->area, sizeof fleet->area, "%s", area);
    if (last && strcmp(last, area) == 0)
        return;
    if (last)
        log_warning(NULL, "this is another directory than the last",
                    .reason = "what was only in the store stays there, and is out of reach");
    map_clear(&fleet->known, free);
    db_run(fleet->registry->db, NULL, DB_PROCESS_SAFE, "DELETE FROM known WHERE key != '" HOST "'",
           "");
    set(fleet, AREA, area, NULL);
}
