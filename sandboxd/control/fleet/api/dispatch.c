/*
 * Where a request meets the fleet: before it is admitted, before it is served, and before its
 * reply. The route says what the request is about, and this chooses the host that answers.
 */
#include "api/exchange_state.h"
#include "api/sandboxes.h"
#include "forward.h"

#define POLL_MS 5
#define PATIENCE_MS 15000

struct dispatch {
    struct exchange_state *state;
    struct subject subject;
    struct fleet_wait *wait;
    struct timer timer;
    uint64_t deadline;
    bool is_holding, has_caught_up, holds_reply;
};

static struct fleet *fleet_of(const struct exchange_state *state)
{
    return state->exchange.services->fleet;
}

static void stop_waiting(void *owner)
{
    struct dispatch *dispatch = ((struct exchange_state *)owner)->dispatch;

    fleet_abandon(dispatch->wait);
    dispatch->wait = NULL;
    timer_stop(&dispatch->timer);
}

static void free_dispatch(struct exchange_state *state)
{
    stop_waiting(state);
    free(state->dispatch);
}

/* Whether other hosts should see its effect before it is answered. */
static bool changes_the_directory(const struct exchange_state *state)
{
    return state->route->about != ABOUT_CONTENTS && strcmp(state->method, MHD_HTTP_METHOD_GET) != 0;
}

/* The id of the sandbox that the request names, even one to create; or NULL. */
static const char *find_subject(const struct exchange_state *state)
{
    const struct exchange *exchange = &state->exchange;
    const struct subject *subject = &state->dispatch->subject;
    const struct fleet *fleet = fleet_of(state);
    bool is_any_tenants = !exchange->names_tenant && state->route->about != ABOUT_NEW_SANDBOX;

    if (checksum_is_set(&subject->preview))
        return fleet_find_preview(fleet, subject->preview.hex);
    if (state->route->about == ABOUT_SHARED || state->route->about == ABOUT_IMAGE ||
        !*subject->name)
        return NULL;
    return fleet_find(fleet, exchange->tenant, subject->name)
               ?: is_any_tenants ? fleet_find(fleet, NULL, subject->name)
                                 : NULL;
}

/* As fleet_place(). */
static bool place(const struct exchange_state *state, struct peer *peer)
{
    const struct subject *subject = &state->dispatch->subject;
    struct sandbox_needs needs = {0};
    bool is_elsewhere =
        state->route->find_needs(&state->exchange, &needs) &&
        fleet_place(fleet_of(state), state->exchange.tenant, &needs,
                    subject->may_repeat && *subject->name ? subject->name : NULL, peer);

    image_free(&needs.image);
    strings_free(&needs.volumes);
    return is_elsewhere;
}

static void release(void *owner, const struct err *failure)
{
    struct exchange_state *state = owner;

    state->dispatch->wait = NULL;
    state->dispatch->is_holding = false;
    exchange_resume(state);
}

static void catch_up_on_keys(struct timer *timer)
{
    struct exchange_state *state = CONTAINER_OF(timer, struct dispatch, timer)->state;

    if (fleet_is_joining(fleet_of(state)))
        timer_start(timer, POLL_MS, catch_up_on_keys);
    else
        state->dispatch->wait = fleet_catch_up(fleet_of(state), release, state);
}

static bool has_unknown_key(const struct exchange *exchange)
{
    const struct tenants *tenants = exchange->services->tenants;
    const char *key = exchange_header(exchange, MHD_HTTP_HEADER_AUTHORIZATION);
    const char *token = exchange_header(exchange, "X-Access-Token");

    key = key && strncmp(exchange->target, "/v1/", 4) == 0 ? key + strcspn(key, " ")
                                                           : exchange_header(exchange, "X-API-KEY");
    return key ? !tenants_find_key(tenants, key + (*key == ' '))
               : token && !tenants_name_key(tenants, token);
}

/* A key may be newer than this host's copy of the directory. */
static bool holds_head(struct exchange_state *state)
{
    if (state->dispatch)
        return state->dispatch->is_holding;
    state->dispatch = mem_new(struct dispatch);
    *state->dispatch = (struct dispatch){state, .is_holding = has_unknown_key(&state->exchange)};
    if (state->dispatch->is_holding)
        catch_up_on_keys(&state->dispatch->timer);
    return state->dispatch->is_holding;
}

/* If the directory fails, only a shared change is an error. A sandbox's owner knows its state. */
static void on_settled(void *owner, const struct err *failure)
{
    struct exchange_state *state = owner;

    if (failure && state->connection &&
        (state->route->about == ABOUT_SHARED || state->route->shares)) {
        struct err e = *failure;

        MHD_destroy_response(state->response);
        state->response = NULL;
        err_wrap(&e, "it is done on this host, and reaches the others once the directory answers");
        exchange_fail_with(&state->exchange, &e);
    }
    release(state, NULL);
}

/* So that what has been acknowledged can be seen from any host. */
static bool holds_reply(struct exchange_state *state)
{
    struct dispatch *dispatch = state->dispatch;

    if (dispatch->holds_reply && state->over && state->status < MHD_HTTP_BAD_REQUEST) {
        dispatch->wait = fleet_settle(fleet_of(state), on_settled, state);
        dispatch->is_holding = dispatch->wait != NULL;
    }
    dispatch->holds_reply = false;
    return dispatch->is_holding;
}

