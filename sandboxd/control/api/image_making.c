/* The routes that make an image: an archive goes in, and progress comes out. */
#include "images.h"

#define MAX_FIRST_LINE (8 * MiB)
#define MAX_EARLY (256 * KiB)
#define KEPT_OUTPUT 2000

struct image_call {
    struct exchange *exchange; /* NULL once its client has left */
    struct image_job *job;
    struct buf first_line;
    bool is_build, has_archive, body_has_ended, wants_events, streams, is_settling;
    struct buf early;  /* events from before the body's end, when no reply can begin */
    struct buf output; /* the end of it, to explain a failure to a caller that has seen none */
};

static void free_call(struct image_call *call)
{
    buf_free(&call->first_line);
    buf_free(&call->early);
    buf_free(&call->output);
    free(call);
}

static void flush(struct image_call *call)
{
    if (!call->early.size || !call->body_has_ended)
        return;
    if (!call->streams) {
        exchange_stream(call->exchange, MHD_HTTP_OK, TYPE_JSON_LINES, SIZE_UNKNOWN);
        exchange_set_heartbeat(call->exchange, span_of("{\"type\":\"heartbeat\"}\n"));
    }
    call->streams = true;
    if (!exchange_write(call->exchange, buf_span(&call->early)) && call->job)
        image_job_pause(call->job, true);
    buf_resize(&call->early, 0);
}

/* Takes `event` over. */
static void send_event(struct image_call *call, const char *type, cJSON *event)
{
    json_set_text(event, "type", type);
    if (call->wants_events && (call->body_has_ended || call->early.size < MAX_EARLY)) {
        json_print(&call->early, event, false);
        buf_add_text(&call->early, "\n");
    }
    cJSON_Delete(event);
    flush(call);
}

static void on_output(void *owner, struct span text)
{
    struct image_call *call = owner;
    auto_buf struct buf valid = {0};

    utf8_add_repaired(&valid, text);
    for (char *at = valid.data; (at = memchr(at, '\0', valid.size - (size_t)(at - valid.data)));)
        *at = ' ';
    buf_add(&call->output, valid.data, valid.size);
    if (call->output.size > KEPT_OUTPUT)
        buf_consume(&call->output, call->output.size - KEPT_OUTPUT);
    send_event(call, "output", json_wrap("text", cJSON_CreateString(valid.data)));
}

static void on_layer(void *owner, const struct layer_progress *layer)
{
    cJSON *event = cJSON_CreateObject();

    json_set_text(event, "state",
                  layer->stage == LAYER_SHARED ? "shared"
                  : layer->stage == LAYER_DONE ? "done"
                                               : "coming");
    json_set_count(event, "index", layer->index);
    json_set_count(event, "count", layer->count);
    json_set_text(event, "digest", layer->diff_id);
    json_set_count(event, "bytes", layer->bytes);
    json_set_count(event, "total_bytes", layer->total_bytes);
    send_event(owner, "layer", event);
}

static void fail(struct image_call *call, const struct err *failure)
{
    if (call->streams) {
        send_event(call, "error", json_wrap("error", error_to_json(failure)));
        exchange_end(call->exchange);
    } else if (failure->code == IMAGE_FAILED && call->output.size) {
        cJSON *error = error_to_json(failure);

        json_set_text(error, "output", call->output.data);
        exchange_reply(call->exchange, MHD_HTTP_UNPROCESSABLE_CONTENT, json_wrap("error", error));
    } else {
        exchange_fail_with(call->exchange, failure);
    }
}

static void conclude(void *owner, const struct err *failure)
{
    struct image_call *call = owner;
    struct exchange *exchange = call->exchange;
    struct err e = failure ? *failure : (struct err){0};
    cJSON *image = failure || !exchange ? NULL : describe_image(exchange, exchange->subject, &e);

    if (exchange)
        exchange_bind(exchange, NULL, NULL);
    if (exchange && !image) {
        fail(call, &e);
    } else if (exchange && call->wants_events) {
        call->body_has_ended = true;
        send_event(call, "image", json_wrap("image", image));
        exchange_end(exchange);
    } else if (exchange) {
        exchange_reply(exchange, MHD_HTTP_CREATED, image);
    }
    free_call(call);
}

