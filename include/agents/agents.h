/* The Managed Agents front end: drains environments' work queues and serves their sessions. */
#pragma once

#include "tenant/tenant.h"

struct agents;

/* A claim brings a session's workspace and journal to this host, and keeps them here. */
struct claim;

struct claim_hooks {
    /* `notice` is for the agent, or NULL. With `has_gaps`, calls may have run unrecorded. */
    void (*granted)(void *owner, const char *notice, bool has_gaps);
    /* The workspace cannot be brought here for now. The claim goes on, and may yet be granted. */
    void (*hindered)(void *owner, const struct err *why);
};

/* What the front end needs from the parts above it. */
struct agents_hooks {
    /* The API has refused every environment's key from the start. `why` has the remedy. */
    void (*refused)(const struct err *why);
    /* Fails while this host has no right to serve. */
    int (*check)(struct err *e);
    /* Returns NULL, and never calls back, on a host where no workspace can be elsewhere. */
    struct claim *(*claim)(const char *session, const struct claim_hooks *hooks, void *owner);
    /* With `has_loose_ends`, the journal has a call whose result the API may lack. */
    void (*release)(struct claim *claim, bool has_loose_ends);
    /* False if sandboxes with that policy belong on another host, which has their volumes. */
    bool (*suits)(const char *tenant, const struct policy *policy);
};

/* Takes up the leases of the last daemon, and starts polling. The settings must outlive their use.
 */
struct agents *agents_start(struct registry *registry, struct tenants *tenants,
                            const struct settings *settings, const struct agents_hooks *hooks,
                            struct err *e);
/* {"sessions": [...], "queues": [...]}, as docs/reference/api.md describes. */
cJSON *agents_describe(const struct agents *agents);
/* Replaces the settings. Sessions that are being served keep their policies. */
void agents_reconfigure(struct agents *agents, const struct settings *settings);
/* The sandbox's files are going back to a snapshot's. */
void agents_note_restore(struct agents *agents, const struct entry *entry);
/* A webhook says that the environment has work: poll until its queue is empty. */
void agents_wake(struct agents *agents, const char *environment);

/* Stops the session's calls, its item and its sandbox. False if it is not being served. */
bool agents_stop_session(struct agents *agents, const char *id);
/* Stops all of a tenant's sessions, since one that is still served would make a new sandbox. */
void agents_stop_tenant(struct agents *agents, const char *tenant);
/* Releases a session that another host wants: `at_once`, or else only between turns. */
void agents_yield_session(struct agents *agents, const char *id, bool at_once);
/* What a session is to be told of its sandbox's deletion, for the caller to free; or NULL. */
char *agents_tell_of_deletion(const struct entry *entry);
/* Call it when a slot may have come free. */
void agents_reconsider(struct agents *agents);
/* Takes no new work from now on, and stops each sandbox once its session has been released. */
void agents_drain(struct agents *agents);
/* Whether the drain is over, and every workspace is on disk. */
bool agents_is_drained(const struct agents *agents);

/*
 * A session's rows in the database, which have to move with its workspace. The first answers with
 * one row, whose "rows" is the JSON object that the second takes.
 */
void session_rows_export(const struct entry *entry, struct db_wait *wait);
void session_rows_import(const struct entry *entry, const char *json);
void session_rows_forget(struct db *db, const char *session);

/* The process must exit as soon as the database has caught up with this. */
void agents_prepare_exit(struct agents *agents);

/* Fails, with the reason, if a queue is not being drained. */
int agents_check_health(const struct agents *agents, struct err *e);

/* Since the control plane started. */
struct agents_counters {
    uint64_t items_claimed, leases_lost;
    uint64_t calls_succeeded, calls_failed, call_ms;
    uint64_t requests, requests_failed;
    uint64_t start_failures;
};

struct agents_counters agents_count(const struct agents *agents);
