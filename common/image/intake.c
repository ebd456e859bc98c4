/*
 * A layer's bytes go straight from sandboxd-fetch to the layer tool. The first checks the digest
 * of what it fetched, and the second reports that of what it unpacked, which is what other images
 * may share the layer by.
 */
#include "intake.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "image/manifest.h"
#include "settings/gateway.h"
#include "state/state.h"

/* Other images mostly share the lowest ones, and can share only whole layers. */
#define UNFOLDED_LAYERS 6

struct intake {
    struct draft *draft;
    int socket;
    struct strings diff_ids; /* one for each layer of the OCI image */
    size_t shared_layers;
    struct digest *digest; /* of a lone file */
    struct layer_progress progress;
};

static void report(struct intake *intake, enum layer_stage stage)
{
    intake->progress.stage = stage;
    intake->progress.count = intake->diff_ids.count;
    intake->progress.diff_id = intake->diff_ids.items[intake->progress.index];
    if (intake->draft->order->progress)
        intake->draft->order->progress(&intake->progress);
}

static int misbehaved(struct err *e)
{
    return err_set(e, EPROTO, PROGRAM_FETCH " gave a malformed answer");
}

static int receive(const struct intake *intake, struct buf *storage, struct wire_frame *frame,
                   struct err *e)
{
    if (draft_await(intake->draft, intake->socket, e) < 0 ||
        fetch_receive(intake->socket, storage, frame, NULL, e) < 0)
        return -1;
    if (frame->type != FETCH_FAILED)
        return 0;

    int code = (int)wire_get_u32(frame);
    return err_set(e, code == EPIPE || code == EPERM ? code : PROGRAM_FAILED, "%s",
                   wire_get_text(frame));
}

static int receive_plan(struct intake *intake, struct err *e)
{
    struct draft *draft = intake->draft;
    auto_buf struct buf storage = {0};
    struct wire_frame frame;

    if (receive(intake, &storage, &frame, e) < 0)
        return -1;

    const char *directory = wire_get_text(&frame);
    wire_get_strings(&frame, &draft->image.env);
    wire_get_strings(&frame, &intake->diff_ids);
    image_config_get(&frame, &draft->image.config);
    bool valid = frame.type == FETCH_PLAN && !frame.bad && (!*directory || *directory == '/') &&
                 intake->diff_ids.count <= FETCH_MAX_LAYERS;
    for (size_t i = 0; i < draft->image.env.count; i++)
        valid &= strchr(draft->image.env.items[i], '=') != NULL;
    for (size_t i = 0; i < intake->diff_ids.count; i++)
        valid &= digest_valid(intake->diff_ids.items[i]);
    if (*directory)
        draft->image.directory = mem_strdup(directory);
    return valid ? 0 : misbehaved(e);
}

/* How many of an image's layers the plan starts with. `covered` gets how many of its own those are.
 */
static size_t common_start(const struct strings *made_from, const struct strings *planned,
                           size_t *covered)
{
    size_t count = 0;

    for (*covered = 0; count < made_from->count; count++) {
        auto_free char *ids = mem_strdup(made_from->items[count]);
        size_t next = *covered;

        for (char *rest = ids, *id; (id = strsep(&rest, " ")); next++)
            if (next == planned->count || strcmp(id, planned->items[next]) != 0)
                return count;
        *covered = next;
    }
    return count;
}

static bool are_equal(const struct strings *a, const struct strings *b)
{
    size_t count = 0;

    while (count < a->count && count < b->count && strcmp(a->items[count], b->items[count]) == 0)
        count++;
    return count == a->count && count == b->count;
}

/* An image answers to its source only if it has the name that a pull would choose. */
static bool has_same_names(const struct draft *draft, const struct image *image)
{
    const char *source = draft->image.source;

    return !source || strcmp(image_name_shorten(source).text, image->name) != 0 ||
           image_is_called(image, source);
}

static bool is_same_image(const struct draft *draft, const struct image *image)
{
    const char *directory = draft->image.directory;

    return are_equal(&image->env, &draft->image.env) &&
           image_config_equal(&image->config, &draft->image.config) &&
           has_same_names(draft, image) &&
           strcmp(image->directory ? image->directory : "", directory ? directory : "") == 0;
}

