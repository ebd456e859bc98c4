#include "uplink.h"

#include "base/backoff.h"
#include "protocol/gateway.h"
#include "sandbox/capture.h"

#define PATIENCE_MS 10000
#define FIRST_RETRY_MS 20U
#define TRUST_TIMEOUT_MS 30000

struct uplink {
    struct sandbox *sandbox;
    struct launch launch;
    bool has_listeners, has_rules; /* the gateway has been sent them */
    unsigned unanswered;
    char *certificate;
    struct capture trusting;
    bool is_trusted;
    unsigned failures;
    struct err failure; /* empty while there is still hope of a quick end */
    struct timer resting, patience;
};

static struct gateway_link *link_of(const struct uplink *uplink)
{
    return &uplink->sandbox->host->gateway;
}

static bool is_wanted(const struct sandbox *sandbox)
{
    return sandbox->policy->network.mode != NETWORK_DENY || sandbox->grant;
}

static void tell_trouble(struct sandbox *sandbox, const char *kind, const char *text)
{
    if (sandbox->host->network_trouble)
        sandbox->host->network_trouble(sandbox, kind, text);
}

static void give_up_waiting(struct uplink *uplink, const struct err *failure)
{
    if (!uplink->failure.code)
        tell_trouble(uplink->sandbox, NETWORK_FAILED, failure->text);
    uplink->failure = *failure;
    sandbox_reconsider(uplink->sandbox);
}

static void on_patience_over(struct timer *timer)
{
    struct uplink *uplink = CONTAINER_OF(timer, struct uplink, patience);
    struct err e = {0};

    if (uplink->failures)
        err_set(&e, EIO,
                "the gateway needs UDP port %d and TCP port %d in the sandbox; end what uses them",
                GATEWAY_DNS_PORT, GATEWAY_TCP_PORT);
    else
        err_set(&e, EIO, "the gateway does not answer; the daemon's log says why");
    give_up_waiting(uplink, &e);
}

static void on_rested(struct timer *timer)
{
    sandbox_reconsider(CONTAINER_OF(timer, struct uplink, resting)->sandbox);
}

/* A gateway that is ending may hold the ports a moment longer, and a launcher may be restarting. */
static void fail(struct uplink *uplink, const struct err *failure)
{
    timer_start(&uplink->resting, backoff_ms(FIRST_RETRY_MS, uplink->failures++, 9), on_rested);
    if (failure->code != EADDRINUSE && failure->code != ECONNRESET)
        give_up_waiting(uplink, failure);
}

static void send_rules(struct uplink *uplink, struct io_fds *listeners)
{
    const struct sandbox *sandbox = uplink->sandbox;
    auto_json cJSON *network = network_to_json(&sandbox->policy->network);
    auto_free char *text = json_to_text(network);
    struct buf frame = {0};
    size_t begun = wire_begin(&frame, GATEWAY_SERVE);

    wire_put_text(&frame, sandbox->id);
    wire_put_text(&frame, sandbox->tenant);
    wire_put_text(&frame, text);
    wire_put_text(&frame, sandbox->grant ?: "");
    wire_end(&frame, begun);
    packets_send(&link_of(uplink)->packets, &frame, listeners);
    uplink->has_listeners = uplink->has_rules = true;
    uplink->unanswered++;
}

static void drop(struct uplink *uplink)
{
    struct buf frame = {0};

    if (!uplink->has_listeners)
        return;

    size_t begun = wire_begin(&frame, GATEWAY_DROP);
    wire_put_text(&frame, uplink->sandbox->id);
    wire_end(&frame, begun);
    packets_send(&link_of(uplink)->packets, &frame, NULL);
    uplink->has_listeners = false;
    uplink->unanswered++;
}

static void on_listeners(struct launch *launch, enum launcher_verb verb, const struct err *failure,
                         const struct launcher_reply *reply, struct io_fds *listeners)
{
    struct uplink *uplink = CONTAINER_OF(launch, struct uplink, launch);

    sandbox_reconsider(uplink->sandbox);
    if (failure) {
        fail(uplink, failure);
        return;
    }
    uplink->failures = 0;
    if (link_of(uplink)->packets.is_open)
        send_rules(uplink, listeners);
    io_fds_close(listeners);
}

