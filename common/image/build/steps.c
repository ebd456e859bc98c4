/* Finding a step's result in the cache, or having it made. */
#include "builder.h"

void step_depend(struct step *step, struct span bytes)
{
    hasher_add(&step->inputs, &bytes.size, sizeof bytes.size);
    hasher_add(&step->inputs, bytes.data, bytes.size);
}

void step_depend_on_layers(struct step *step, const struct strings *layers)
{
    auto_buf struct buf list = {0};

    wire_put_strings(&list, layers);
    step_depend(step, buf_span(&list));
}

static void choose_place(struct step *step)
{
    const struct strings *layers = &step->tree->layers;
    bool folds = layers->count > step->tree->base_layers &&
                 (!step->stands_alone || layers->count >= DRAFT_MOST_LAYERS) &&
                 draft_folds_into(&step->builder->draft, layers);

    for (size_t i = 0; i + folds < layers->count; i++)
        strings_add(&step->beneath, layers->items[i]);
    step->seed = folds ? layers->items[layers->count - 1] : NULL;
}

int step_obtain(struct step *step, int (*make)(struct step *step, void *context), void *context)
{
    const struct builder *builder = step->builder;
    const int state = builder->draft.state;
    struct cache_entry entry;

    choose_place(step);
    step_depend_on_layers(step, &step->beneath);
    step_depend(step, span_of(step->seed ?: ""));
    step_depend(step, (struct span){(const char *)&builder->disk, sizeof builder->disk});
    if (cache_entry_open(state, builder->cache, builder->draft.order->tenant, step->inputs,
                         LAYER_USER_STEP, &entry, step->e) < 0)
        return -1;

    int result = id_valid(entry.text) && !builder->build->skips_cache;
    if (result)
        memcpy(step->layer, entry.text, sizeof step->layer);
    else
        result = make(step, context)
                     ?: cache_entry_set(state, &entry, LAYER_USER_STEP, step->layer, step->e);
    cache_entry_close(builder->cache, &entry);
    return result;
}
