#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "builds/builds.h"
#include "loop/packets.h"
#include "protocol/layer_tool.h"

/* Of those that make an image, and of each other kind. */
#define MAX_AT_ONCE 4
#define PIPE_BYTES (1 * MiB)
#define UTF8_LONGEST 4

struct builds {
    struct tenants *tenants;
    int supervisor;
    TAILQ_HEAD(, image_job) jobs;
    struct timer turns;
};

struct image_job {
    struct builds *builds;
    TAILQ_ENTRY(image_job) link;
    struct builder_order order;
    char *policy;
    const struct image_job_hooks *hooks; /* NULL once it is abandoned */
    void *owner;
    struct tenant_work work;
    bool has_started, input_has_ended, has_result;

    struct packets news;
    int input, output, lifeline;
    struct watch writable, readable;
    struct buf unsent;
    size_t sent;
    struct buf unfinished; /* output that ends in the middle of a character */
    uint64_t freed;
    struct err failure;
};

static void take_turns(struct timer *timer);

static bool makes_image(const struct image_job *job)
{
    return job->order.verb < BUILDER_REMOVE;
}

static void close_input(struct image_job *job)
{
    watch_stop(&job->writable);
    fd_drop(&job->input);
    buf_free(&job->unsent);
    job->sent = 0;
}

static void finish(struct image_job *job)
{
    TAILQ_REMOVE(&job->builds->jobs, job, link);
    timer_start(&job->builds->turns, 0, take_turns);
    tenants_end_work(&job->work);
    tenants_note_snapshots(job->builds->tenants, job->order.tenant);
    close_input(job);
    fd_drop(&job->lifeline);
    if (!job->has_result && !job->failure.code)
        err_set(&job->failure, EIO, "the builder ended too soon; the daemon's log may say why");
    if (job->hooks)
        job->hooks->ended(job->owner, job->freed, job->failure.code ? &job->failure : NULL);
    builder_order_free(&job->order);
    buf_free(&job->unfinished);
    free(job->policy);
    free(job);
}

/* Its launcher has the output open until it has cleared up, so by then the room is free again. */
static void finish_if_over(struct image_job *job)
{
    if (job->output < 0 && !job->news.is_open)
        finish(job);
}

/* How much of it can go out as text now. */
static size_t whole_characters(struct span text)
{
    for (size_t back = 1; back < UTF8_LONGEST && back <= text.size; back++) {
        const struct span end = span_after(text, text.size - back);

        if ((unsigned char)*end.data >= 0xc0)
            return utf8_valid(end) ? text.size : text.size - back;
    }
    return text.size;
}

static void on_output(struct watch *watch, int events)
{
    struct image_job *job = CONTAINER_OF(watch, struct image_job, readable);
    struct buf *text = &job->unfinished;
    ssize_t got = read(job->output, buf_reserve(text, 64 * KiB), 64 * KiB);

    if (got < 0 && errno == EAGAIN)
        return;
    buf_resize(text, text->size + (size_t)MAX(got, 0));

    size_t size = got > 0 ? whole_characters(buf_span(text)) : text->size;
    if (size && job->hooks && job->hooks->output)
        job->hooks->output(job->owner, (struct span){text->data, size});
    buf_consume(text, size);
    if (got > 0)
        return;
    watch_stop(watch);
    fd_drop(&job->output);
    finish_if_over(job);
}

void image_job_pause(struct image_job *job, bool is_paused)
{
    if (is_paused && !job->failure.code)
        watch_stop(&job->readable);
    else if (job->output >= 0)
        watch_start(&job->readable, job->output, UV_READABLE, on_output);
}

static void cancel(struct image_job *job, const struct err *why)
{
    if (job->has_result)
        return;
    if (!job->failure.code)
        job->failure = *why;
    fd_drop(&job->lifeline);
    image_job_pause(job, false);
}

static void on_cancelled(struct tenant_work *work, const struct err *why)
{
    cancel(CONTAINER_OF(work, struct image_job, work), why);
}

/* A builder that takes no more has had all that it needs, or will say what is wrong. */
static void on_writable(struct watch *watch, int events)
{
    struct image_job *job = CONTAINER_OF(watch, struct image_job, writable);
    const struct span rest = span_after(buf_span(&job->unsent), job->sent);
    ssize_t size = write(job->input, rest.data, rest.size);

    if (size < 0 && errno == EAGAIN)
        return;
    job->sent += (size_t)MAX(size, 0);
    if (size >= 0 && job->sent < job->unsent.size)
        return;
    watch_stop(watch);
    buf_resize(&job->unsent, 0);
    job->sent = 0;
    if (size < 0 || job->input_has_ended)
        close_input(job);
    if (job->hooks && job->hooks->has_room)
        job->hooks->has_room(job->owner);
}

