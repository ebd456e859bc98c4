/* See protocol/builder.h. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "cli.h"
#include "client.h"
#include "image_build.h"
#include "state/state.h"
#include "store_images.h"

static void send_news(struct buf *frame)
{
    fetch_send(BUILDER_FD_NEWS, frame, -1, &(struct err){0});
}

static void tell_layer(const struct layer_progress *layer)
{
    struct buf frame = {0};

    wire_begin(&frame, BUILDER_LAYER);
    wire_put_u32(&frame, layer->stage);
    wire_put_u32(&frame, (uint32_t)layer->index);
    wire_put_u32(&frame, (uint32_t)layer->count);
    wire_put_text(&frame, layer->diff_id);
    wire_put_u64(&frame, layer->bytes);
    wire_put_u64(&frame, layer->total_bytes);
    send_news(&frame);
}

static void tell_note(const char *text)
{
    cli_say("%s", text);
}

static void tell_use(uint64_t cpu_ms, uint64_t egress_bytes)
{
    struct buf frame = {0};

    wire_begin(&frame, BUILDER_USED);
    wire_put_u64(&frame, cpu_ms);
    wire_put_u64(&frame, egress_bytes);
    send_news(&frame);
}

static int ask_to_grow(struct err *e)
{
    auto_buf struct buf storage = {0};
    struct wire_frame answer;
    struct buf frame = {0};

    wire_begin(&frame, BUILDER_GREW);
    send_news(&frame);
    if (fetch_receive(BUILDER_FD_NEWS, &storage, &answer, NULL, e) < 0)
        return -1;
    return answer.type == BUILDER_GREW ? 0 : err_set(e, TENANT_FULL, "the tenant has no room");
}

/* The daemon knows which of root's own the tenant may use. */
static int find_base(int state, const char *tenant, const char *name, struct image *image,
                     struct err *e)
{
    if (store_images_find(state, tenant, name, image, e) < 0)
        return -1;
    if (!image->is_private)
        return 0;

    auto_json cJSON *visible = client_call("GET", "/v1/images/*", name, e);
    if (json_text_is(visible, "id", image->id))
        return 0;
    image_free(image);
    return visible || e->code == CLIENT_NOT_FOUND ? image_missing(name, e) : -1;
}

static int pull(const struct build_job *job, struct err *e)
{
    const struct builder_order *asked = job->asked;
    __attribute__((cleanup(login_free))) struct login login = {0};
    struct pull pull = {.authorities = span_of(asked->authorities ?: "")};
    struct image_order order = job->order;

    buf_add_text(&login.auth, asked->auth ?: "");
    buf_add_text(&login.identity, asked->identity ?: "");
    order.login = &login;
    return reference_parse(asked->reference ?: "", &pull.reference, e)
               ?: image_pull(&order, &pull, e);
}

static struct policy *read_policy(struct builder_order *asked, struct err *e)
{
    auto_buf struct buf text = {0};

    io_read_all(BUILDER_FD_POLICY, BUILDER_MAX_ORDER, &text);

    auto_json cJSON *json = json_parse(buf_span(&text), JSON_STRICT, e);
    struct policy *policy = json ? policy_from_json(json_get(json, "policy"), e) : NULL;
    if (!policy) {
        err_set(e, EBUSY, "its policy has left the settings; try again");
        return NULL;
    }
    asked->is_roots &= !json_is_true(json, "sets_network");
    policy->resources.millicores = asked->millicores;
    policy->resources.pids = asked->pids;
    policy->resources.memory = asked->memory;
    policy->resources.disk = asked->disk;
    if (asked->is_roots && asked->verb == BUILDER_DOCKERFILE)
        policy->network.mode = NETWORK_PUBLIC;
    return policy;
}

static int make(struct builder_order *asked, struct err *e)
{
    /* Root's saved logins are never looked at. */
    static const struct login nobody;
    struct build_job job = {asked,
                            {asked->tenant, asked->name, tell_layer, tell_note, &nobody,
                             .layer_disk = asked->layer_disk, .millicores = asked->millicores,
                             .grew = ask_to_grow, .used = tell_use},
                            .find_base = find_base};

    if (!(job.policy = read_policy(asked, e)))
        return -1;
    job.order.network = asked->is_roots ? NULL : &job.policy->network;

    int result = asked->verb == BUILDER_PULL     ? pull(&job, e)
                 : asked->verb == BUILDER_IMPORT ? image_import(&job.order, "-", asked->tag, e)
                 : asked->verb == BUILDER_SCRIPT ? build_script(&job, e)
                                                 : build_dockerfile(&job, e);
    policy_free(job.policy);
    return result;
}

static int obey(struct builder_order *asked, uint64_t *freed, struct err *e)
{
    auto_buf struct buf storage = {0};
    struct wire_frame frame;

    if (wire_receive(STDIN_FILENO, BUILDER_MAX_ORDER, &storage, &frame) < 0)
        return err_sys(e, "read the order");
    builder_order_get(&frame, asked);
    if (frame.bad || !asked->tenant || !name_valid(asked->tenant) ||
        (!asked->name && asked->verb < BUILDER_PRUNE))
        return err_set(e, EPROTO, "the order is malformed");
    cli_set_tenant(asked->tenant);
    if (asked->verb < BUILDER_REMOVE)
        return make(asked, e);
    if (asked->verb == BUILDER_REMOVE)
        return image_remove(asked->tenant, asked->name, e);

    auto_fd state = state_open(false, e);
    if (state < 0 ||
        (asked->verb == BUILDER_REMOVE_ALL && image_remove_all(state, asked->tenant, e) < 0))
        return -1;
    return image_prune(state, asked->tenant, freed, e);
}

/* To be killed is safe at any point, and its launcher then clears up. */
static bool take_descriptors(void)
{
    return fcntl(BUILDER_FD_LIFELINE, F_SETOWN, getpid()) == 0 &&
           fcntl(BUILDER_FD_LIFELINE, F_SETSIG, SIGKILL) == 0 &&
           fcntl(BUILDER_FD_LIFELINE, F_SETFL, O_ASYNC | O_NONBLOCK) == 0 &&
           read(BUILDER_FD_LIFELINE, &(char){0}, 1) < 0 &&
           dup2(BUILDER_FD_INPUT, STDIN_FILENO) >= 0 &&
           dup2(BUILDER_FD_OUTPUT, STDOUT_FILENO) >= 0 &&
           dup2(BUILDER_FD_OUTPUT, STDERR_FILENO) >= 0 && close(BUILDER_FD_INPUT) == 0 &&
           close(BUILDER_FD_OUTPUT) == 0;
}

int builder_main(void)
{
    auto_builder_order struct builder_order asked = {0};
    struct buf frame = {0};
    struct err e = {0};
    uint64_t freed = 0;

    prctl(PR_SET_NAME, PROGRAM_BUILDER);
    if (!take_descriptors())
        return EXIT_FAILURE;

    bool has_failed = obey(&asked, &freed, &e) < 0;
    wire_begin(&frame, BUILDER_ENDED);
    wire_put_u32(&frame, has_failed ? (uint32_t)err_for_caller(&e) : 0);
    wire_put_text(&frame, has_failed ? e.text : "");
    wire_put_u64(&frame, freed);
    send_news(&frame);
    return EXIT_SUCCESS;
}
