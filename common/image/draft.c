#include "draft.h"

#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/statvfs.h>

#include "base/units.h"
#include "catalog.h"
#include "crypto/crypto.h"
#include "image/charges.h"
#include "image/manifest.h"
#include "protocol/layer_tool.h"
#include "state/layers.h"
#include "state/state.h"

#define MIN_FREE_SPACE (64 * MiB)
#define SMALL_LAYER (8 * MiB)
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

static uint64_t size_of_layer(const struct draft *draft, const char *layer)
{
    auto_free char *disk = mem_printf(STATE_LAYERS "/%s/" DISK_FILE, layer);

    return io_space_taken(draft->state, disk);
}

static uint64_t size_of(const struct draft *draft)
{
    uint64_t size = 0;

    for (size_t i = 0; i < draft->image.layers.count; i++)
        size += size_of_layer(draft, draft->image.layers.items[i]);
    return size;
}

bool draft_folds_into(const struct draft *draft, const struct strings *layers)
{
    return layers->count >= DRAFT_MOST_LAYERS ||
           size_of_layer(draft, layers->items[layers->count - 1]) < SMALL_LAYER;
}

int draft_delete(struct draft *draft, const char *id, struct err *e)
{
    auto_free struct launcher_request *request = launch_request(LAUNCHER_DELETE, id);

    return private_launcher_call(&draft->launcher, request, NULL, 0, e);
}

static int charge(const struct draft *draft, const char *layer, struct err *e)
{
    const struct image_order *order = draft->order;

    if (order->tenant &&
        charges_add(draft->state, order->tenant, layer, size_of_layer(draft, layer), e) < 0)
        return -1;
    return order->grew ? order->grew(e) : 0;
}

int draft_keep_disk(struct draft *draft, const char *sandbox, char layer[ID_LENGTH + 1],
                    struct err *e)
{
    id_generate(layer);

    auto_free struct launcher_request *stop = launch_request(LAUNCHER_STOP, sandbox);
    auto_free struct launcher_request *keep = launch_request(LAUNCHER_SNAPSHOT, layer);
    snprintf(keep->source, sizeof keep->source, "%s", sandbox);
    keep->takes_disk = true;
    if (private_launcher_call(&draft->launcher, stop, NULL, 0, e) < 0 ||
        private_launcher_call(&draft->launcher, keep, NULL, 0, e) < 0)
        return -1;
    return draft_delete(draft, sandbox, e) ?: charge(draft, layer, e);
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
    return err_set(e, e->code == ENOSPC ? ENOSPC : EINVAL, "%.*s",
                   (int)size - (text[size - 1] == '\n'), text);
}

/* The tool is shown the layers of a stopped sandbox. */
static int pin(struct draft *draft, const struct strings *layers, char id[ID_LENGTH + 1],
               struct err *e)
{
    id_generate(id);

    auto_free struct launcher_request *request = launch_request(LAUNCHER_MAKE_DISK, id);
    request->disk = LIMIT_MIN_DISK;
    launch_set_layers(request, layers->items, layers->count);
    return private_launcher_call(&draft->launcher, request, NULL, 0, e);
}

int draft_start_tool(struct draft *draft, const struct tool_order *order, struct tool_run *run,
                     struct err *e)
{
    const struct strings *layers = order->layers ?: &draft->image.layers;
    auto_fd report = memfd_create("report", MFD_CLOEXEC);
    int pair[2];