/* Trust guards nothing, so a sandbox whose files stand in the way of it still runs. */
static void on_trusted(struct capture *capture, const struct job_outcome *outcome)
{
    struct uplink *uplink = CONTAINER_OF(capture, struct uplink, trusting);
    struct err e = {0};

    if (job_outcome_check(outcome, &e) < 0) {
        err_wrap(&e, "its programs may not trust the gateway's CA");
        if (capture->errors.size)
            err_remedy(&e, "%s", capture->errors.data);
        tell_trouble(uplink->sandbox, NETWORK_FAILED, e.text);
    }
    capture_close(capture);
    uplink->is_trusted = true;
    sandbox_reconsider(uplink->sandbox);
}

bool uplink_needs_trust(const struct sandbox *sandbox)
{
    const struct network *network = &sandbox->policy->network;

    return network->mode != NETWORK_DENY && (network->rule_count || !sandbox->host->runs_steps);
}

static void start_trusting(struct uplink *uplink)
{
    struct command_spec spec = {.user = "0:0",
                                .directory = "/",
                                .flags = EXEC_LAYER_TOOL | EXEC_TRANSIENT,
                                .timeout_ms = TRUST_TIMEOUT_MS,
                                .input = span_of(uplink->certificate)};
    char id[ID_LENGTH + 1];

    strings_add(&spec.argv, PROGRAM_LAYER);
    strings_add(&spec.argv, "trust");
    id_generate(id);
    uplink->trusting = (struct capture){.done = on_trusted, .limit = 512, .job.unnoticed = true};
    capture_start(&uplink->trusting, uplink->sandbox, id, &spec);
    command_spec_free(&spec);
}

/* True once the gateway has all that it should. */
static bool bring_gateway_up_to_date(struct uplink *uplink)
{
    struct sandbox *sandbox = uplink->sandbox;

    if (uplink->launch.verb)
        return false;
    if (!is_wanted(sandbox)) {
        drop(uplink);
    } else if (!uplink->has_listeners) {
        if (link_of(uplink)->packets.is_open && !timer_is_set(&uplink->resting))
            launch_start(&uplink->launch, &sandbox->host->launches,
                         launch_request(LAUNCHER_NETWORK, sandbox->disk_id), NULL);
        return false;
    } else if (!uplink->has_rules) {
        send_rules(uplink, NULL);
    }
    return uplink->unanswered == 0;
}

static void regain_hope(struct uplink *uplink)
{
    timer_stop(&uplink->resting);
    timer_stop(&uplink->patience);
    uplink->failures = 0;
    uplink->failure = (struct err){0};
}

int uplink_tend(struct sandbox *sandbox, struct err *e)
{
    struct uplink *uplink = sandbox->uplink;

    if (!uplink && !is_wanted(sandbox))
        return 1;
    if (!uplink) {
        uplink = sandbox->uplink = mem_new(struct uplink);
        *uplink = (struct uplink){.sandbox = sandbox, .launch.done = on_listeners};
        map_put(&link_of(uplink)->uplinks, sandbox->id, uplink);
    }
    if (!bring_gateway_up_to_date(uplink)) {
        *e = uplink->failure;
        /* A launcher may have a long queue, and always answers. */
        if (uplink->launch.verb && !uplink->failures)
            timer_stop(&uplink->patience);
        else if (!e->code && !timer_is_set(&uplink->patience))
            timer_start(&uplink->patience, PATIENCE_MS, on_patience_over);
        return e->code ? -1 : 0;
    }
    regain_hope(uplink);
    if (uplink->is_trusted || sandbox->state == SANDBOX_PAUSED || !uplink_needs_trust(sandbox))
        return 1;
    if (!capture_is_busy(&uplink->trusting))
        start_trusting(uplink);
    return 0;
}