bool image_job_write(struct image_job *job, struct span bytes)
{
    if (job->has_started && job->input < 0)
        return true;

    ssize_t size =
        job->has_started && !job->unsent.size ? write(job->input, bytes.data, bytes.size) : 0;
    bytes = span_after(bytes, (size_t)MAX(size, 0));
    buf_add(&job->unsent, bytes.data, bytes.size);
    if (job->has_started && job->unsent.size)
        watch_start(&job->writable, job->input, UV_WRITABLE, on_writable);
    return !job->unsent.size;
}

void image_job_end_input(struct image_job *job)
{
    job->input_has_ended = true;
    if (job->has_started && !job->unsent.size)
        close_input(job);
}

static void hear_layer(struct image_job *job, struct wire_frame *frame)
{
    struct layer_progress progress = {.stage = wire_get_u32(frame)};

    progress.index = wire_get_u32(frame);
    progress.count = wire_get_u32(frame);
    progress.diff_id = wire_get_text(frame);
    progress.bytes = wire_get_u64(frame);
    progress.total_bytes = wire_get_u64(frame);
    if (job->hooks && job->hooks->layer)
        job->hooks->layer(job->owner, &progress);
}

/* A builder that is refused clears up before it ends, which one that is killed cannot wait for. */
static void hear_growth(struct image_job *job)
{
    bool is_allowed = !job->failure.code && tenants_check_work(&job->work, &job->failure) == 0;
    struct buf answer = {0};

    wire_end(&answer, wire_begin(&answer, is_allowed ? BUILDER_GREW : BUILDER_ENDED));
    packets_send(&job->news, &answer, NULL);
}

/* A builder that has got this far has had its effect, even if it was being cancelled. */
static void hear_result(struct image_job *job, struct wire_frame *frame)
{
    int code = (int)wire_get_u32(frame);
    const char *text = wire_get_text(frame);
    bool stands = !makes_image(job) || code == EPERM || code == EBUSY || code == ENOSPC ||
                  code == EIO || code == CLIENT_REFUSED;

    job->has_result = true;
    job->freed = wire_get_u64(frame);
    if (!code)
        job->failure = (struct err){0};
    else if (!job->failure.code)
        err_set(&job->failure, stands ? code : IMAGE_FAILED, "%s", text);
    if (job->failure.code == ENOSPC && job->order.layer_disk < LAYER_DISK_SIZE &&
        !job->work.millicores) {
        err_recode(&job->failure, TENANT_FULL);
        err_remedy(&job->failure, "it does not fit under the disk ceiling of tenant \"%s\"",
                   job->order.tenant);
    }
}

static void on_news(struct packets *packets, struct wire_frame *frame, struct io_fds *fds)
{
    struct image_job *job = CONTAINER_OF(packets, struct image_job, news);

    if (!frame) {
        finish_if_over(job);
    } else if (frame->type == BUILDER_ENDED) {
        hear_result(job, frame);
    } else if (frame->type == BUILDER_LAYER) {
        hear_layer(job, frame);
    } else if (frame->type == BUILDER_GREW && makes_image(job)) {
        hear_growth(job);
    } else if (frame->type == BUILDER_USED && makes_image(job)) {
        uint64_t cpu_ms = wire_get_u64(frame);

        tenants_note_use(&job->work, cpu_ms, wire_get_u64(frame));
    }
}

/* Each size needs an empty disk to copy, so there are few of them. */
static uint64_t disk_for(uint64_t room)
{
    uint64_t size = GiB;

    while (size < MIN(room, LAYER_DISK_SIZE))
        size *= 2;
    return size;
}

