/* Bringing files to a step: from the context, another tree, the Dockerfile itself or a URL. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "../intake.h"
#include "builder.h"
#include "protocol/layer_tool.h"

/* The layer tool, reading the context on the host. */
struct selector {
    pid_t pid;
    int report;
};

static void frame_order(const struct file_order *order, struct buf *frame)
{
    wire_begin(frame, BUILD_FILES);
    file_order_put(frame, order);
    wire_end(frame, 0);
}

static int start_selector(const struct step *step, const struct file_supply *supply,
                          const char *word, int output, struct selector *selector)
{
    char *argv[] = {PROGRAM_LAYER, (char *)word, (char *)step->builder->build->context, NULL};

    selector->report = memfd_create("report", MFD_CLOEXEC);
    if (selector->report < 0 || lseek(supply->given, 0, SEEK_SET) < 0)
        return err_sys(step->e, "make the layer tool's streams");
    selector->pid = layer_tool_start(argv, supply->given, output, selector->report, step->e);
    if (selector->pid < 0)
        fd_drop(&selector->report);
    return selector->pid < 0 ? -1 : 0;
}

/* One that a signal has ended says nothing, and leaves `e` as it is. */
static int await_selector(struct selector *selector, struct digest *digest, struct err *e)
{
    auto_fd report = fd_take(&selector->report);
    int status = -1;

    *digest = (struct digest){0};
    TEMP_FAILURE_RETRY(waitpid(selector->pid, &status, 0));
    if (status == 0 && pread(report, digest->text, sizeof digest->text - 1, 0) > 0)
        return 0;
    if (!e->code)
        err_set(e, EIO, "reading the context was cut short");
    return WIFEXITED(status) ? draft_adopt_reason(report, e) : -1;
}

static int take_fingerprint(struct step *step, struct file_supply *supply)
{
    struct builder *builder = step->builder;
    const struct tool_order order = {"fingerprint", supply->given, &builder->context,
                                     .disk = LIMIT_MIN_DISK, .stays_disk = true};
    struct selector selector;
    struct tool_run run;

    if (builder->build->context)
        return start_selector(step, supply, "fingerprint", -1, &selector)
                   ?: await_selector(&selector, &supply->fingerprint, step->e);
    lseek(supply->given, 0, SEEK_SET);
    if (draft_run_tool(&builder->draft, &order, &run, step->e) < 0)
        return -1;
    memcpy(supply->fingerprint.text, run.answer, sizeof supply->fingerprint.text - 1);
    return draft_delete(&builder->draft, run.layer, step->e);
}

static int download(struct step *step, struct file_supply *supply)
{
    const struct file_order *order = &supply->order;
    struct fetcher fetcher = {.files = supply->given,
                              .network = &step->builder->build->policy->network};

    wire_begin(&fetcher.request, FETCH_FILE);
    wire_put_bytes(&fetcher.request, order->text);
    wire_put_u64(&fetcher.request, step->builder->disk);
    if (intake_download(&step->builder->draft, &fetcher, &supply->fingerprint, step->e) < 0)
        return -1;
    if (*order->checksum && strcmp(order->checksum, supply->fingerprint.text) != 0)
        return err_set(step->e, EBADMSG, "the download should have the digest %.80s, but has %s",
                       order->checksum, supply->fingerprint.text);
    return 0;
}

/* What may be large lies in the state directory, in a file with no name. */
static int write_given(struct step *step, struct file_supply *supply, struct span frame)
{
    const struct file_order *order = &supply->order;

    supply->given = order->origin == FILES_URL
                        ? openat(step->builder->cache, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)
                        : memfd_create("order", MFD_CLOEXEC);
    if (supply->given < 0 || io_write_all(supply->given, frame.data, frame.size) < 0 ||
        (order->origin == FILES_TEXT &&
         io_write_all(supply->given, order->text.data, order->text.size) < 0))
        return err_sys(step->e, "write the layer tool's order");
    return 0;
}