/*
 * Starts the draft on the most layers that an image has in common with it, and returns 1 if there
 * is nothing to do. Another tenant's do not count, nor for a tenant root's private ones: knowing a
 * digest must not be enough to get a layer.
 */
static int share_layers(struct intake *intake, size_t *shared, struct err *e)
{
    struct draft *draft = intake->draft;
    auto_fd images = openat(draft->state, STATE_IMAGES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const struct image_key own = image_key(draft->order->tenant, draft->name.text);
    auto_strings struct strings keys = {0};
    struct strings *layers = &draft->image.layers;
    bool is_current = false;

    if (manifest_list(images, &keys, e) < 0)
        return -1;
    for (size_t i = 0; i < keys.count; i++) {
        const char *key = keys.items[i];
        auto_strings struct strings diff_ids = {0};
        struct image image;

        if ((!image_key_is_of(key, NULL) && !image_key_is_of(key, draft->order->tenant)) ||
            manifest_read(images, key, &image, &diff_ids, &(struct err){0}) < 0)
            continue;

        size_t covered, count = common_start(&diff_ids, &intake->diff_ids, &covered);
        bool is_hidden = image.is_private && draft->order->tenant;
        if (!is_hidden && covered > *shared && count < image.layers.count) {
            strings_free(layers);
            strings_free(&draft->diff_ids);
            strings_add_array(layers, (const char *const *)image.layers.items, count);
            strings_add_array(&draft->diff_ids, (const char *const *)diff_ids.items, count);
            *shared = covered;
        }
        is_current |= strcmp(key, own.text) == 0 && covered && covered == intake->diff_ids.count &&
                      count == diff_ids.count && is_same_image(draft, &image);
        image_free(&image);
    }
    return is_current;
}

/* Takes the pipe over. */
static int fetch_layer(struct intake *intake, int pipe, struct err *e)
{
    auto_buf struct buf storage = {0};
    struct buf request = {0};
    struct wire_frame frame;

    wire_begin(&request, FETCH_LAYER);
    wire_put_u32(&request, (uint32_t)intake->progress.index);

    int sent = fetch_send(intake->socket, &request, pipe, e);
    close(pipe);
    while (sent == 0 && receive(intake, &storage, &frame, e) == 0) {
        if (frame.type != FETCH_PROGRESS)
            return frame.type == FETCH_VERIFIED ? 0 : misbehaved(e);
        intake->progress.bytes = wire_get_u64(&frame);
        intake->progress.total_bytes = wire_get_u64(&frame);
        report(intake, LAYER_COMING);
    }
    return -1;
}

/* The top layer is the one beneath with more in it, and takes that one's place. */
static int fold(struct draft *draft, struct err *e)
{
    struct strings *layers = &draft->image.layers, *ids = &draft->diff_ids;
    auto_free char *old = layers->items[layers->count - 2];
    auto_free char *both =
        mem_printf("%s %s", ids->items[ids->count - 2], ids->items[ids->count - 1]);

    layers->items[layers->count - 2] = layers->items[layers->count - 1];
    layers->items[--layers->count] = NULL;
    mem_replace(&ids->items[--ids->count], NULL);
    mem_replace(&ids->items[ids->count - 1], both);
    return draft_delete(draft, old, e);
}

static int take_layer(struct intake *intake, struct err *e)
{
    const char *diff_id = intake->diff_ids.items[intake->progress.index];
    const struct strings *layers = &intake->draft->image.layers;
    bool folds = layers->count >= UNFOLDED_LAYERS && layers->count > intake->shared_layers &&
                 draft_folds_into(intake->draft, layers);
    struct tool_run run;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "make a pipe");

    auto_fd output = ends[1];
    const struct tool_order order = {
        "stack", ends[0], &(struct strings){layers->items, layers->count - folds},
        .seed = folds ? image_top(&intake->draft->image) : NULL, .takes_seed = true};
    int started = draft_start_tool(intake->draft, &order, &run, e);
    close(ends[0]);
    if (started < 0)
        return -1;

    /* When one fails, so does the other. A broken pipe says that the tool was first. */
    int fetched = fetch_layer(intake, fd_take(&output), e);
    if (fetched < 0 && e->code != EPIPE) {
        draft_abandon_tool(&run);
        return -1;
    }
    if (draft_finish_tool(intake->draft, &run, e) < 0 || fetched < 0)
        return -1;
    if (strcmp(run.answer, diff_id) != 0)
        return err_set(
            e, EBADMSG,
            "unpacked, it should have the digest %s, but has %.80s; it is damaged, or has "
            "been tampered with",
            diff_id, run.answer);
    strings_add(&intake->draft->diff_ids, diff_id);
    return folds ? fold(intake->draft, e) : 0;
}

