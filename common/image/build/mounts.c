/* A step's mounts. Each is a volume of the build's launcher, whose VOLUME_PART is mounted. */
#include <sys/param.h>

#include "builder.h"

static const struct build_secret *find_secret(const struct dockerfile_build *build, const char *id)
{
    for (size_t i = 0; i < build->secret_count; i++)
        if (strcmp(build->secrets[i].id, id) == 0)
            return &build->secrets[i];
    return NULL;
}

int mount_open(struct step *step, struct step_mount *mount)
{
    struct mount_order *order = &mount->order;
    struct file_order *files = &mount->supply.order;
    auto_buf struct buf inputs = {0};
    /* Its hash is thrown away, so that a secret's value is no part of the cache's keys. */
    struct step unkeyed = *step;

    *files = order->files;
    order->files = (struct file_order){0};
    mount_order_put(&inputs, order);
    step_depend(step, buf_span(&inputs));
    files->destination = "/" VOLUME_PART;
    if (order->kind != MOUNT_SECRET)
        return supply_open(step, &mount->supply);

    mount->secret = find_secret(step->builder->build, order->id);
    if (!mount->secret)
        return 0;
    files->origin = FILES_TEXT;
    files->text = buf_span(&mount->secret->value);
    strings_add(&files->sources, VOLUME_PART);
    return supply_open(&unkeyed, &mount->supply);
}

static int make_new(struct step *step, struct step_mount *mount)
{
    uint64_t size =
        mount->order.size ? MIN(MAX(mount->order.size, LIMIT_MIN_DISK), step->builder->disk) : 0;

    return supply_place(
        step, &mount->supply,
        (struct tool_order){.layers = &(struct strings){0}, .disk = size, .stays_disk = true},
        mount->disk);
}

/* The entry is emptied meanwhile, so that a build which is killed leaves no damaged cache. */
static int take_kept(struct step *step, struct step_mount *mount)
{
    struct builder *builder = step->builder;
    const int state = builder->draft.state;
    struct hasher inputs;

    hasher_start(&inputs);
    hasher_add(&inputs, &builder->disk, sizeof builder->disk);
    hasher_add(&inputs, mount->order.id, strlen(mount->order.id) + 1);
    hasher_add(&inputs, mount->supply.order.owner, strlen(mount->supply.order.owner));
    if (cache_entry_open(state, builder->cache, builder->draft.order->tenant, inputs,
                         LAYER_USER_CACHE_MOUNT, &mount->kept, step->e) < 0)
        return -1;
    if (!id_valid(mount->kept.text))
        return make_new(step, mount);
    id_generate(mount->disk);

    auto_free struct launcher_request *request = launch_request(LAUNCHER_MAKE_DISK, mount->disk);
    request->disk = builder->disk;
    request->takes_disk = true;
    memcpy(request->seed, mount->kept.text, sizeof request->seed);
    return private_launcher_call(&builder->draft.launcher, request, NULL, 0, step->e)
               ?: cache_entry_set(state, &mount->kept, LAYER_USER_CACHE_MOUNT, "", step->e);
}

/* In the order of their ids, or two builds could each wait for a lock that the other has. */
static int take_caches(struct step *step, struct step_mount *mounts, size_t count)
{
    for (const struct step_mount *last = NULL;;) {
        struct step_mount *next = NULL;

        for (struct step_mount *it = mounts; it < mounts + count; it++)
            if (it->order.kind == MOUNT_CACHE && !*it->disk &&
                (!next || strcmp(it->order.id, next->order.id) < 0))
                next = it;
        if (!next)
            return 0;
        if (last && strcmp(last->order.id, next->order.id) == 0)
            memcpy(next->disk, last->disk, sizeof next->disk);
        else if (take_kept(step, next) < 0)
            return -1;
        last = next;
    }
}

int mounts_make(struct step *step, struct step_mount *mounts, size_t count)
{
    for (struct step_mount *it = mounts; it < mounts + count; it++) {
        bool is_secret = it->order.kind == MOUNT_SECRET;

        if (is_secret && !it->secret && it->order.is_required)
            return err_set(step->e, ENOENT, "it needs a secret; give --secret id=%.100s,src=FILE",
                           it->order.id);
        if (it->order.kind != MOUNT_CACHE && *it->order.target && (!is_secret || it->secret) &&
            make_new(step, it) < 0)
            return -1;
    }
    return take_caches(step, mounts, count);
}

void mount_close(struct step *step, struct step_mount *mount)
{
    struct builder *builder = step->builder;
    char layer[ID_LENGTH + 1];
    struct err e = {0};

    /* If that fails, the next build begins with an empty one. */
    if (*mount->disk && mount->kept.file >= 0 &&
        draft_keep_disk(&builder->draft, mount->disk, layer, &e) == 0)
        cache_entry_set(builder->draft.state, &mount->kept, LAYER_USER_CACHE_MOUNT, layer, &e);
    else if (*mount->disk && mount->order.kind != MOUNT_CACHE)
        draft_delete(&builder->draft, mount->disk, &e);
    cache_entry_close(builder->cache, &mount->kept);
    supply_close(&mount->supply);
}
