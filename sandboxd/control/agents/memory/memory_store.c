#include "memory_store.h"

/* True if that changed it. */
static bool replace_text(char **text, const char *other)
{
    if (*text && other ? strcmp(*text, other) == 0 : *text == other)
        return false;
    mem_replace(text, other);
    return true;
}

void file_set_back(struct memory_file *file, enum setback setback, const char *why)
{
    if (replace_text(&file->why, why))
        file->is_told = false;
    file->setback = setback;
    file->was_replaced = false;
}

void file_set_local(struct memory_file *file, struct checksum digest)
{
    if (checksum_equal(&file->is.local, &digest))
        return;
    file->is.local = digest;
    file->is_told = false;
    file->missing_since = 0;
    file_set_back(file, SETBACK_TEMPORARY, NULL);
}

bool file_is_unsaved(const struct memory_file *file)
{
    return checksum_is_set(&file->is.local) && !checksum_equal(&file->is.local, &file->is.base);
}

static void free_file(void *value)
{
    struct memory_file *file = value;

    free(file->path);
    free(file->id);
    free(file->why);
    free(file);
}

struct memory_file *store_file(struct memory_store *store, const char *path)
{
    struct memory_file *file = map_get(&store->files, path);

    if (!file) {
        file = mem_new(struct memory_file);
        file->path = mem_strdup(path);
        map_put(&store->files, path, file);
    }
    return file;
}

static void append(const char *path, void *file, void *context)
{
    struct memory_file ***next = context;

    *(*next)++ = file;
}

struct memory_file **store_files(const struct memory_store *store)
{
    struct memory_file **files = mem_zeroed((store->files.count + 1) * sizeof *files);
    struct memory_file **next = files;

    map_each(&store->files, append, &next);
    return files;
}

size_t memory_store_count_baselines(const struct memory_store *store)
{
    auto_free struct memory_file **files = store_files(store);
    size_t count = 0;

    for (size_t i = 0; files[i]; i++)
        count += checksum_is_set(&files[i]->is.base);
    return count;
}

void store_tidy(struct memory_store *store)
{
    auto_free struct memory_file **files = store_files(store);

    for (size_t i = 0; files[i]; i++) {
        struct memory_file *file = files[i];

        file->must_save = false;
        if (!checksum_is_set(&file->is.local) && !checksum_is_set(&file->is.base) &&
            !checksum_is_set(&file->sent) && (!file->was_replaced || file->is_told))
            free_file(map_remove(&store->files, file->path));
    }
}

void memory_store_reset(struct memory_store *store)
{
    map_clear(&store->files, free_file);
    memory_store_set_problem(store, NULL);
    replace_text(&store->mount_failure, NULL);
    replace_text(&store->host_path, NULL);
    store->is_loaded = store->is_mounted = store->is_outdated = false;
}

void memory_store_warn(const struct memory_store *store, const char *message, const char *error)
{
    auto_free char *text = mem_printf("%s: %s", store->id, error);

    api_scope_fail(store->context->scope, message, text);
}

void memory_store_set_problem(struct memory_store *store, const char *problem)
{
    if (!replace_text(&store->problem, problem))
        return;
    store->problem_is_told = false;
    if (problem)
        memory_store_warn(store, "a memory store's folder is left as it is", problem);
}

void memory_store_load_baselines(struct memory_store *store, struct db_wait *wait)
{
    db_run(
        store->context->db, wait, DB_PROCESS_SAFE,
        "SELECT path, sha256, sent, memory FROM memory_baselines WHERE sandbox = ? AND folder = ?",
        "tt", store->context->sandbox, store->path);
}

void memory_store_take_baselines(struct memory_store *store, const cJSON *rows)
{
    const cJSON *row;

    cJSON_ArrayForEach (row, rows) {
        if (json_text_is(row, "path", "")) {
            store->is_outdated = true;
            continue;
        }

        struct memory_file *file = store_file(store, json_get_text(row, "path"));
        checksum_parse(json_get_text(row, "sha256"), &file->is.base);
        checksum_parse(json_get_text(row, "sent"), &file->sent);
        mem_replace(&file->id, json_get_text(row, "memory"));
    }
    store->is_loaded = true;
}

void memory_store_erase_baselines(struct memory_store *store, struct db_wait *wait)
{
    db_run(store->context->db, wait, DB_POWER_SAFE,
           "DELETE FROM memory_baselines WHERE sandbox = ? AND folder = ?", "tt",
           store->context->sandbox, store->path);
}

void memory_store_adopt_folder(struct memory_store *store)
{
    auto_free struct memory_file **files = store_files(store);

    for (size_t i = 0; files[i]; i++)
        if (files[i]->setback != SETBACK_REFUSED)
            memory_store_agree(store, files[i], files[i]->is.local);
    store_save_file(store, &(struct memory_file){.path = ""}, NULL);
    store->is_outdated = false;
}

/* Nobody else writes to a read-only store's folder, so that is its own baseline. */
void store_save_file(struct memory_store *store, const struct memory_file *file,
                     struct db_wait *wait)
{
    const struct store_context *context = store->context;

    if (store->is_read_only)
        return;
    if (checksum_is_set(&file->is.base) || checksum_is_set(&file->sent))
        db_run(context->db, wait, DB_PROCESS_SAFE,
               "REPLACE INTO memory_baselines (sandbox, folder, path, sha256, sent, memory)"
               " VALUES (?, ?, ?, ?, ?, ?)",
               "tttttt", context->sandbox, store->path, file->path, file->is.base.hex,
               file->sent.hex, file->id);
    else
        db_run(context->db, wait, DB_PROCESS_SAFE,
               "DELETE FROM memory_baselines WHERE sandbox = ? AND folder = ? AND path = ?", "ttt",
               context->sandbox, store->path, file->path);
}

void memory_store_agree(struct memory_store *store, struct memory_file *file,
                        struct checksum digest)
{
    file->is.base = digest;
    file->sent = (struct checksum){0};
    file->missing_since = 0;
    if (checksum_equal(&file->is.local, &digest))
        file_set_back(file, SETBACK_TEMPORARY, NULL);
    store_save_file(store, file, NULL);
}
