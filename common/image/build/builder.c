/* Serving sandboxd-dockerfile's steps, and making an image of the last tree. */
#include "builder.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/units.h"

#define MAX_TREES (20UL * BUILD_MAX_STEPS)

static struct tree *add_tree(struct builder *builder, const struct tree *like)
{
    struct tree tree = {.base_layers = like->base_layers, .is_furnished = like->is_furnished};

    mem_replace(&tree.base_digest, like->base_digest);
    builder->trees = mem_resize(builder->trees, builder->tree_count + 1, sizeof tree);
    builder->trees[builder->tree_count] = tree;
    return &builder->trees[builder->tree_count++];
}

/* An image of this host's comes before a registry's, and one that is pulled becomes the host's. */
static int find_base(const struct builder *builder, const char *name, struct image *image,
                     struct err *e)
{
    const struct image_order *order = builder->draft.order;
    struct image_order for_base = *order;
    struct pull pull = {0};

    for_base.name = name;
    if (builder->build->find_base(builder->draft.state, order->tenant, name, image, e) == 0)
        return 0;
    if (e->code != ENOENT || reference_parse(name, &pull.reference, e) < 0 ||
        image_pull(&for_base, &pull, e) < 0)
        return -1;
    *e = (struct err){0};
    return builder->build->find_base(builder->draft.state, order->tenant, name, image, e) ?: 2;
}

/* What makes an image fit to run is left out, or `useradd -u 1000` would find that id taken. */
static int step_from(struct step *step, struct wire_frame *frame, struct buf *answer)
{
    struct builder *builder = step->builder;
    struct image image = {0};
    int found = find_base(builder, wire_get_text(frame), &image, step->e);

    if (found < 0)
        return -1;
    image_hold(builder->draft.state, &image);

    struct tree *tree =
        add_tree(builder, &(struct tree){.base_layers = image.layers.count - image.is_bare_beneath,
                                         .base_digest = image.digest ?: image.id,
                                         .is_furnished = !image.is_bare_beneath});
    for (size_t i = 0; i < tree->base_layers; i++)
        strings_add(&tree->layers, image.layers.items[i]);
    wire_put_u32(answer, (uint32_t)builder->tree_count - 1);
    wire_put_strings(answer, &image.env);
    wire_put_text(answer, image.directory ?: "");
    image_config_put(answer, &image.config);
    image_free(&image);
    return found == 0;
}

static int step_making_layer(struct step *step, struct wire_frame *frame, struct buf *answer)
{
    int result = frame->type == BUILD_RUN ? step_execute(step, frame) : step_files(step, frame);

    if (result >= 0) {
        struct tree *tree = add_tree(step->builder, step->tree);

        strings_add_all(&tree->layers, &step->beneath);
        strings_add(&tree->layers, step->layer);
        wire_put_u32(answer, (uint32_t)step->builder->tree_count - 1);
    }
    strings_free(&step->beneath);
    return result;
}

static int perform(struct builder *builder, struct wire_frame *frame, struct buf *answer,
                   struct err *e)
{
    uint64_t began = clock_monotonic_ms();
    uint32_t line = wire_get_u32(frame);
    struct step step = {builder, wire_get_text(frame), .e = e};
    uint32_t number = wire_get_u32(frame);
    int result = 0;

    if (frame->bad || number >= builder->tree_count || builder->tree_count == MAX_TREES)
        return err_set(e, EPROTO, PROGRAM_DOCKERFILE " gave a malformed step");
    step.tree = &builder->trees[number];
    hasher_start(&step.inputs);
    step_depend(&step, (struct span){(const char *)&frame->type, sizeof frame->type});
    if (frame->type == BUILD_NOTE)
        wire_put_u32(answer, number);
    else
        result = frame->type == BUILD_FROM ? step_from(&step, frame, answer)
                                           : step_making_layer(&step, frame, answer);
    if (result < 0)
        return err_wrap(e, "%s:%u", builder->label, line);
    builder->build->tell(frame->type == BUILD_NOTE || (frame->type == BUILD_FROM && result)
                             ? STEP_NOTED
                         : result ? STEP_CACHED
                                  : STEP_DONE,
                         step.title, clock_monotonic_ms() - began);
    return 0;
}

/* It adds up the layers' own, so that none is read twice. */
static int take_digest(struct builder *builder, const struct tree *tree, struct err *e)
{
    struct draft *draft = &builder->draft;
    int result = 0;

    mem_replace(&draft->image.digest, tree->base_digest);
    for (size_t i = 0; result == 0 && i < tree->layers.count; i++) {
        struct step step = {0};
        struct cache_entry entry;

        strings_add(&draft->image.layers, tree->layers.items[i]);
        if (i < tree->base_layers)
            continue;
        hasher_start(&step.inputs);
        step_depend(&step, span_of(draft->image.digest ?: ""));
        step_depend_on_layers(&step, &draft->image.layers);
        if (cache_entry_open(draft->state, builder->cache, draft->order->tenant, step.inputs,
                             LAYER_USER_STEP, &entry, e) < 0)
            return -1;
        if (digest_valid(entry.text))
            mem_replace(&draft->image.digest, entry.text);
        else
            result = draft_digest_top(draft, e)
                         ?: cache_entry_set(draft->state, &entry, LAYER_USER_STEP,
                                            draft->image.digest, e);
        cache_entry_close(builder->cache, &entry);
    }
    return result;
}

