#include "protocol/builder.h"

#define TEXTS(order)                                                                               \
    {                                                                                              \
        &(order)->tenant, &(order)->name, &(order)->reference, &(order)->auth, &(order)->identity, \
            &(order)->authorities, &(order)->tag, &(order)->target, &(order)->base,                \
            &(order)->directory                                                                    \
    }

void builder_order_put(struct buf *out, const struct builder_order *order)
{
    char *const *const texts[] = TEXTS(order);
    size_t begun = wire_begin(out, order->verb);

    for (size_t i = 0; i < COUNT(texts); i++)
        wire_put_text(out, *texts[i] ?: "");
    wire_put_u32(out, order->is_roots);
    wire_put_u32(out, order->skips_cache);
    wire_put_u32(out, order->millicores);
    wire_put_u32(out, order->pids);
    wire_put_u64(out, order->memory);
    wire_put_u64(out, order->disk);
    wire_put_u64(out, order->layer_disk);
    wire_put_u64(out, order->timeout_ms);
    wire_put_strings(out, &order->arguments);
    wire_put_strings(out, &order->secrets);
    wire_put_strings(out, &order->env);
    wire_put_bytes(out, buf_span(&order->script));
    recipe_put(out, &order->recipe);
    wire_end(out, begun);
}

void builder_order_get(struct wire_frame *frame, struct builder_order *order)
{
    char **const texts[] = TEXTS(order);

    order->verb = frame->type;
    for (size_t i = 0; i < COUNT(texts); i++) {
        const char *text = wire_get_text(frame);

        mem_replace(texts[i], *text ? text : NULL);
    }
    order->is_roots = wire_get_u32(frame);
    order->skips_cache = wire_get_u32(frame);
    order->millicores = wire_get_u32(frame);
    order->pids = wire_get_u32(frame);
    order->memory = wire_get_u64(frame);
    order->disk = wire_get_u64(frame);
    order->layer_disk = wire_get_u64(frame);
    order->timeout_ms = wire_get_u64(frame);
    wire_get_strings(frame, &order->arguments);
    wire_get_strings(frame, &order->secrets);
    wire_get_strings(frame, &order->env);

    const struct span script = wire_get_bytes(frame);
    buf_add(&order->script, script.data, script.size);
    recipe_get(frame, &order->recipe);
    for (size_t i = 0; i < order->env.count; i++)
        frame->bad |= !strchr(order->env.items[i], '=');
}

void builder_order_free(struct builder_order *order)
{
    char **const texts[] = TEXTS(order);

    for (size_t i = 0; i < COUNT(texts); i++)
        free(*texts[i]);
    recipe_free(&order->recipe);
    strings_free(&order->arguments);
    strings_free(&order->secrets);
    strings_free(&order->env);
    buf_free(&order->script);
    *order = (struct builder_order){0};
}
