#include "draft.h"

#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/statvfs.h>

#include "base/units.h"
#include "catalog.h"
#include "image/manifest.h"
#include "protocol/layer_tool.h"
#include "state/layers.h"
#include "state/state.h"

#define MIN_FREE_SPACE (64 * MiB)
#define SPACE_CHECK_INTERVAL_MS 50

int draft_open(struct draft *draft, const struct image_order *order, struct err *e)
{
    *draft = (struct draft){.order = order};
    if (image_name_parse(order->name, &draft->name, e) < 0)
        return -1;

    auto_fd state = state_open(true, e);
    if (state < 0 || private_launcher_start(state, &draft->launcher, e) < 0)
        return -1;
    draft->state = fd_take(&state);
    return 0;
}

void draft_close(struct draft *draft)
{
    private_launcher_finish(&draft->launcher);
    fd_drop(&draft->state);
    image_free(&draft->image);
    strings_free(&draft->diff_ids);
}

static uint64_t size_of(const struct draft *draft)
{
    uint64_t size = 0;

    for (size_t i = 0; i < draft->image.layers.count; i++) {
        auto_free char *disk =
            mem_printf(STATE_LAYERS "/%s/" DISK_FILE, draft->image.layers.items[i]);

        size += io_space_taken(draft->state, disk);
    }
    return size;
}

/* Nothing tells a writer that the disk file beneath its filesystem could not grow. */
static int check_space(const struct draft *draft, struct err *e)
{
    struct statvfs host;

    if (fstatvfs(draft->state, &host) < 0)
        return err_sys(e, "measure the free space in %s", state_path());
    if (host.f_bavail * host.f_frsize < MIN_FREE_SPACE)
        return err_set(e, ENOSPC, "there is too little space in %s; free some", state_path());
    return 0;
}

int draft_await(const struct draft *draft, int fd, struct err *e)
{
    while (check_space(draft, e) == 0)
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, SPACE_CHECK_INTERVAL_MS) > 0)
            return 0;
    return -1;
}

int draft_add_layer(struct draft *draft, const char *layer, struct err *e)
{
    strings_add(&draft->image.layers, layer);
    if (size_of(draft) > LAYER_DISK_SIZE)
        return err_set(e, EFBIG, "the image takes more than %s; leave something out",
                       size_format(LAYER_DISK_SIZE).text);
    return check_space(draft, e);
}

int draft_adopt_reason(int report, struct err *e)
{
    char text[600];
    ssize_t size = pread(report, text, sizeof text, 0);

    if (size <= 0)
        return -1;
    return err_set(e, EINVAL, "%.*s", (int)size - (text[size - 1] == '\n'), text);
}

int draft_start_tool(struct draft *draft, const char *word, int input, struct tool_run *run,
                     struct err *e)
{
    auto_fd report = memfd_create("report", MFD_CLOEXEC);
    int pair[2];

    *run = (struct tool_run){0};
    if (report < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return err_sys(e, "make the layer tool's streams");
    id_generate(run->layer);

    auto_fd ours = pair[0];
    auto_fd theirs = pair[1];
    auto_free struct launcher_request *request = launch_request(LAUNCHER_MAKE_LAYER, run->layer);
    request->millicores = 2000;
    request->pids = LIMIT_MIN_PIDS;
    request->memory = 1 * GiB;
    request->disk = LAYER_DISK_SIZE;
    snprintf(request->tool, sizeof request->tool, "%s", word);
    launch_set_layers(request, draft->image.layers.items, draft->image.layers.count);
    run->reply =
        launcher_send(draft->launcher.socket, request, (int[]){input, theirs, report}, 3, e);
    if (run->reply < 0)
        return -1;
    run->output = fd_take(&ours);
    run->report = fd_take(&report);
    return 0;
}

int draft_hear_tool(const struct draft *draft, struct tool_run *run, struct err *e)
{
    if (draft_await(draft, run->output, e) < 0)
        return -1;
    /* When there is no answer, the launcher's reply says why. */
    recv(run->output, run->answer, sizeof run->answer - 1, 0);
    return 0;
}

void draft_abandon_tool(struct tool_run *run)
{
    fd_drop(&run->output);
    fd_drop(&run->reply);
    fd_drop(&run->report);
}

int draft_finish_tool(struct draft *draft, struct tool_run *run, struct err *e)
{
    auto_fd socket = fd_take(&run->reply);
    auto_fd report = fd_take(&run->report);
    int heard = *run->answer ? 0 : draft_hear_tool(draft, run, e);
    struct launcher_reply reply;
    struct io_fds handles;

    fd_drop(&run->output);
    if (heard < 0)
        return -1;
    if (launcher_receive(socket, &reply, &handles, e) < 0)
        return draft_adopt_reason(report, e);
    io_fds_close(&handles);
    if (!digest_valid(run->answer))
        return err_set(e, EPROTO, "the layer tool gave no digest");
    return draft_add_layer(draft, run->layer, e);
}

int draft_furnish(struct draft *draft, struct err *e)
{
    const char *directory = draft->image.directory ? draft->image.directory : "";
    auto_fd input = io_memory_file(span_of(directory));
    struct tool_run run;

    if (input < 0)
        return err_sys(e, "make the layer tool's input");
    if (draft_start_tool(draft, "furnish", input, &run, e) < 0 ||
        draft_finish_tool(draft, &run, e) < 0)
        return -1;
    mem_replace(&draft->image.digest, run.answer);
    draft->image.is_bare_beneath = true;
    return 0;
}

int draft_publish(struct draft *draft, struct err *e)
{
    const struct image_order *order = draft->order;
    struct image *image = &draft->image;

    snprintf(image->name, sizeof image->name, "%s", draft->name.text);
    id_generate(image->id);
    image->size = size_of(draft);
    image->created_ms = clock_wall_ms();
    return image_publish(draft->state, image_key(order->tenant, image->name).text, image,
                         &draft->diff_ids, e);
}