int supply_open(struct step *step, struct file_supply *supply)
{
    const struct builder *builder = step->builder;
    struct file_order *order = &supply->order, keyed = *order;
    auto_buf struct buf frame = {0};
    auto_buf struct buf inputs = {0};

    if (order->tree >= builder->tree_count)
        return err_set(step->e, EPROTO, "there is no such tree");
    if (order->origin == FILES_CONTEXT && !builder->build->context)
        order->flags |= FILES_SHOWN;
    frame_order(order, &frame);
    if (write_given(step, supply, buf_span(&frame)) < 0 ||
        (order->origin == FILES_URL && !*order->checksum && download(step, supply) < 0))
        return -1;
    if (order->origin == FILES_CONTEXT && take_fingerprint(step, supply) < 0)
        return -1;
    /* These two count only by the files that they lead to. */
    keyed.tree = 0;
    keyed.ignored = (struct strings){0};
    file_order_put(&inputs, &keyed);
    step_depend(step, buf_span(&inputs));
    step_depend(step, span_of(supply->fingerprint.text));
    step_depend_on_layers(step, &builder->trees[order->tree].layers);
    return 0;
}

static int place_from_context(struct step *step, const struct file_supply *supply,
                              struct tool_order *tool, struct tool_run *run)
{
    struct selector selector;
    struct digest found;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(step->e, "make a pipe");

    auto_fd input = tool->input = ends[0];
    int started = start_selector(step, supply, "select", ends[1], &selector);
    close(ends[1]);
    if (started < 0)
        return -1;

    int result = draft_run_tool(&step->builder->draft, tool, run, step->e);
    /* Otherwise one that still writes would wait for every copy of the pipe to close. */
    if (result < 0)
        kill(selector.pid, SIGKILL);
    if (await_selector(&selector, &found, step->e) < 0 || result < 0)
        return -1;
    if (strcmp(found.text, supply->fingerprint.text) != 0)
        return err_set(step->e, EAGAIN,
                       "its files changed while they were being read; build again");
    return 0;
}

int supply_place(struct step *step, struct file_supply *supply, struct tool_order tool,
                 char id[ID_LENGTH + 1])
{
    const struct file_order *order = &supply->order;
    struct tool_run run;

    if (order->origin == FILES_URL && !*supply->fingerprint.text && download(step, supply) < 0)
        return -1;
    tool.disk = tool.disk ?: step->builder->disk;
    if (order->origin == FILES_TREE)
        tool.shown = &step->builder->trees[order->tree].layers;
    else if (order->flags & FILES_SHOWN)
        tool.shown = &step->builder->context;
    if (tool.shown && !tool.shown->count)
        return err_set(step->e, ENOENT, "that stage has no files");
    tool.word = "place";
    tool.input = supply->given;
    lseek(supply->given, 0, SEEK_SET);

    int result = order->origin == FILES_CONTEXT && !tool.shown
                     ? place_from_context(step, supply, &tool, &run)
                     : draft_run_tool(&step->builder->draft, &tool, &run, step->e);
    if (result < 0)
        return -1;
    memcpy(id, run.layer, sizeof run.layer);
    supply->is_dir = run.answer_size;
    return 0;
}

void supply_close(struct file_supply *supply)
{
    file_order_free(&supply->order);
    fd_drop(&supply->given);
}

static int make(struct step *step, void *supply)
{
    return supply_place(step, supply,
                        (struct tool_order){.layers = &step->beneath, .seed = step->seed},
                        step->layer);
}

int step_files(struct step *step, struct wire_frame *frame)
{
    __attribute__((cleanup(supply_close))) struct file_supply supply = {.given = -1};

    file_order_get(frame, &supply.order);
    if (frame->bad)
        return err_set(step->e, EPROTO, "the step is malformed");
    return supply_open(step, &supply) ?: step_obtain(step, make, &supply);
}