    *run = (struct tool_run){.is_layer = !order->stays_disk};
    if (layers->count >= LAUNCHER_MAX_LAYERS - 4)
        return err_set(e, EFBIG, "the image has too many layers; flatten its base");
    if (order->shown && pin(draft, order->shown, run->shown, e) < 0)
        return -1;
    if (order->input < 0 || report < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return err_sys(e, "make the layer tool's streams");
    id_generate(run->layer);

    auto_fd ours = pair[0];
    auto_fd theirs = pair[1];
    auto_free struct launcher_request *request = launch_request(LAUNCHER_MAKE_LAYER, run->layer);
    request->millicores = draft->order->millicores ?: 2000;
    request->pids = LIMIT_MIN_PIDS;
    request->memory = 1 * GiB;
    request->disk = order->disk ?: draft->order->layer_disk ?: LAYER_DISK_SIZE;
    request->stays_disk = order->stays_disk;
    request->takes_disk = order->takes_seed;
    snprintf(request->tool, sizeof request->tool, "%s", order->word);
    snprintf(request->seed, sizeof request->seed, "%s", order->seed ?: "");
    memcpy(request->source, run->shown, sizeof request->source);
    launch_set_layers(request, layers->items, layers->count);
    run->reply =
        launcher_send(draft->launcher.socket, request, (int[]){order->input, theirs, report}, 3, e);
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
    ssize_t size = recv(run->output, run->answer, sizeof run->answer - 1, 0);
    run->answer_size = size < 0 ? 0 : (size_t)size;
    return 0;
}

void draft_abandon_tool(struct tool_run *run)
{
    fd_drop(&run->output);
    fd_drop(&run->reply);
    fd_drop(&run->report);
}

/* A tool that succeeds may still have something to say. */
int draft_end_tool(struct draft *draft, struct tool_run *run, struct err *e)
{
    auto_fd socket = fd_take(&run->reply);
    auto_fd report = fd_take(&run->report);
    int heard = run->answer_size ? 0 : draft_hear_tool(draft, run, e);
    struct launcher_reply reply = {0};
    struct io_fds handles;
    struct err said = {0};

    fd_drop(&run->output);
    if (heard < 0)
        return -1;

    int received = launcher_receive(socket, &reply, &handles, e);
    if (draft->order->used)
        draft->order->used(reply.cpu_ms, 0);
    if (received < 0)
        return draft_adopt_reason(report, e);
    io_fds_close(&handles);
    draft_adopt_reason(report, &said);
    if (said.code && draft->order->note)
        draft->order->note(said.text);
    return check_space(draft, e) ?: run->is_layer ? charge(draft, run->layer, e) : 0;
}

int draft_run_tool(struct draft *draft, const struct tool_order *order, struct tool_run *run,
                   struct err *e)
{
    return draft_start_tool(draft, order, run, e) ?: draft_end_tool(draft, run, e);
}

static int check_digest(const struct tool_run *run, struct err *e)
{
    return digest_valid(run->answer) ? 0 : err_set(e, EPROTO, "the layer tool gave no digest");
}

int draft_finish_tool(struct draft *draft, struct tool_run *run, struct err *e)
{
    return draft_end_tool(draft, run, e) ?: check_digest(run, e) ?: draft_add_layer(draft, run->layer, e);
}

static int furnish(struct draft *draft, const char *word, struct tool_run *run, struct err *e)
{
    auto_buf struct buf paths = {0};

    wire_put_text(&paths, draft->image.directory ?: "");
    wire_put_strings(&paths, &draft->image.config.volumes);

    auto_fd input = io_memory_file(buf_span(&paths));
    draft->image.is_bare_beneath = true;
    return draft_run_tool(draft, &(struct tool_order){word, .input = input}, run, e)
               ?: draft_add_layer(draft, run->layer, e);
}

int draft_furnish(struct draft *draft, struct err *e)
{
    struct tool_run run;

    if (furnish(draft, "finish", &run, e) < 0 || check_digest(&run, e) < 0)
        return -1;
    mem_replace(&draft->image.digest, run.answer);
    return 0;
}

static void extend_digest(struct image *image, const char *text)
{
    struct hasher hash;

    hasher_start(&hash);
    hasher_add(&hash, image->digest ?: "", strlen(image->digest ?: "") + 1);
    hasher_add(&hash, text, strlen(text));
    mem_replace(&image->digest, hasher_finish(&hash).text);
}

int draft_digest_top(struct draft *draft, struct err *e)
{
    const struct strings beneath = {draft->image.layers.items, draft->image.layers.count - 1};
    auto_fd input = io_memory_file(span_of(""));
    const struct tool_order order = {"digest-changes", input, .disk = LIMIT_MIN_DISK,
                                     .shown = beneath.count ? &beneath : NULL, .stays_disk = true};
    struct tool_run run;

    if (draft_run_tool(draft, &order, &run, e) < 0 || check_digest(&run, e) < 0)
        return -1;
    extend_digest(&draft->image, run.answer);
    return 0;
}

int draft_furnish_built(struct draft *draft, struct err *e)
{
    extend_digest(&draft->image, draft->image.directory ?: "");
    return furnish(draft, "furnish", &(struct tool_run){0}, e);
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
