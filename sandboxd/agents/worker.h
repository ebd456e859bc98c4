/*
 * How the parts of the front end hang together. A queue hands out work items; a lease holds one
 * item; a session is served for as long as a lease for it is held.
 */
#pragma once

#include "agents.h"
#include "api.h"

struct lease;
struct session;

struct agents {
    struct registry *registry;
    struct db *db;
    const struct settings *settings;
    void (*refused)(const struct err *why);
    struct http_client http;
    TAILQ_HEAD(, queue) queues; /* the one that polled last is at the end */
    TAILQ_HEAD(, session) sessions;
    struct map sessions_by_id;
    struct registry_watch watch;
    struct timer reconsidering, housekeeping;
    unsigned start_failures; /* in a row */
    struct timer recuperating;
};

/* Call it when a slot may have come free. */
void agents_reconsider(struct agents *agents);
/* Below zero when sessions have woken, or the limit has been lowered. */
int64_t agents_free_slots(const struct agents *agents);

struct queue {
    struct agents *agents;
    struct api_account account;
    struct api_scope scope;
    char *path;
    char *policy;
    TAILQ_HEAD(, lease) leases;
    TAILQ_ENTRY(queue) link;

    struct api_call polling;
    struct timer resting;
    struct backoff backoff;
    uint64_t poll_began;
    bool has_worked;
    char *refusal; /* of the last poll */

    struct api_call counting;
    struct timer count_timer;
    int64_t depth; /* -1 while unknown */

    struct sweep {
        struct api_call call;
        struct timer timer;
        unsigned pages;
        bool look_again;
    } sweep;
};

/* queue.c */
struct queue *queue_new(struct agents *agents, const struct environment *environment);
struct queue *queue_find(const struct agents *agents, const char *environment);
bool queue_can_poll(const struct queue *queue);
void queue_poll(struct queue *queue);
/* While there is no slot to poll for, the depth is asked for in its place. */
void queue_watch_depth(struct queue *queue);

/* sweep.c: looks, now and then, for items that a worker took and never began. */
void sweep_start(struct queue *queue);