/* It is not acknowledged until any host would find it. */
static void on_ended(void *owner, uint64_t freed, const struct err *failure)
{
    struct image_call *call = owner;
    const struct services *services = call->exchange->services;

    call->job = NULL;
    call->is_settling = !failure && services->fleet;
    exchange_pause_body(call->exchange, false);
    if (call->is_settling)
        services->fleet_hooks->publish_images(services->fleet, conclude, call);
    else
        conclude(call, failure);
}

static void on_room(void *owner)
{
    exchange_pause_body(((struct image_call *)owner)->exchange, false);
}

/* Takes `policy` over, which is NULL after a failure. */
static bool start(struct image_call *call, struct builder_order *order, char *policy,
                  const struct err *failure)
{
    static const struct image_job_hooks hooks = {on_output, on_layer, on_room, on_ended};
    const struct exchange *exchange = call->exchange;
    auto_free char *name = policy;

    if (name)
        call->job = image_job_start(exchange->services->builds, order, name, exchange->is_root,
                                    &hooks, call);
    else
        conclude(call, failure);
    return name != NULL;
}

static bool start_build(struct image_call *call)
{
    struct builder_order order = {0};
    struct err e = {0};
    auto_json cJSON *request = call->first_line.size > MAX_FIRST_LINE
                                   ? NULL
                                   : json_parse(buf_span(&call->first_line), JSON_STRICT, &e);

    if (!cJSON_IsObject(request))
        err_set(&e, EINVAL,
                "the body must start with a JSON object on one line of up to 8MiB, and go on with "
                "the context as a tar archive; that line may be {}");
    buf_free(&call->first_line);
    return start(call, &order, e.code ? NULL : order_build(call->exchange, request, &order, &e),
                 &e);
}

static void on_body(void *owner, struct span bytes)
{
    struct image_call *call = owner;

    if (call->is_settling)
        return;
    if (!call->job) {
        const char *end = memchr(bytes.data, '\n', bytes.size);
        size_t size = end ? (size_t)(end + 1 - bytes.data) : bytes.size;

        buf_add(&call->first_line, bytes.data, size);
        bytes = span_after(bytes, size);
        if ((!end && call->first_line.size <= MAX_FIRST_LINE) || !start_build(call))
            return;
    }
    call->has_archive |= bytes.size > 0;
    if (bytes.size && !image_job_write(call->job, bytes))
        exchange_pause_body(call->exchange, true);
}

static void on_body_ended(void *owner)
{
    static const char empty_archive[1024];
    struct image_call *call = owner;

    call->body_has_ended = true;
    if (call->is_settling || (!call->job && !start_build(call)))
        return;
    if (call->is_build && !call->has_archive)
        image_job_write(call->job, (struct span){empty_archive, sizeof empty_archive});
    image_job_end_input(call->job);
    flush(call);
}

static void on_writable(void *owner)
{
    const struct image_call *call = owner;

    if (call->job)
        image_job_pause(call->job, false);
}

static void on_gone(void *owner)
{
    struct image_call *call = owner;

    call->exchange = NULL;
    if (call->job)
        image_job_abandon(call->job);
    if (!call->is_settling)
        free_call(call);
}

static struct image_call *begin(struct exchange *exchange)
{
    static const struct exchange_hooks hooks = {on_gone, on_body, on_body_ended,
                                                .writable = on_writable};
    struct image_call *call = mem_new(struct image_call);

    call->exchange = exchange;
    call->wants_events = exchange_accepts(exchange, TYPE_JSON_LINES);
    exchange_bind(exchange, &hooks, call);
    return call;
}

void pull_image(struct exchange *exchange)
{
    const cJSON *request = exchange_parse_body(exchange);
    struct builder_order order = {0};
    struct err e = {0};

    if (!request)
        return;

    struct image_call *call = begin(exchange);
    call->body_has_ended = true;
    start(call, &order, order_pull(exchange, request, &order, &e), &e);
}

void import_image(struct exchange *exchange)
{
    static const struct field fields[] = {{"tag", &field_text, .offset = 0}, {0}};
    auto_builder_order struct builder_order order = {0};
    auto_free char *tag = NULL;
    struct err e = {0};

    if (exchange_read_query(exchange, fields, &tag) < 0)
        return;

    char *policy = order_import(exchange, &order, &e);
    mem_replace(&order.tag, tag);
    start(begin(exchange), &order, policy, &e);
}

void build_image(struct exchange *exchange)
{
    static const struct field no_fields[] = {{0}};

    if (exchange_read_query(exchange, no_fields, NULL) == 0)
        begin(exchange)->is_build = true;
}