void uplink_note_new_rules(struct sandbox *sandbox)
{
    if (sandbox->uplink)
        sandbox->uplink->has_rules = false;
    sandbox_reconsider(sandbox);
}

void sandbox_set_grant(struct sandbox *sandbox, const char *grant)
{
    if (strcmp(grant ?: "", sandbox->grant ?: "") == 0)
        return;
    mem_replace(&sandbox->grant, grant);
    uplink_note_new_rules(sandbox);
}

void uplink_end_run(struct sandbox *sandbox)
{
    struct uplink *uplink = sandbox->uplink;

    if (!uplink)
        return;
    launch_abandon(&uplink->launch);
    capture_close(&uplink->trusting);
    uplink->is_trusted = false;
    drop(uplink);
    regain_hope(uplink);
}

void uplink_free(struct sandbox *sandbox)
{
    if (sandbox->uplink) {
        map_remove(&sandbox->host->gateway.uplinks, sandbox->id);
        free(sandbox->uplink->certificate);
    }
    free(sandbox->uplink);
    free(sandbox->grant);
}

/* Only the answer to the latest request says how things stand. */
static void take_answer(struct uplink *uplink, struct wire_frame *frame)
{
    const char *failure = wire_get_text(frame);

    if (!uplink->unanswered || --uplink->unanswered)
        return;
    mem_replace(&uplink->certificate, wire_get_text(frame));
    sandbox_reconsider(uplink->sandbox);
    if (*failure && uplink->has_listeners) {
        uplink->has_listeners = false;
        fail(uplink, err_new(EIO, "the gateway failed: %s", failure));
    }
}

static void forget_gateway(const char *id, void *value, void *context)
{
    struct uplink *uplink = value;

    if (uplink->has_listeners)
        tell_trouble(uplink->sandbox, NETWORK_FAILED,
                     "the gateway ended, and so did all connections");
    uplink->has_listeners = false;
    uplink->unanswered = 0;
    regain_hope(uplink);
    sandbox_reconsider(uplink->sandbox);
}

static void on_gateway(struct packets *packets, struct wire_frame *frame, struct io_fds *fds)
{
    struct gateway_link *link = CONTAINER_OF(packets, struct gateway_link, packets);
    struct uplink *uplink = frame ? map_get(&link->uplinks, wire_get_text(frame)) : NULL;

    if (!frame)
        map_each(&link->uplinks, forget_gateway, NULL);
    else if (!uplink)
        return;
    else if (frame->type == GATEWAY_DONE)
        take_answer(uplink, frame);
    else if (frame->type == GATEWAY_EGRESS)
        uplink->sandbox->facts.egress_bytes += wire_get_u64(frame) % (1024 * GiB);
    else if (frame->type == GATEWAY_REPLIED)
        uplink->sandbox->grant_replied_at = loop_now();
    else
        tell_trouble(uplink->sandbox,
                     frame->type == GATEWAY_REFUSED ? NETWORK_REFUSED : NETWORK_FAILED,
                     wire_get_text(frame));
}

/* A gateway must not run on other settings than it was meant to, and ends if they do not come. */
static void send_settings(struct gateway_link *link)
{
    auto_fd file = io_memory_file(span_of(link->settings));
    struct io_fds fds = {0};
    struct buf frame = {0};

    if (file >= 0)
        fds.items[fds.count++] = fd_take(&file);
    wire_end(&frame, wire_begin(&frame, GATEWAY_SETTINGS));
    packets_send(&link->packets, &frame, &fds);
}

void gateway_configure(struct gateway_link *link, const struct gateway_settings *settings)
{
    auto_json cJSON *json = gateway_settings_to_json(settings);

    free(link->settings);
    link->settings = json_to_text(json);
    send_settings(link);
}

void gateway_attach(struct gateway_link *link, int socket)
{
    link->packets.received = on_gateway;
    packets_open(&link->packets, socket);
    send_settings(link);
    map_each(&link->uplinks, forget_gateway, NULL);
}
