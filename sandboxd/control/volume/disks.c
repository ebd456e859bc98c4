/* A volume's disk on this host. It is a layer pin that the volume's row holds. */
#include <inttypes.h>
#include <stdio.h>

#include "parts.h"

bool volume_is_busy(const struct volume *volume)
{
    return volume->making.pin || volume->saving.pending;
}

static void hold_in(struct volume *volume, char slot[ID_LENGTH + 1], const char *id)
{
    layer_pins_hold(volume->volumes->pins, id);
    layer_pins_release(volume->volumes->pins, slot);
    snprintf(slot, ID_LENGTH + 1, "%s", id);
}

static void on_saved(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    struct volume *volume = CONTAINER_OF(wait, struct volume, saving);

    /* The next daemon may or may not find the row, so the disk stays, and nobody writes to it. */
    if (failure) {
        *volume->disk = '\0';
        volume_refuse_users(volume, failure);
    }
    volume_admit_users(volume);
    volume_announce(volume);
}

static void on_made(struct making *making, const struct err *failure)
{
    struct volume *volume = CONTAINER_OF(making, struct volume, making);

    if (failure) {
        volume_refuse_users(volume, failure);
        volume_announce(volume);
    } else {
        hold_in(volume, volume->disk, making->id);
        hold_in(volume, volume->copy, volume->seed);
        volume->saving.done = on_saved;
        volume_save(volume, &volume->saving);
    }
    making_end(making);
}

void volume_make_disk(struct volume *volume, const char *seed)
{
    struct layer_pins *pins = volume->volumes->pins;

    if (!seed && volume->has_files) {
        volume_refuse_users(volume,
                            err_new(OBJECT_CORRUPT,
                                    "its files are only in a store that is out of this host's "
                                    "reach; put \"store\" and \"fleet\" back as they were, and run "
                                    "`sandboxd store fetch` before you change them"));
        return;
    }

    struct launcher_request *request = launch_request(LAUNCHER_MAKE_DISK, "");
    const struct image stored = {.layers = {&(char *){volume->seed}, 1}, .snapshot_layers = 1};
    request->disk = volume->size;
    snprintf(volume->seed, sizeof volume->seed, "%s", seed ?: "");
    memcpy(request->seed, volume->seed, sizeof request->seed);
    if (seed)
        layer_pins_learn(pins, seed, volume->tenant, 0, "", 0);
    volume->making.done = on_made;
    making_start(&volume->making, pins,
                 &(struct making_order){.tenant = volume->tenant,
                                        .request = request,
                                        .layers = {seed ? &stored : NULL}});
}

void volume_set_copy(struct volume *volume, const char *layer)
{
    if (strcmp(volume->copy, layer) == 0)
        return;
    volume->has_files = true;
    hold_in(volume, volume->copy, layer);
    volume_save(volume, NULL);
}

void volume_note_files(struct volume *volume)
{
    if (volume->has_files)
        return;
    volume->has_files = true;
    volume_save(volume, NULL);
}

struct dropping {
    struct layer_pins *pins;
    char disk[ID_LENGTH + 1];
    struct db_wait saving;
};

static void on_dropped(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    auto_free struct dropping *dropping = CONTAINER_OF(wait, struct dropping, saving);

    if (!failure)
        layer_pins_release(dropping->pins, dropping->disk);
}

/* The disk goes only once no row names it. */
void volume_drop_disk(struct volume *volume)
{
    struct dropping *dropping = mem_new(struct dropping);

    *dropping = (struct dropping){volume->volumes->pins, .saving.done = on_dropped};
    memcpy(dropping->disk, volume->disk, sizeof dropping->disk);
    *volume->disk = '\0';
    hold_in(volume, volume->copy, "");
    volume_save(volume, &dropping->saving);
}

/* Both rows are written in one transaction. */
const struct volume *volume_set_aside(struct volume *volume)
{
    auto_free char *name =
        mem_printf("superseded-%.38s-%" PRIu64, volume->name, clock_wall_ms() / 1000);
    char id[ID_LENGTH + 1];

    id_generate(id);

    struct volume *heir =
        volume_add(volume->volumes, id, volume->tenant, name, volume->size, clock_wall_us());
    heir->is_ready = true;
    hold_in(heir, heir->disk, volume->disk);
    volume_save(heir, NULL);
    volume_drop_disk(volume);
    volume_record(heir, "volume.created");
    volume_announce(heir);
    return heir;
}

bool volumes_keep_layer(const struct volumes *volumes, const char *layer)
{
    const struct volume *volume;

    TAILQ_FOREACH (volume, &volumes->all, link)
        if (strcmp(volume->copy, layer) == 0)
            return true;
    return false;
}