static int ask_supervisor(struct image_job *job, struct err *e)
{
    int news[2] = {-1, -1}, input[2] = {-1, -1}, output[2] = {-1, -1}, lifeline[2] = {-1, -1};
    bool is_made = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, news) == 0 &&
                   pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0 &&
                   pipe2(lifeline, O_CLOEXEC) == 0;
    struct io_fds theirs = {{news[1], input[0], output[1], lifeline[0]}, 4};
    struct io_fds ours = {{news[0], input[1], output[0], lifeline[1]}, 4};
    int result =
        is_made &&
                io_send(job->builds->supervisor, job->policy, strlen(job->policy) + 1, &theirs) > 0
            ? 0
            : err_set(e, HOST_FULL, "cannot start a builder: %s; try again", strerror(errno));

    io_fds_close(&theirs);
    if (result < 0) {
        io_fds_close(&ours);
        return -1;
    }
    for (size_t i = 0; i < ours.count; i++)
        fcntl(ours.items[i], F_SETFL, O_NONBLOCK);
    fcntl(input[1], F_SETPIPE_SZ, PIPE_BYTES);
    packets_open(&job->news, news[0]);
    job->input = input[1];
    job->output = output[0];
    job->lifeline = lifeline[1];
    return 0;
}

static void start(struct image_job *job)
{
    auto_buf struct buf archive = buf_take(&job->unsent);
    uint64_t room = UINT64_MAX;

    job->has_started = true;
    if (job->failure.code ||
        (makes_image(job) &&
         tenants_begin_work(job->builds->tenants, &job->work, &room, &job->failure) < 0) ||
        ask_supervisor(job, &job->failure) < 0) {
        finish(job);
        return;
    }
    job->order.layer_disk = disk_for(room);
    builder_order_put(&job->unsent, &job->order);
    buf_add(&job->unsent, archive.data, archive.size);
    watch_start(&job->writable, job->input, UV_WRITABLE, on_writable);
    image_job_pause(job, false);
}

static bool is_same_tenants(const struct image_job *job, const struct image_job *other)
{
    return strcmp(other->order.tenant, job->order.tenant) == 0;
}

/* A prune waits for builds, so it must not take a removal's turn. Removing all comes last. */
static bool has_turn(const struct image_job *job)
{
    const struct image_job *other;
    size_t running = 0, alike = 0;

    TAILQ_FOREACH (other, &job->builds->jobs, link) {
        if (!other->has_started || !is_same_tenants(job, other))
            continue;
        running++;
        alike += makes_image(job) ? makes_image(other) : other->order.verb == job->order.verb;
    }
    return job->order.verb == BUILDER_REMOVE_ALL ? running == 0 : alike < MAX_AT_ONCE;
}

static void cancel_making(const struct image_job *removal)
{
    struct image_job *job;

    TAILQ_FOREACH (job, &removal->builds->jobs, link)
        if (makes_image(job) && is_same_tenants(job, removal))
            cancel(job, err_new(EBUSY, "its tenant is being removed"));
}

static void take_turns(struct timer *timer)
{
    struct builds *builds = CONTAINER_OF(timer, struct builds, turns);

    for (struct image_job *job = TAILQ_FIRST(&builds->jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (!job->has_started && (job->failure.code || has_turn(job)))
            start(job);
    }
}

struct image_job *image_job_start(struct builds *builds, struct builder_order *order,
                                  const char *policy, bool is_unbound,
                                  const struct image_job_hooks *hooks, void *owner)
{
    struct image_job *job = mem_new(struct image_job);
    bool is_build = order->verb == BUILDER_DOCKERFILE || order->verb == BUILDER_SCRIPT;

    *job = (struct image_job){
        .builds = builds,
        .order = *order,
        .policy = mem_strdup(policy ?: ""),
        .hooks = hooks,
        .owner = owner,
        .work = {order->tenant, order->name, is_unbound, is_build ? order->millicores : 0,
                 is_build ? order->memory : 0, is_build ? order->disk : 0, .cancel = on_cancelled},
        .input_has_ended = order->verb != BUILDER_IMPORT && order->verb != BUILDER_DOCKERFILE,
        .news.received = on_news,
        .input = -1,
        .output = -1,
        .lifeline = -1,
    };
    *order = (struct builder_order){0};
    if (job->order.verb == BUILDER_REMOVE_ALL)
        cancel_making(job);
    TAILQ_INSERT_TAIL(&builds->jobs, job, link);
    timer_start(&builds->turns, 0, take_turns);
    return job;
}

void image_job_abandon(struct image_job *job)
{
    job->hooks = NULL;
    cancel(job, err_new(ECANCELED, "its caller has left"));
    image_job_pause(job, false);
    timer_start(&job->builds->turns, 0, take_turns);
}

struct builds *builds_open(struct tenants *tenants, int supervisor)
{
    struct builds *builds = mem_new(struct builds);

    *builds = (struct builds){.tenants = tenants, .supervisor = supervisor};
    TAILQ_INIT(&builds->jobs);
    return builds;
}
