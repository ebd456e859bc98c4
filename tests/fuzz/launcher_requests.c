/* The input changes a sound request: a field, an offset in it, a size, those bytes, and so on. */
#include "fuzz.h"
#include "policy/syscalls.h"
#include "sandboxd/launcher/launcher.h"
#include "state/permits.h"

#define AT(field) offsetof(struct launcher_request, field)

static void check_what_a_start_uses(const struct launcher_request *request)
{
    auto_buf struct buf needed = {0};
    auto_buf struct buf none = {0};
    bool reaches_host = request->syscalls.allow_count;

    require(request->memory >= LIMIT_MIN_MEMORY && request->pids >= LIMIT_MIN_PIDS);
    require(request->mount_count <= COUNT(request->mounts));
    for (size_t i = 0; i < request->mount_count; i++) {
        const struct launcher_mount *mount = &request->mounts[i];

        require(strlen(mount->source) < sizeof mount->source);
        require(strlen(mount->target) < sizeof mount->target && *mount->target == '/');
        reaches_host |= *mount->source == '/' || (mount->writable && !mount->is_volume);
    }
    for (size_t i = 0; i < request->syscalls.allow_count; i++) {
        const char *name = request->syscalls.allow[i];

        require(strlen(name) < LAUNCHER_MAX_SYSCALL_NAME);
        if (syscall_check_allow(name, &(struct err){0}) == 0)
            require(syscall_find(name)->rule < SYSCALL_FORBIDDEN);
    }
    for (size_t i = 0; request->verb != LAUNCHER_WAKE && i < request->layer_count; i++)
        require(i < LAUNCHER_MAX_LAYERS &&
                strspn(request->layers[i], "0123456789abcdef") == ID_LENGTH);

    permits_add_needed(&needed, request);
    require(!permits_first_missing(&needed, &needed));
    require(reaches_host == (permits_first_missing(&needed, &none) != NULL));
}

static void fuzz(struct span input)
{
    static const size_t fields[] = {
        AT(version),       AT(verb),     AT(id),
        AT(millicores),    AT(pids),     AT(memory),
        AT(mount_count),   AT(mounts),   AT(mounts[0].target),
        AT(mounts[1]),     AT(syscalls), AT(syscalls.allow),
        AT(syscalls.deny), AT(disk),     AT(layer_count),
        AT(layers),        AT(tool),     AT(source),
    };
    static const struct launcher_request sound = {
        LAUNCHER_VERSION,
        LAUNCHER_CREATE,
        "0123456789abcdef0123",
        1000,
        64,
        GiB,
        .mount_count = 1,
        .mounts = {{"/srv", "/data", 0}, {"share", "/mnt", 0}},
        .syscalls = {.allow = {"keyctl"}},
        .disk = GiB,
        .layer_count = 1,
        .layers = {"abcdef0123456789abcd"}};
    auto_free struct launcher_request *request = (void *)mem_copy(&sound, sizeof sound);
    size_t fd_count = take_byte(&input) % 5;

    while (input.size) {
        size_t at = fields[take_byte(&input) % COUNT(fields)];

        at += 2 * take_byte(&input);
        const struct span bytes = take(&input, take_byte(&input));
        if (at + bytes.size <= sizeof *request)
            memcpy((char *)request + at, bytes.data, bytes.size);
    }
    if (request_check(request, sizeof *request, fd_count, &(struct err){0}) < 0)
        return;
    require(strlen(request->id) == ID_LENGTH && !strpbrk(request->id, "./"));
    require(strlen(request->source) <= ID_LENGTH && !strpbrk(request->source, "./"));
    if (request->verb == LAUNCHER_CREATE || request->verb == LAUNCHER_WAKE ||
        request->verb == LAUNCHER_MAKE_LAYER || request->verb == LAUNCHER_WARM ||
        request->verb == LAUNCHER_KEEP)
        check_what_a_start_uses(request);
}