static int finish(struct builder *builder, struct wire_frame *frame, struct err *e)
{
    struct image *image = &builder->draft.image;
    uint32_t number = wire_get_u32(frame);

    wire_get_strings(frame, &image->env);

    const char *directory = wire_get_text(frame);
    image_config_get(frame, &image->config);
    for (size_t i = 0; i < image->env.count; i++)
        frame->bad |= !strchr(image->env.items[i], '=');
    if (frame->bad || number >= builder->tree_count || *directory != '/')
        return err_set(e, EFBIG, "its labels and commands have more than %s; shorten them",
                       size_format(IMAGE_MAX_CONFIG).text);
    mem_replace(&image->directory, directory[1] ? directory : NULL);
    return take_digest(builder, &builder->trees[number], e) ?: draft_furnish_built(&builder->draft, e) ?: draft_publish(&builder->draft, e);
}

static int refuse(const struct builder *builder, struct wire_frame *frame, struct err *e)
{
    uint32_t line = wire_get_u32(frame);

    err_set(e, EINVAL, "%s", wire_get_text(frame));
    return line ? err_wrap(e, "%s:%u", builder->label, line) : err_wrap(e, "%s", builder->label);
}

static int serve(struct builder *builder, int socket, struct err *e)
{
    const struct dockerfile_build *build = builder->build;
    auto_buf struct buf message = {0};
    auto_buf struct buf storage = {0};
    struct wire_frame frame;

    wire_begin(&message, BUILD_ORDER);
    wire_put_bytes(&message, buf_span(&build->recipe->dockerfile));
    wire_put_bytes(&message, buf_span(&build->recipe->ignored));
    wire_put_strings(&message, &build->arguments);
    wire_put_text(&message, build->target ?: "");
    do {
        wire_end(&message, 0);
        if (io_write_all(socket, message.data, message.size) < 0 ||
            wire_receive(socket, BUILD_MAX_FRAME, &storage, &frame) < 0)
            return err_sys(e, "hear from " PROGRAM_DOCKERFILE);
        if (frame.type == BUILD_DONE || frame.type == BUILD_FAILED)
            return frame.type == BUILD_DONE ? finish(builder, &frame, e)
                                            : refuse(builder, &frame, e);
        buf_resize(&message, 0);
        wire_begin(&message, BUILD_TREE);
    } while (perform(builder, &frame, &message, e) == 0);
    return -1;
}

static int build_into(struct builder *builder, struct err *e)
{
    const struct service_user user = service_user_find();
    struct launcher_request *permits = builder->build->permits;
    int socket;

    /* A private launcher permits what its first request has. */
    permits->verb = LAUNCHER_DELETE;
    id_generate(permits->id);
    if (private_launcher_call(&builder->draft.launcher, permits, NULL, 0, e) < 0 ||
        (!builder->build->context && context_receive(builder, e) < 0))
        return -1;
    builder->label = builder->build->recipe->path ?: "Dockerfile";

    pid_t pid =
        program_connect((struct program){PROGRAM_DOCKERFILE, .fds = {{-1}, 1}, .user = &user},
                        SOCK_STREAM, &socket, e);
    if (pid < 0)
        return -1;

    int result = serve(builder, socket, e);
    close(socket);

    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (result < 0 && WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE)
        return err_set(e, EFBIG,
                       "%s: its variables take too much time or memory to expand; do that in a RUN",
                       builder->label);
    return result;
}

int image_build_dockerfile(const struct image_order *order, struct dockerfile_build *build,
                           struct err *e)
{
    struct builder builder = {.build = build, .disk = build->policy->resources.disk};
    int lock;

    if (draft_open(&builder.draft, order, e) < 0)
        return -1;
    add_tree(&builder, &(struct tree){0});
    builder.cache = build_cache_open(builder.draft.state, order->tenant, &lock, e);

    int result = builder.cache < 0 ? -1 : build_into(&builder, e);
    if (builder.cache >= 0)
        build_cache_close(builder.draft.state, builder.cache, order->tenant, lock);
    strings_free(&builder.context);
    for (size_t i = 0; i < builder.tree_count; i++) {
        strings_free(&builder.trees[i].layers);
        free(builder.trees[i].base_digest);
    }
    free(builder.trees);
    draft_close(&builder.draft);
    return result < 0 ? err_wrap(e, "cannot build \"%s\"", order->name) : 0;
}
