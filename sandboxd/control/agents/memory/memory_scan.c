/*
 * The first step of a sync: what is in the folder, and whether it can be trusted to
 * be the store's.
 */
#include "memory_sync.h"

static char *marker_text(const struct memory_store *store)
{
    return mem_printf("version 1\n%s", store->id);
}

/* A failed upload waits for the next full sync, so that an outage does not slow every command. */
static void prepare_file(struct sync *sync, struct memory_file *file)
{
    struct memory_store *store = sync->store;
    bool is_missing = !checksum_is_set(&file->is.local) &&
                      (checksum_is_set(&file->is.base) || checksum_is_set(&file->sent));

    if (store->is_read_only) {
        file->is.base = file->is.local;
    } else if (is_missing && sync->restores) {
        memory_store_agree(store, file, file->is.local);
        sync->lists = true;
    } else if (is_missing && !file->missing_since) {
        file->missing_since = loop_now();
    }
    if (checksum_is_set(&file->sent) && (sync->kind != SYNC_SAVE || !file->why || file->must_save))
        sync->lists = true;
    if (file->setback == SETBACK_REJECTED && (sync->kind != SYNC_SAVE || file->must_save))
        file->setback = SETBACK_TEMPORARY;
    /* Until a listing says otherwise. If that is wrong, the preconditions show it. */
    file->is.remote = file->is.base;
}

static void go_on(struct sync *sync)
{
    auto_free struct memory_file **files = store_files(sync->store);

    memory_store_set_problem(sync->store, NULL);
    if (sync->store->is_outdated) {
        memory_store_adopt_folder(sync->store);
        sync->lists = true;
    }
    for (size_t i = 0; files[i]; i++)
        prepare_file(sync, files[i]);
    sync->delete_budget = memory_delete_budget(memory_store_count_baselines(sync->store));
    sync_begin_attempt(sync);
}

static void on_stamped(struct sync *sync, struct span reply)
{
    struct wire_frame frame;
    int failure = EPROTO;

    if (folder_next(&reply, FOLDER_DONE, &frame)) {
        wire_get_text(&frame);
        failure = (int)wire_get_u32(&frame);
    }
    if (failure) {
        auto_free char *why =
            mem_printf("the folder cannot sync: write " MEMORY_MARKER ": %s", strerror(failure));

        sync_fail_folder(sync, why);
        return;
    }
    go_on(sync);
}

static void stamp(struct sync *sync, struct span unused)
{
    auto_free char *text = marker_text(sync->store);
    struct buf *request = &sync->folder.request;
    size_t begun = wire_begin(request, FOLDER_WRITE);

    wire_put_text(request, MEMORY_MARKER);
    wire_put_text(request, sync->marker.hex);
    wire_put_text(request, text);
    wire_end(request, begun);
    sync_ask_folder(sync, on_stamped);
}

static void make_folder(struct sync *sync)
{
    sync->take_reply = stamp;
    if (sync_check_sandbox(sync))
        folder_make(&sync->folder, sync->store->context->user.sandbox, sync->uid, sync->gid);
}

static void on_baselines_erased(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct sync *sync = CONTAINER_OF(wait, struct sync, saving);

    if (failure) {
        sync_fail(sync, failure->text);
        return;
    }

    auto_free struct memory_file **files = store_files(sync->store);
    for (size_t i = 0; files[i]; i++)
        files[i]->is.base = files[i]->sent = (struct checksum){0};
    make_folder(sync);
}

/* Forget the baselines first, or a half-filled folder would look like a mass deletion. */
static void start_afresh(struct sync *sync)
{
    sync->is_fresh = sync->lists = true;
    if (memory_store_count_baselines(sync->store) == 0) {
        make_folder(sync);
        return;
    }
    memory_store_warn(sync->store, "downloading a memory store again", "its folder was wiped");
    sync->saving.done = on_baselines_erased;
    memory_store_erase_baselines(sync->store, &sync->saving);
}

static void note_file(struct memory_store *store, const char *path, struct checksum digest,
                      int flaw)
{
    struct memory_file *file = store_file(store, path);

    file->was_seen = true;
    file_set_local(file, digest);
    if (!memory_path_valid(path))
        file_set_back(
            file, SETBACK_REFUSED,
            "a memory's path has at most 20 parts and 1024 bytes of UTF-8, and no control "
            "characters");
    else if (flaw)
        file_set_back(file, SETBACK_REFUSED,
                      flaw == EFBIG ? "the file is larger than the 102400 bytes that a memory holds"
                                    : "the file cannot be read");
}

/* Gives the number of files besides the marker, or -1. */
static int read_files(struct sync *sync, struct span reply)
{
    struct wire_frame frame;
    int count = 0;

    if (!folder_next(&reply, FOLDER_USER, &frame))
        return -1;
    sync->uid = wire_get_u32(&frame);
    sync->gid = wire_get_u32(&frame);
    while (folder_next(&reply, FOLDER_FILE, &frame)) {
        const char *path = wire_get_text(&frame);
        struct checksum digest;
        bool has_digest = checksum_parse(wire_get_text(&frame), &digest);
        int flaw = (int)wire_get_u32(&frame);

        if (frame.bad || !has_digest || strlen(path) > 2 * MEMORY_MAX_PATH)
            return -1;
        if (strcmp(path, MEMORY_MARKER) == 0)
            sync->marker = digest;
        else if (++count > MEMORY_MAX_FILES)
            return -1;
        else
            note_file(sync->store, path, digest, flaw);
    }
    return reply.size ? -1 : count;
}

static void drop_unseen(const char *path, void *value, void *context)
{
    struct memory_file *file = value;

    if (!file->was_seen)
        file_set_local(file, (struct checksum){0});
    file->was_seen = false;
}

static void on_scanned(struct sync *sync, struct span reply)
{
    struct memory_store *store = sync->store;
    auto_free char *text = marker_text(store);
    struct checksum proper = checksum_of(span_of(text));
    int count = read_files(sync, reply);
    bool is_marked = checksum_equal(&sync->marker, &proper);
    /* One missing file is a deletion. If all of several are missing, the folder was lost. */
    bool is_wiped = count == 0 && (!is_marked || memory_store_count_baselines(store) > 1);

    sync->scanned_at = loop_now();
    map_each(&store->files, drop_unseen, NULL);
    store->was_scanned = true;
    store->marker_was_restored = !is_marked && sync->guards_marker;
    if (count < 0)
        sync_fail_folder(sync, "the folder cannot sync: the list of its files is malformed");
    else if (is_wiped && sync->kind == SYNC_UPLOAD)
        sync_finish(sync);
    else if (is_wiped && !store->is_read_only)
        start_afresh(sync);
    else if (is_marked)
        go_on(sync);
    else if (store->is_read_only || sync->guards_marker)
        stamp(sync, reply);
    else
        sync_fail_folder(sync,
                         "the folder cannot sync without its original " MEMORY_MARKER " file");
}

void scan_start(struct sync *sync)
{
    wire_end(&sync->folder.request, wire_begin(&sync->folder.request, FOLDER_SCAN));
    sync_ask_folder(sync, on_scanned);
}
