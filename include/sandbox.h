/*
 * The life of a sandbox, for every front end: starting on use, budgets, idle stops and deletion.
 * No callback here ever runs from inside a call; each comes later, from the loop.
 */
#pragma once

#include <sys/queue.h>

#include "image.h"
#include "launcher_protocol.h"
#include "loop.h"
#include "policy.h"

enum sandbox_state {
    SANDBOX_STOPPED,
    SANDBOX_STARTING,
    SANDBOX_RUNNING,
    SANDBOX_STOPPING,
    SANDBOX_DELETING,
    SANDBOX_DELETED,
};

struct sandbox;

struct hook_report {
    const char *name;    /* "startup" or "finish" */
    const char *failure; /* NULL if it succeeded */
    const char *output;  /* the end of it */
    uint64_t duration_ms;
};

/* What follows the policy's `finish` command. */
enum retirement {
    RETIRE_NOT,
    RETIRE_IF_IDLE, /* a stop, unless a user has come meanwhile */
    RETIRE_STOP,
    RETIRE_DELETE,
};

/* What all the sandboxes of one process share. The callbacks may be NULL. */
struct sandbox_host {
    int launcher;
    /*
     * Asked before a start or a deletion goes to the launcher. After answering no, call
     * sandbox_reconsider() once the answer may have changed.
     */
    bool (*may_launch)(struct sandbox *sandbox);
    /* The state or `facts` changed. A deleted sandbox may be freed in here. */
    void (*changed)(struct sandbox *sandbox);
    void (*hook_ended)(struct sandbox *sandbox, const struct hook_report *report);
    /* A request failed that has to be repeated until it works. */
    void (*launcher_failed)(struct sandbox *sandbox, const struct err *failure);

    TAILQ_HEAD(, launch) unsent;
    struct watch writable;
};

/* A request to the launcher, while it is out. */
struct launch {
    struct sandbox *sandbox;
    enum launcher_verb verb; /* 0 when there is none */
    int socket;              /* -1 until it has been sent */
    struct watch reply;
    TAILQ_ENTRY(launch) link;
};

/* Keeps a sandbox running and from being idle, between sandbox_enter() and sandbox_leave(). */
struct sandbox_user {
    void (*ready)(struct sandbox_user *user); /* may be NULL */
    /* It could not start, or it has stopped. The user has left by then. May be NULL. */
    void (*lost)(struct sandbox_user *user, const struct err *why);

    struct sandbox *sandbox; /* NULL while outside */
    bool is_hook, told_ready;
    TAILQ_ENTRY(sandbox_user) link;
};

/* The codes of the reasons that callers tell apart. */
#define SANDBOX_BUDGET_SPENT EDQUOT
#define SANDBOX_HOOK_FAILED ENOEXEC
#define SANDBOX_ASKED_TO_STOP ESHUTDOWN
#define SANDBOX_DIED ESRCH

/* What has to outlast the daemon. Times are milliseconds since 1970. */
struct sandbox_facts {
    bool has_disk;           /* and it has been set up, `startup` included */
    uint64_t disk_bytes;     /* when it last stopped */
    uint64_t cpu_ms;         /* of the runs that have ended */
    uint64_t running_ms;     /* likewise */
    uint64_t run_started_ms; /* 0 while it is not running; tells one run from another */
    uint64_t idle_since_ms;  /* when its last user left */
};

struct sandbox {
    struct sandbox_host *host;
    char id[ID_LENGTH + 1];
    struct policy *policy;
    struct image image;
    enum sandbox_state state;
    struct sandbox_facts facts;
    struct err *reason;       /* why it last stopped or failed, or is being deleted; may be NULL */
    char *session, *metadata; /* for the policy's commands; the owner's to set, or NULL */
    struct strings shares;
    void *owner;

    /* The rest is the module's own. */
    TAILQ_HEAD(, sandbox_user) users;
    LIST_HEAD(, channel) orders;
    bool wants_stop, wants_delete, recovering, unreported, lacks_shares;
    enum retirement retirement;
    const char *retirement_reason;
    struct hook *hook;
    struct timer timer;
    unsigned failures;   /* of the launcher, in a row */
    uint64_t not_before; /* after a failure, when to ask the launcher again */
    uint64_t grace_ends_ms;
    struct launch launch;
    struct channel *preparing;
    int handles[HANDLE_COUNT];
    bool cpu_in_microseconds;
    uint64_t last_cpu_ms; /* of a run that is ending, until the launcher has the final count */
    struct watch process;
};

void sandbox_host_init(struct sandbox_host *host, int launcher);

/* A stopped sandbox with no disk yet. It takes the policy and the image over. */
struct sandbox *sandbox_new(struct sandbox_host *host, struct policy *policy, struct image *image);
/*
 * Makes a new one into the one that an earlier daemon left in `state`, and finds its processes. If
 * it was in use then, `grace_ms` is how long its user has to come back before it counts as idle.
 */
void sandbox_recover(struct sandbox *sandbox, const char *id, enum sandbox_state state,
                     const struct sandbox_facts *facts, uint64_t grace_ms);
/* Forgets it, and leaves its processes and files as they are. It must have no users. */
void sandbox_free(struct sandbox *sandbox);

void sandbox_enter(struct sandbox *sandbox, struct sandbox_user *user);
/* Does nothing to a user that is outside. */
void sandbox_leave(struct sandbox_user *user);
/* `why` completes "the sandbox was stopped" or "... deleted", for its users and the log. */
void sandbox_stop(struct sandbox *sandbox, const char *why);
void sandbox_delete(struct sandbox *sandbox, const char *why);
/* The orderly way to either: if it is running, `finish` comes first. `why` is a constant. */
void sandbox_retire(struct sandbox *sandbox, enum retirement how, const char *why);
/*
 * Read-only folders from the control plane's own directory: a path relative to that, where it
 * appears, the next path, and so on. A run that lacks them is stopped and started again.
 */
void sandbox_set_shares(struct sandbox *sandbox, const struct strings *shares);
void sandbox_reconsider(struct sandbox *sandbox);

/* Whether a stop or a deletion has been asked for; the second, a deletion alone. */
bool sandbox_is_ending(const struct sandbox *sandbox);
bool sandbox_is_doomed(const struct sandbox *sandbox);
bool sandbox_in_use(const struct sandbox *sandbox);
/* Or it was under the last daemon, and its user still has time to come back. */
bool sandbox_is_expected_in_use(const struct sandbox *sandbox);
/* Totals over all runs, this one included. */
uint64_t sandbox_cpu_ms(const struct sandbox *sandbox);
uint64_t sandbox_running_ms(const struct sandbox *sandbox);
/* What it uses now, in bytes: memory with its page cache, and the host's disk. */
uint64_t sandbox_memory_used(const struct sandbox *sandbox);
uint64_t sandbox_disk_used(const struct sandbox *sandbox);
/* Fails with SANDBOX_BUDGET_SPENT. */
int sandbox_check_budget(const struct sandbox *sandbox, struct err *e);
const char *sandbox_state_name(enum sandbox_state state);

/* Starts a sandbox and throws it away, with no event loop: does this policy work on this host? */
int sandbox_try(int state, const struct policy *policy, struct err *e);
