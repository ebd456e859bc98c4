/* Having the launcher make a layer pin. */
#include <stdio.h>
#include <sys/mman.h>

#include "layer_pin.h"
#include "protocol/layer_tool.h"
#include "tenant/tenant.h"

#define TOOL_MILLICORES 1000
#define TOOL_MEMORY GiB

int making_check_source(const struct sandbox *sandbox, struct err *e)
{
    if (sandbox_is_deleting(sandbox))
        return err_set(e, EBUSY, "the sandbox is being deleted");
    if (!sandbox->facts.has_disk)
        return err_set(e, EBUSY,
                       "the sandbox is not set up yet; `sandboxd start` waits until it is");
    return 0;
}

struct launcher_request *making_copy(const struct layer_pins *pins, const char *disk_id,
                                     const char *base)
{
    struct launcher_request *request = launch_request(LAUNCHER_SNAPSHOT, "");

    memcpy(request->source, disk_id, sizeof request->source);
    if (layer_pin_is_kept(pins, base))
        memcpy(request->base, base, sizeof request->base);
    return request;
}

struct launcher_request *making_tool(const char *word, const struct image *image,
                                     const char *source, uint64_t disk)
{
    struct launcher_request *request = launch_request(LAUNCHER_MAKE_LAYER, "");

    request->millicores = TOOL_MILLICORES;
    request->memory = TOOL_MEMORY;
    request->pids = LIMIT_MIN_PIDS;
    request->disk = disk;
    launch_set_layers(request, image->layers.items, image->layers.count - image->snapshot_layers);
    snprintf(request->tool, sizeof request->tool, "%s", word);
    snprintf(request->source, sizeof request->source, "%s", source ? source : "");
    return request;
}

/* How much the tenant's unfinished layers could yet take, beyond what is counted for them. */
static uint64_t promised(const struct layer_pins *pins, const char *tenant)
{
    const struct layer_pin *pin;
    uint64_t bytes = 0;

    LIST_FOREACH (pin, &pins->all, link)
        if (pin->making && pin->making->most > pin->bytes && strcmp(pin->tenant, tenant) == 0)
            bytes += pin->making->most - pin->bytes;
    return bytes;
}

/* In powers of two, as each size needs a template. */
uint64_t making_room(const struct layer_pins *pins, const char *tenant, struct err *e)
{
    struct tenants *tenants = pins->tenants;
    uint64_t others = tenant ? promised(pins, tenant) : 0;

    for (uint64_t size = LAYER_DISK_SIZE; size >= LIMIT_MIN_DISK; size /= 2)
        if (tenants_check_disk(tenants, tenant, others + size, e) == 0 &&
            tenants_admit_bytes(tenants, NULL, size, e) == 0)
            return size;
    return 0;
}

static void halt(struct making *making)
{
    db_abandon(&making->saving);
    launch_abandon(&making->launch);
    timer_stop(&making->failing);
    free(making->request);
    making->request = NULL;
    fd_drop(&making->input);
    fd_drop(&making->output);
    fd_drop(&making->report);
    making->pin->making = NULL;
}

static void conclude(struct making *making, const struct err *failure)
{
    halt(making);
    making->done(making, failure);
}

static void on_failing(struct timer *timer)
{
    struct making *making = CONTAINER_OF(timer, struct making, failing);
    const struct err failure = making->failure;

    conclude(making, &failure);
}

/* What the tool said tells more than how it ended. */
static struct err explain(const struct making *making, const struct err *failure)
{
    struct err e = *failure;
    char text[600] = "";

    if ((e.code == PROGRAM_FAILED || e.code == ENOSPC) &&
        pread(making->report, text, sizeof text - 1, 0) > 0)
        err_set(&e, e.code, "%s", text);
    return e;
}

static void on_launched(struct launch *launch, enum launcher_verb verb, const struct err *failure,
                        const struct launcher_reply *reply, struct io_fds *handles)
{
    struct making *making = CONTAINER_OF(launch, struct making, launch);
    struct layer_pin *pin = making->pin;

    if (failure) {
        const struct err e = explain(making, failure);

        conclude(making, &e);
        return;
    }
    *pin->frozen = '\0';
    making->layer = reply->is_unchanged ? making->base : making->id;
    making->bytes = reply->disk_bytes;
    pin->bytes = making->is_free ? 0 : reply->disk_bytes;
    lineage_set(pin, verb == LAUNCHER_SNAPSHOT ? making->base : "", reply->added_bytes);
    tenants_note_snapshots(pin->pins->tenants, pin->tenant);
    conclude(making, NULL);
}

