/* What the launcher is told of a policy and an image. */
#include <stdio.h>

#include "sandbox/sandbox.h"
#include "state/programs.h"

#define NO_VOLUME "00000000000000000000"
#define COPY(field, text) snprintf(field, sizeof(field), "%s", text)

static uint32_t copy_names(char (*names)[LAUNCHER_MAX_SYSCALL_NAME], const struct strings *list)
{
    for (size_t i = 0; i < list->count && i < LAUNCHER_MAX_SYSCALLS; i++)
        COPY(names[i], list->items[i]);
    return (uint32_t)list->count;
}

/* Other names are in the image's /etc/passwd, which nothing outside a sandbox reads. */
static uint32_t mount_owner(const char *user)
{
    size_t length = strcspn(user, ":");
    unsigned long id = strtoul(user, NULL, 10);

    if (length == strlen("root") && strncmp(user, "root", length) == 0)
        return 0;
    if (length > 0 && strspn(user, "0123456789") == length && id < IDS_PER_SANDBOX)
        return (uint32_t)id;
    return ID_OF_USER;
}

void launch_set_policy(struct launcher_request *request, const struct policy *policy)
{
    request->millicores = policy->resources.millicores;
    request->memory = policy->resources.memory;
    request->shm = policy->resources.shm;
    request->mount_owner = mount_owner(policy->user ?: "");
    request->pids = policy->resources.pids;
    request->disk = policy->resources.disk;
    request->sudo = policy->sudo;
    request->no_atime = policy_has_checkpoints(policy);
    request->needs_layer_tool = policy->network.mode != NETWORK_DENY;
    request->mount_count = (uint32_t)policy->mount_count;
    for (size_t i = 0; i < policy->mount_count && i < LAUNCHER_MAX_MOUNTS; i++) {
        COPY(request->mounts[i].source, policy->mounts[i].source);
        COPY(request->mounts[i].target, policy->mounts[i].target);
        request->mounts[i].writable = policy->mounts[i].writable;
    }
    request->syscalls.allow_count = copy_names(request->syscalls.allow, &policy->syscalls.allow);
    request->syscalls.deny_count = copy_names(request->syscalls.deny, &policy->syscalls.deny);
}

void launch_set_image(struct launcher_request *request, const struct image *image)
{
    launch_set_layers(request, image->layers.items, image->layers.count - image->top_is_seed);
    if (image->top_is_seed)
        COPY(request->seed, image_top(image));
}

/* Each comes before the first mount that lies within it. One that is unknown fails a start. */
static void add_volume(struct launcher_request *request, const struct policy_mount *volume,
                       const char *id)
{
    struct launcher_mount *mount = request->mounts, *end = mount + request->mount_count++;

    while (mount < end && !path_below(volume->target, mount->target))
        mount++;
    memmove(mount + 1, mount, (size_t)(end - mount) * sizeof *mount);
    *mount = (struct launcher_mount){.writable = volume->writable, .is_volume = true};
    COPY(mount->source, id ?: NO_VOLUME);
    COPY(mount->target, volume->target);
}

struct launcher_request *sandbox_request(const struct sandbox *sandbox, enum launcher_verb verb)
{
    struct launcher_request *request = launch_request(verb, sandbox->disk_id);
    const struct strings *shares = &sandbox->shares;

    launch_set_policy(request, sandbox->policy);
    launch_set_image(request, &sandbox->image);
    for (size_t i = 0; sandbox->host->find_volume && i < sandbox->policy->volume_count; i++) {
        const struct policy_mount *volume = &sandbox->policy->volumes[i];

        add_volume(request, volume, sandbox->host->find_volume(sandbox, volume->source));
    }
    for (size_t i = 0; i < request->mount_count; i++)
        request->mounts[i].is_part = request->mounts[i].is_volume && sandbox->host->runs_steps;
    for (size_t i = 0; i < shares->count; i += 2, request->mount_count++) {
        if (request->mount_count < COUNT(request->mounts)) {
            COPY(request->mounts[request->mount_count].source, shares->items[i]);
            COPY(request->mounts[request->mount_count].target, shares->items[i + 1]);
        }
    }
    return request;
}

int sandbox_try(int state, const struct policy *policy, struct err *e)
{
    struct launcher_request request = {.verb = LAUNCHER_CREATE};
    struct private_launcher launcher;
    struct image image = {0};

    if (image_find(state, NULL, policy->image, &image, e) < 0)
        return -1;
    id_generate(request.id);
    launch_set_policy(&request, policy);
    launch_set_image(&request, &image);
    image_free(&image);
    if (private_launcher_start(state, &launcher, e) < 0)
        return -1;

    int result = private_launcher_call(&launcher, &request, NULL, 0, e);
    request.verb = LAUNCHER_NETWORK;
    if (result == 0 && policy->network.mode != NETWORK_DENY)
        result = private_launcher_call(&launcher, &request, NULL, 0, e);
    private_launcher_finish(&launcher);
    return result < 0 ? err_wrap(e, "cannot start a sandbox") : 0;
}
