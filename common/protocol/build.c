#include "protocol/build.h"

void file_order_put(struct buf *out, const struct file_order *order)
{
    wire_put_u32(out, order->origin);
    wire_put_u32(out, order->tree);
    wire_put_u32(out, order->flags);
    wire_put_strings(out, &order->sources);
    wire_put_strings(out, &order->ignored);
    wire_put_strings(out, &order->excluded);
    wire_put_bytes(out, order->text.data ? order->text : span_of(""));
    wire_put_text(out, order->checksum ?: "");
    wire_put_text(out, order->destination ?: "");
    wire_put_text(out, order->owner ?: "");
    wire_put_text(out, order->mode ?: "");
}

void file_order_get(struct wire_frame *frame, struct file_order *order)
{
    order->origin = wire_get_u32(frame);
    order->tree = wire_get_u32(frame);
    order->flags = wire_get_u32(frame);
    wire_get_strings(frame, &order->sources);
    wire_get_strings(frame, &order->ignored);
    wire_get_strings(frame, &order->excluded);
    order->text = wire_get_bytes(frame);
    order->checksum = wire_get_text(frame);
    order->destination = wire_get_text(frame);
    order->owner = wire_get_text(frame);
    order->mode = wire_get_text(frame);
    frame->bad |= order->origin >= FILES_ORIGIN_COUNT ||
                  (order->origin != FILES_NONE && order->sources.count == 0);
}

void file_order_free(struct file_order *order)
{
    strings_free(&order->sources);
    strings_free(&order->ignored);
    strings_free(&order->excluded);
}

void mount_order_put(struct buf *out, const struct mount_order *order)
{
    wire_put_u32(out, order->kind);
    wire_put_u32(out, order->is_writable);
    wire_put_u32(out, order->is_required);
    wire_put_text(out, order->id ?: "");
    wire_put_text(out, order->target ?: "");
    wire_put_text(out, order->variable ?: "");
    wire_put_u64(out, order->size);
    file_order_put(out, &order->files);
}

void mount_order_get(struct wire_frame *frame, struct mount_order *order)
{
    order->kind = wire_get_u32(frame);
    order->is_writable = wire_get_u32(frame);
    order->is_required = wire_get_u32(frame);
    order->id = wire_get_text(frame);
    order->target = wire_get_text(frame);
    order->variable = wire_get_text(frame);
    order->size = wire_get_u64(frame);
    file_order_get(frame, &order->files);
    frame->bad |= order->kind >= MOUNT_KIND_COUNT;
}
