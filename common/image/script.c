/* Making an image from the disk of a sandbox that ran on another. */
#include "draft.h"

/* Its own two, and room for snapshots above them. */
#define MAX_BASE_LAYERS (FETCH_MAX_LAYERS + 5)

static int build_into(struct draft *draft, struct build *build, struct err *e)
{
    struct image *image = &draft->image;
    char sandbox[ID_LENGTH + 1], layer[ID_LENGTH + 1];

    if (build->find_base(draft->state, draft->order->tenant, build->base, image, e) < 0)
        return -1;
    if (image->layers.count > MAX_BASE_LAYERS)
        return err_set(e, EFBIG, "the base has more than %d layers; build in fewer steps",
                       MAX_BASE_LAYERS);
    strings_set_variables(&image->env, &build->env);
    id_generate(sandbox);
    if (build->run(build, image, draft->launcher.socket, sandbox, e) < 0 ||
        draft_keep_disk(draft, sandbox, layer, e) < 0 || draft_add_layer(draft, layer, e) < 0 ||
        draft_digest_top(draft, e) < 0)
        return -1;
    if (build->directory) {
        mem_replace(&image->directory, build->directory);
    }
    mem_replace(&image->source, NULL);
    return draft_furnish_built(draft, e) < 0 ? -1 : draft_publish(draft, e);
}

int image_build(const struct image_order *order, struct build *build, struct err *e)
{
    struct draft draft;

    if (draft_open(&draft, order, e) < 0)
        return -1;

    int result = build_into(&draft, build, e);
    draft_close(&draft);
    return result < 0 ? err_wrap(e, "cannot build \"%s\"", order->name) : 0;
}