static int take_image(struct intake *intake, struct err *e)
{
    struct draft *draft = intake->draft;
    size_t shared = 0;
    int is_current = receive_plan(intake, e) < 0 ? -1 : share_layers(intake, &shared, e);

    intake->shared_layers = draft->image.layers.count;
    if (is_current < 0)
        return -1;
    for (size_t i = 0; i < intake->diff_ids.count; i++) {
        intake->progress = (struct layer_progress){.index = i};
        if (i >= shared && take_layer(intake, e) < 0)
            return err_wrap(e, "layer %zu of %zu", i + 1, intake->diff_ids.count);
        report(intake, i < shared ? LAYER_SHARED : LAYER_DONE);
    }
    if (is_current)
        return 0;
    return draft_furnish(draft, e) < 0 ? -1 : draft_publish(draft, e);
}

static int describe_reach(const struct network *network, struct buf *text, struct err *e)
{
    struct gateway_settings gateway = {0};
    int result = gateway_settings_load(config_path(), &gateway, e);
    auto_json cJSON *json = json_wrap("network", network_to_json(network));

    cJSON_AddItemToObject(json, "gateway", gateway_settings_to_json(&gateway));
    json_print(text, json, false);
    gateway_settings_free(&gateway);
    return result;
}

static pid_t start_fetcher(const struct fetcher *fetcher, int *socket, struct err *e)
{
    const struct service_user user = service_user_find();
    auto_strings struct strings env = {0};
    auto_buf struct buf rules = {0};

    if (fetcher->network && describe_reach(fetcher->network, &rules, e) < 0)
        return -1;

    auto_fd authorities = io_memory_file(fetcher->authorities);
    auto_fd reach = io_memory_file(buf_span(&rules));
    if (authorities < 0 || reach < 0)
        return err_sys(e, "start " PROGRAM_FETCH);
    if (fetcher->uses_proxy && !fetcher->network)
        fetch_add_proxies(&env);
    return program_connect((struct program){.name = PROGRAM_FETCH,
                                            .argument = FETCH_IMAGE,
                                            .environment = env.items,
                                            .fds = {{-1, authorities, reach}, 3},
                                            .user = &user},
                           SOCK_SEQPACKET, socket, e);
}

static int converse(struct intake *intake, struct fetcher *fetcher,
                    int (*take)(struct intake *, struct err *), struct err *e)
{
    auto_buf struct buf request = buf_take(&fetcher->request);
    pid_t pid = start_fetcher(fetcher, &intake->socket, e);
    int result = pid < 0 || fetch_send(intake->socket, &request, fetcher->files, e) < 0
                     ? -1
                     : take(intake, e);

    fd_drop(&intake->socket);
    strings_free(&intake->diff_ids);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return result;
}

int intake_run(struct draft *draft, struct fetcher *fetcher, struct err *e)
{
    return converse(&(struct intake){.draft = draft, .socket = -1}, fetcher, take_image, e);
}

static int take_file(struct intake *intake, struct err *e)
{
    auto_buf struct buf storage = {0};
    struct wire_frame frame;

    if (receive(intake, &storage, &frame, e) < 0)
        return -1;

    const char *digest = wire_get_text(&frame);
    if (!digest_valid(digest))
        return misbehaved(e);
    memcpy(intake->digest->text, digest, sizeof intake->digest->text);
    return 0;
}

int intake_download(struct draft *draft, struct fetcher *fetcher, struct digest *digest,
                    struct err *e)
{
    return converse(&(struct intake){.draft = draft, .socket = -1, .digest = digest}, fetcher,
                    take_file, e);
}
