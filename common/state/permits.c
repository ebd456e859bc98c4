#include "state/permits.h"

#define MAX_FILE_SIZE (16 * MiB)

static bool holds(const struct buf *list, const char *item)
{
    for (size_t at = 0; at < list->size; at += strlen(list->data + at) + 1)
        if (strcmp(list->data + at, item) == 0)
            return true;
    return false;
}

static void add(struct buf *list, const char *verb, const char *object)
{
    auto_free char *item = mem_printf("%s%s", verb, object);

    if (!holds(list, item))
        buf_add(list, item, strlen(item) + 1);
}

void permits_add_needed(struct buf *list, const struct launcher_request *request)
{
    for (size_t i = 0; i < request->mount_count; i++) {
        const struct launcher_mount *mount = &request->mounts[i];

        /* The others are volumes, and shares: the control plane's own files. */
        if (*mount->source == '/')
            add(list, "read ", mount->source);
        if (*mount->source == '/' && mount->writable)
            add(list, "write ", mount->source);
    }
    for (size_t i = 0; i < request->syscalls.allow_count; i++)
        add(list, "call ", request->syscalls.allow[i]);
}

int permits_add_stored(struct buf *list, int dir, const char *folder, struct err *e)
{
    auto_free char *path = mem_printf("%s/" PERMITS_FILE, folder);
    auto_buf struct buf file = {0};

    if (io_read_file(dir, path, MAX_FILE_SIZE, &file) < 0 && errno != ENOENT)
        return err_sys(e, "cannot read %s in the state directory", path);
    /* An item that was cut short would name a shorter path, so it needs its own NUL. */
    for (size_t at = 0, end; at < file.size; at = end + 1) {
        end = at + strlen(file.data + at);
        if (end < file.size)
            add(list, "", file.data + at);
    }
    return 0;
}

const char *permits_first_missing(const struct buf *needed, const struct buf *held)
{
    for (size_t at = 0; at < needed->size; at += strlen(needed->data + at) + 1)
        if (!holds(held, needed->data + at))
            return needed->data + at;
    return NULL;
}
