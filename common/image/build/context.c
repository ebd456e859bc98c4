/* A context that comes as an archive. Like any tenant's files, only the layer tool reads it. */
#include <stdio.h>

#include "builder.h"

static int complete_recipe(struct builder *builder, struct err *e)
{
    struct recipe *recipe = builder->build->recipe;
    auto_buf struct buf bytes = {0};
    struct tool_run run;

    recipe_put(&bytes, recipe);

    auto_fd file = io_memory_file(buf_span(&bytes));
    const struct tool_order order = {"recipe", file, &builder->context, .disk = LIMIT_MIN_DISK,
                                     .stays_disk = true};
    if (draft_run_tool(&builder->draft, &order, &run, e) < 0)
        return -1;
    buf_resize(&bytes, 0);
    if (lseek(file, 0, SEEK_SET) < 0 || io_read_all(file, BUILD_MAX_FRAME, &bytes) < 0)
        return err_sys(e, "hear from the layer tool");

    struct wire_frame frame = {.rest = buf_span(&bytes)};
    recipe_get(&frame, recipe);
    return frame.bad ? err_set(e, EPROTO, "the layer tool gave a malformed answer") : 0;
}

int context_receive(struct builder *builder, struct err *e)
{
    const struct recipe *recipe = builder->build->recipe;
    const struct tool_order order = {"context", STDIN_FILENO, .layers = &builder->context};
    struct tool_run run;

    if (draft_run_tool(&builder->draft, &order, &run, e) < 0)
        return err_wrap(e, "its context");
    /* Its sender must not wait for more to be read. */
    if (!freopen("/dev/null", "r", stdin))
        return err_sys(e, "close the context");
    strings_add(&builder->context, run.layer);
    return recipe->has_dockerfile && recipe->has_ignored ? 0 : complete_recipe(builder, e);
}
