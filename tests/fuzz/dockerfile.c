/* The input is a line of .dockerignore, and then a Dockerfile. Each step must be one that reads. */
#include "fuzz.h"
#include "sandboxd/dockerfile/plan.h"

static int ask(struct span request, struct buf *storage, struct wire_frame *answer, struct err *e)
{
    auto_file_order struct file_order order = {0};
    struct wire_frame step;

    require(wire_next(request, BUILD_MAX_FRAME, &step) == 1);
    wire_get_u32(&step);
    wire_get_text(&step);
    wire_get_u32(&step);
    if (step.type == BUILD_FILES) {
        file_order_get(&step, &order);
        require(*order.destination == '/' && !strstr(order.destination, "/../"));
    }
    require(!step.bad);
    wire_put_u32(storage, 1);
    wire_put_strings(storage, &(struct strings){(char *[]){"A=b c"}, 1});
    wire_put_text(storage, "/app");
    image_config_put(storage, &(struct image_config){.on_build = {(char *[]){"COPY $A ."}, 1}});
    *answer = (struct wire_frame){BUILD_TREE, .rest = buf_span(storage)};
    return 0;
}

static void fuzz(struct span input)
{
    auto_free char *ignored = take_line(&input);
    auto_buf struct buf order = {0};
    auto_buf struct buf result = {0};
    struct plan plan = {.ask = ask};
    struct wire_frame last;

    wire_put_bytes(&order, input);
    wire_put_text(&order, ignored);
    wire_put_strings(&order, &(struct strings){(char *[]){"VERSION=1.4"}, 1});
    wire_put_text(&order, "");
    plan_run(&plan, &(struct wire_frame){BUILD_ORDER, .rest = buf_span(&order)}, &result);
    plan_free(&plan);
    require(wire_next(buf_span(&result), SIZE_MAX / 2, &last) == 1);
    require(last.type == BUILD_DONE || last.type == BUILD_FAILED);
}