/* Ends a hold. The route may then suspend the connection again. */
static void let_go(struct exchange_state *state)
{
    exchange_bind(&state->exchange, NULL, NULL);
    if (!state->dispatch->deadline)
        return;
    watch_stop(&state->hangup);
    exchange_resume(state);
    exchange_pause_body(&state->exchange, false);
}

static void serve_here(struct exchange *exchange)
{
    struct exchange_state *state = exchange->state;

    let_go(state);
    state->dispatch->holds_reply = changes_the_directory(state);
    state->route->handle(exchange);
}

static void refuse(struct exchange_state *state, const struct err *why)
{
    struct err e = *why;

    if (!*state->exchange.tenant)
        err_set(&e, err_for_caller(why), "the sandbox is not available; its owner can see why");
    let_go(state);
    exchange_fail_with(&state->exchange, &e);
}

static void hold(struct exchange_state *state)
{
    static const struct exchange_hooks hooks = {.gone = stop_waiting};

    state->dispatch->deadline = state->dispatch->deadline ?: loop_now() + PATIENCE_MS;
    exchange_bind(&state->exchange, &hooks, state);
    exchange_pause_body(&state->exchange, true);
}

static void decide(struct timer *timer);

/* Whether a stale directory could give a wrong answer, such as 404 for a new sandbox. */
static bool needs_news(const struct exchange_state *state)
{
    return state->route->about == ABOUT_SHARED
               ? changes_the_directory(state)
               : state->route->about != ABOUT_NEW_SANDBOX && !find_subject(state);
}

static void on_caught_up(void *owner, const struct err *failure)
{
    struct exchange_state *state = owner;

    state->dispatch->wait = NULL;
    state->dispatch->has_caught_up = true;
    if (failure && needs_news(state))
        refuse(state, failure);
    else
        decide(&state->dispatch->timer);
}

static void decide_later(struct exchange_state *state)
{
    struct err e = {0};

    hold(state);
    err_set(&e, FLEET_UNAVAILABLE, "the sandbox is moving between hosts; try again");
    if (loop_now() < state->dispatch->deadline)
        timer_start(&state->dispatch->timer, POLL_MS, decide);
    else
        refuse(state, &e);
}

/* On a host that is cut off, root can still look, and stop or delete what runs there. */
static bool is_roots_anyway(const struct exchange_state *state)
{
    if (!state->exchange.is_root || state->hops)
        return false;
    return state->route->about == ABOUT_SHARED
               ? !changes_the_directory(state)
               : state->route->when_cut_off && fleet_owns(fleet_of(state), find_subject(state));
}

static void decide(struct timer *timer)
{
    struct exchange_state *state = CONTAINER_OF(timer, struct dispatch, timer)->state;
    struct exchange *exchange = &state->exchange;
    struct fleet *fleet = fleet_of(state);
    struct err e = {0};
    struct peer peer;

    if (fleet_is_joining(fleet)) {
        decide_later(state);
        return;
    }
    if (fleet_check(fleet, &e) < 0) {
        if (is_roots_anyway(state))
            serve_here(exchange);
        else
            refuse(state, &e);
        return;
    }

    const char *id = find_subject(state);
    if (!state->dispatch->has_caught_up && !fleet_owns(fleet, id)) {
        hold(state);
        state->dispatch->wait = fleet_catch_up(fleet, on_caught_up, state);
        return;
    }

    enum location where = fleet_locate(fleet, id, state->dispatch->subject.salvage, &peer, &e);
    bool is_placed = where == WHERE_NOWHERE && state->route->about == ABOUT_NEW_SANDBOX &&
                     !state->hops && place(state, &peer);
    if (state->route->about == ABOUT_IMAGE && !state->hops &&
        fleet_place_image(fleet, exchange->tenant, exchange->subject, &peer))
        where = WHERE_THERE;
    if (where == WHERE_REFUSED) {
        refuse(state, &e);
    } else if (where == WHERE_MOVING) {
        decide_later(state);
    } else if (where == WHERE_THERE || is_placed) {
        let_go(state);
        forward(exchange, &peer, is_placed ? serve_here : NULL);
    } else {
        serve_here(exchange);
    }
}

static void dispatch(struct exchange_state *state)
{
    struct subject *subject = &state->dispatch->subject;

    subject_set_name(subject, state->exchange.subject);
    if (state->route->identify)
        state->route->identify(&state->exchange, subject);
    if (state->route->about == ABOUT_HOST || subject->is_none)
        state->route->handle(&state->exchange);
    else
        decide(&state->dispatch->timer);
}

const struct fleet_hooks fleet_api_hooks = {
    .holds_head = holds_head,
    .read_peer_header = forward_read_header,
    .dispatch = dispatch,
    .holds_reply = holds_reply,
    .release = free_dispatch,
    .own_url = fleet_own_url,
    .own_secret = fleet_own_secret,
    .find = fleet_find,
    .list_remote = fleet_list_remote,
    .load_remote = fleet_load_remote,
    .add_images = fleet_add_images,
    .has_images_of = fleet_has_images_of,
    .publish_images = fleet_publish_images,
    .remove_image = fleet_remove_image,
    .describe_layers = fleet_describe_layers,
    .describe_volume = fleet_describe_volume,
    .count_unsaved = fleet_count_unsaved,
    .note_secrets = fleet_note_secrets,
    .remove_tenant = fleet_remove_tenant,
    .drain = fleet_drain,
};