/* The tool's errors go to a file, which also stands in for any stream that it is not given. */
static int open_streams(struct making *making, int streams[3], struct err *e)
{
    making->report = memfd_create("report", MFD_CLOEXEC);

    auto_fd input = making->input < 0 ? dup(making->report) : fd_take(&making->input);
    auto_fd output = making->output < 0 ? dup(making->report) : fd_take(&making->output);
    auto_fd errors = dup(making->report);
    if (input < 0 || output < 0 || errors < 0)
        return err_sys(e, "make a file for the layer tool's report");
    streams[0] = fd_take(&input);
    streams[1] = fd_take(&output);
    streams[2] = fd_take(&errors);
    return 0;
}

/* Once its row is saved and its files are here. */
static void proceed(struct making *making, const struct err *failure)
{
    struct launcher_request *request = making->request;
    bool runs_tool = request->verb == LAUNCHER_MAKE_LAYER;
    struct err e = {0};
    int streams[3];

    if (!failure && (making->saving.pending || making->awaited_needs))
        return;
    if (failure || (runs_tool && open_streams(making, streams, &e) < 0)) {
        conclude(making, failure ? failure : &e);
        return;
    }
    if (request->verb == LAUNCHER_SNAPSHOT)
        memcpy(making->pin->frozen, request->source, sizeof request->source);
    making->request = NULL;
    launch_start(&making->launch, &making->pin->pins->registry->host.launches, request,
                 runs_tool ? streams : NULL);
}

static void on_claimed(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    proceed(CONTAINER_OF(wait, struct making, saving), failure);
}

static void on_files(struct need *need, const struct err *failure)
{
    struct making *making = CONTAINER_OF(need, struct making_need, need)->making;

    making->awaited_needs--;
    if (making->request)
        proceed(making, failure);
}

static void hold(struct layer_pins *pins, const char *id, char held[ID_LENGTH + 1])
{
    if (!map_get(&pins->by_id, id))
        return;
    memcpy(held, id, ID_LENGTH + 1);
    layer_pins_hold(pins, id);
}

void making_start(struct making *making, struct layer_pins *pins, const struct making_order *order)
{
    struct launcher_request *request = order->request;
    bool stays_disk = request->stays_disk || request->verb == LAUNCHER_MAKE_DISK;

    *making = (struct making){.done = making->done,
                              .request = request,
                              .most = order->output || stays_disk ? 0 : request->disk,
                              .is_free = order->is_free || stays_disk,
                              .takes_no_room =
                                  order->output || (request->verb != LAUNCHER_MAKE_LAYER &&
                                                    !pins->registry->host.launches.copies_disks),
                              .input = order->input ? *order->input : -1,
                              .output = order->output ? *order->output : -1,
                              .report = -1,
                              .saving.done = on_claimed,
                              .launch.done = on_launched};
    id_generate(making->id);
    memcpy(request->id, making->id, sizeof request->id);
    making->pin = layer_pin_claim(pins, making->id, order->tenant, &making->saving);
    making->pin->making = making;
    making->pin->bytes = order->bytes;
    tenants_note_snapshots(pins->tenants, order->tenant);
    for (size_t i = 0; i < MAKING_NEEDS; i++) {
        const struct entry *sandbox = i ? NULL : order->sandbox;
        const struct image *layers = i ? order->layers[i - 1] : NULL;

        making->needs[i] = (struct making_need){{.met = on_files}, making};
        if (sandbox || layers)
            making->awaited_needs +=
                !pins->hooks->need(&making->needs[i].need, sandbox, order->tenant, layers);
    }
    hold(pins, request->source, making->source);
    hold(pins, request->seed, making->seed);
    hold(pins, request->base, making->base);
}

void making_grow(struct making *making, uint64_t bytes)
{
    if (making->pin->making)
        making->pin->bytes += bytes;
}

void making_fail(struct making *making, const struct err *why)
{
    making->failure = *why;
    halt(making);
    timer_start(&making->failing, 0, on_failing);
}

void making_end(struct making *making)
{
    if (!making->pin)
        return;
    halt(making);
    for (size_t i = 0; i < MAKING_NEEDS; i++)
        making->pin->pins->hooks->need_end(&making->needs[i].need);
    layer_pins_release(making->pin->pins, making->source);
    layer_pins_release(making->pin->pins, making->seed);
    layer_pins_release(making->pin->pins, making->base);
    layer_pins_release(making->pin->pins, making->id);
    making->pin = NULL;
}

void layer_pins_cancel(struct layer_pins *pins, const char *tenant, bool readers_too,
                       const struct err *why)
{
    const struct layer_pin *pin;

    LIST_FOREACH (pin, &pins->all, link)
        if (pin->making && (!tenant || strcmp(pin->tenant, tenant) == 0) &&
            (readers_too || !pin->making->takes_no_room))
            making_fail(pin->making, why);
}
