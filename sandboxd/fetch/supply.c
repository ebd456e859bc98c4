#include "supply.h"

#include "base/io.h"
#include "bundle.h"
#include "download.h"
#include "registry_client.h"

#define PROGRESS_INTERVAL_MS 100

struct delivery {
    struct sink sink;
    uint64_t reported_at;
};

static int send_plan(const struct plan *plan, struct err *e)
{
    struct buf message = {0};

    wire_begin(&message, FETCH_PLAN);
    wire_put_text(&message, plan->directory ? plan->directory : "");
    wire_put_strings(&message, &plan->env);
    wire_put_strings(&message, &plan->diff_ids);
    image_config_put(&message, &plan->config);
    return fetch_send(FETCH_FD_SOCKET, &message, -1, e);
}

static int make_plan(struct origin **origin, struct plan *plan, struct err *e)
{
    auto_buf struct buf storage = {0};
    auto_fd files = -1;
    struct wire_frame request;

    if (fetch_receive(FETCH_FD_SOCKET, &storage, &request, &files, e) < 0)
        return -1;
    if (request.type == FETCH_FILE)
        return download_file(&request, files, e);

    int result = request.type == FETCH_FROM_BUNDLE
                     ? bundle_open(fd_take(&files), wire_get_text(&request), origin, plan, e)
                     : registry_client_open(&request, origin, plan, e);
    return result < 0 ? -1 : send_plan(plan, e);
}

static void report_progress(struct sink *sink)
{
    struct delivery *delivery = CONTAINER_OF(sink, struct delivery, sink);
    uint64_t now = clock_monotonic_ms();
    struct buf message = {0};

    if (now - delivery->reported_at < PROGRESS_INTERVAL_MS && sink->size < sink->limit)
        return;
    delivery->reported_at = now;
    wire_begin(&message, FETCH_PROGRESS);
    wire_put_u64(&message, sink->size);
    wire_put_u64(&message, sink->limit);
    fetch_send(FETCH_FD_SOCKET, &message, -1, &(struct err){0});
}

static int deliver_next(struct origin *origin, struct plan *plan, struct err *e)
{
    auto_buf struct buf storage = {0};
    auto_fd output = -1;
    struct wire_frame request;
    struct buf message = {0};

    if (fetch_receive(FETCH_FD_SOCKET, &storage, &request, &output, e) < 0)
        return -1;

    uint32_t index = wire_get_u32(&request);
    struct delivery delivery = {.sink = {.fd = output, .grew = report_progress}};
    if (request.type != FETCH_LAYER || index >= plan->layer_count)
        return err_set(e, EPROTO, "there is no such layer");
    if (origin_copy(origin, &plan->layers[index], &delivery.sink, e) < 0)
        return -1;
    wire_begin(&message, FETCH_VERIFIED);
    return fetch_send(FETCH_FD_SOCKET, &message, -1, e);
}

int supply_main(void)
{
    struct origin *origin = NULL;
    struct plan plan = {0};
    struct buf message = {0};
    struct err e = {0};

    if (make_plan(&origin, &plan, &e) == 0)
        while (deliver_next(origin, &plan, &e) == 0)
            continue;

    /* When all has gone well, the failure is that the socket has closed, and nobody hears this. */
    wire_begin(&message, FETCH_FAILED);
    wire_put_u32(&message, (uint32_t)e.code);
    wire_put_text(&message, e.text);
    fetch_send(FETCH_FD_SOCKET, &message, -1, &e);
    if (origin)
        origin->close(origin);
    plan_free(&plan);
    return EXIT_SUCCESS;
}
