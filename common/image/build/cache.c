#include "cache.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "base/io.h"
#include "image/building.h"
#include "state/state.h"

#define LOCKS "locks"
#define KEPT_SECONDS (30L * 24 * 3600)

static int open_layers(int state)
{
    return openat(state, STATE_LAYERS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* `prefix` is that of a tenant's entries: its name, and '@'. */
static int take_lock(int cache, const char *prefix, int how)
{
    auto_fd locks = io_ensure_dir(cache, LOCKS, 0700);
    auto_fd lock = locks < 0 ? -1 : openat(locks, prefix, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

    return lock < 0 || TEMP_FAILURE_RETRY(flock(lock, how)) < 0 ? -1 : fd_take(&lock);
}

int build_cache_open(int state, const char *tenant, int *lock, struct err *e)
{
    auto_free char *prefix = mem_printf("%s@", tenant ?: "");
    auto_fd cache = io_ensure_dir(state, STATE_BUILD_CACHE, 0700);

    if (cache < 0 || (*lock = take_lock(cache, prefix, LOCK_SH)) < 0)
        return err_sys(e, "open the build cache");
    return fd_take(&cache);
}

static bool layer_in(const char *text, char layer[ID_LENGTH + 1])
{
    snprintf(layer, ID_LENGTH + 1, "%.*s", ID_LENGTH, text);
    return id_valid(layer);
}

int cache_entry_open(int state, int cache, const char *tenant, struct hasher inputs,
                     enum layer_user kind, struct cache_entry *entry, struct err *e)
{
    const struct digest digest = hasher_finish(&inputs);
    auto_fd layers = open_layers(state);
    char layer[ID_LENGTH + 1];
    struct stat status = {0};

    *entry = (struct cache_entry){.file = -1};
    snprintf(entry->name, sizeof entry->name, "%.*s@%s", NAME_MAX_LENGTH, tenant ?: "",
             digest_digits(digest.text));
    /* Whoever had the lock may have failed, and removed it. */
    while (!status.st_nlink) {
        fd_drop(&entry->file);
        entry->file = openat(cache, entry->name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (entry->file < 0 || TEMP_FAILURE_RETRY(flock(entry->file, LOCK_EX)) < 0 ||
            fstat(entry->file, &status) < 0) {
            fd_drop(&entry->file);
            return err_sys(e, "lock an entry of the build cache");
        }
    }

    ssize_t size = pread(entry->file, entry->text, sizeof entry->text - 1, 0);
    bool is_whole = size > 0 && entry->text[size - 1] == '\n';
    entry->text[is_whole ? size - 1 : 0] = '\0';
    if (layer_in(entry->text, layer) &&
        layer_use(layers, layer, kind, entry->name, &(struct err){0}) < 0)
        *entry->text = '\0';
    futimens(entry->file, NULL);
    return 0;
}

int cache_entry_set(int state, struct cache_entry *entry, enum layer_user kind, const char *text,
                    struct err *e)
{
    auto_fd layers = open_layers(state);
    auto_free char *line = mem_printf("%s\n", text);
    char layer[ID_LENGTH + 1];

    /* A cache mount is written with no journal, so after a power cut it must not be found. */
    if (ftruncate(entry->file, 0) < 0 || (kind == LAYER_USER_CACHE_MOUNT && fsync(entry->file) < 0))
        return err_sys(e, "write to the build cache");
    if (kind == LAYER_USER_CACHE_MOUNT && layer_in(entry->text, layer))
        layer_release(layers, layer, kind, entry->name);
    *entry->text = '\0';
    if (layer_in(text, layer) && layer_use(layers, layer, kind, entry->name, e) < 0)
        return -1;
    if (*text && pwrite(entry->file, line, strlen(line), 0) < 0)
        return err_sys(e, "write to the build cache");
    snprintf(entry->text, sizeof entry->text, "%s", text);
    return 0;
}

void cache_entry_close(int cache, struct cache_entry *entry)
{
    if (entry->file >= 0 && !*entry->text)
        unlinkat(cache, entry->name, 0);
    fd_drop(&entry->file);
}

/* Gives back the claims that no entry bears out, such as that of a step which was made again. */
static uint64_t release_unnamed(int cache, int layers, const char *prefix, const char *layer)
{
    static const enum layer_user kinds[] = {LAYER_USER_STEP, LAYER_USER_CACHE_MOUNT};
    auto_free char *disk = mem_printf("%s/" DISK_FILE, layer);
    uint64_t bytes = io_space_taken(layers, disk);

    for (size_t i = 0; i < COUNT(kinds); i++) {
        auto_strings struct strings names = {0};

        layer_users(layers, layer, kinds[i], &names);
        for (size_t j = 0; j < names.count; j++) {
            auto_buf struct buf text = {0};

            if (!text_starts_with(names.items[j], prefix))
                continue;
            io_read_file(cache, names.items[j], KiB, &text);
            if (!text_starts_with(buf_text(&text), layer))
                layer_release(layers, layer, kinds[i], names.items[j]);
        }
    }
    return bytes - io_space_taken(layers, disk);
}

/* Needs that tenant's lock to itself. Only its own build can leave a claim with no entry. */
static uint64_t drop(int state, int cache, const char *prefix, time_t unused_since, bool has_built)
{
    auto_strings struct strings names = {0};
    auto_strings struct strings ids = {0};
    auto_fd layers = open_layers(state);
    bool has_changed = has_built;
    uint64_t bytes = 0;
    struct stat status;

    io_list_dir(cache, ".", &names);
    for (size_t i = 0; i < names.count; i++)
        if (text_starts_with(names.items[i], prefix) &&
            fstatat(cache, names.items[i], &status, 0) == 0 &&
            (status.st_mtime <= unused_since || status.st_size == 0))
            has_changed |= unlinkat(cache, names.items[i], 0) == 0;
    if (has_changed)
        io_list_dir(layers, ".", &ids);
    for (size_t i = 0; i < ids.count; i++)
        if (id_valid(ids.items[i]))
            bytes += release_unnamed(cache, layers, prefix, ids.items[i]);
    return bytes;
}

void build_cache_close(int state, int cache, const char *tenant, int lock)
{
    auto_free char *own = mem_printf("%s@", tenant ?: "");
    auto_strings struct strings prefixes = {0};

    close(lock);
    io_list_dir(cache, LOCKS, &prefixes);
    for (size_t i = 0; i < prefixes.count; i++) {
        auto_fd alone = take_lock(cache, prefixes.items[i], LOCK_EX | LOCK_NB);

        if (alone >= 0)
            drop(state, cache, prefixes.items[i], time(NULL) - KEPT_SECONDS,
                 strcmp(prefixes.items[i], own) == 0);
    }
    close(cache);
}

int image_prune(int state, const char *tenant, uint64_t *bytes, struct err *e)
{
    auto_fd cache = openat(state, STATE_BUILD_CACHE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_strings struct strings prefixes = {0};

    *bytes = 0;
    if (cache < 0)
        return errno == ENOENT ? 0 : err_sys(e, "open the build cache");
    if (tenant)
        strings_take(&prefixes, mem_printf("%s@", tenant));
    else
        io_list_dir(cache, LOCKS, &prefixes);
    for (size_t i = 0; i < prefixes.count; i++) {
        auto_fd alone = take_lock(cache, prefixes.items[i], LOCK_EX);

        if (alone < 0)
            return err_sys(e, "lock the build cache");
        *bytes += drop(state, cache, prefixes.items[i], LONG_MAX, true);
    }
    return 0;
}
