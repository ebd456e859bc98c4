/* An image with a snapshot's layers on top. */
#include <stdio.h>

#include "image/image.h"

void image_copy(const struct image *from, struct image *to)
{
    auto_json cJSON *manifest = image_to_json(from);

    *to = (struct image){0};
    image_from_json(manifest, to);
}

const char *image_top(const struct image *image)
{
    return image->layers.items[image->layers.count - 1];
}

void image_fit_disk(struct image *image, uint64_t size)
{
    image->top_is_seed = image->top_disk && image->top_disk <= size;
}

void image_drop_seed(struct image *image, char seed[ID_LENGTH + 1])
{
    if (image->top_is_seed) {
        if (seed)
            snprintf(seed, ID_LENGTH + 1, "%s", image_top(image));
        mem_replace(&image->layers.items[--image->layers.count], NULL);
        image->snapshot_layers--;
    }
    image->top_disk = 0;
    image->top_is_seed = false;
}
