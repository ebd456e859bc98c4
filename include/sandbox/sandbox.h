/*
 * The life of a sandbox, for every front end: starting on use, budgets, idle stops and deletion.
 * No callback here ever runs from inside a call; each comes later, from the loop.
 */
#pragma once

#include "base/list.h"
#include "image/image.h"
#include "policy/policy.h"
#include "sandbox/gateway.h"
#include "sandbox/launch.h"

enum sandbox_state {
    SANDBOX_STOPPED,
    SANDBOX_STARTING,
    SANDBOX_RUNNING,
    SANDBOX_PAUSED,
    SANDBOX_STOPPING,
    SANDBOX_DELETING,
    SANDBOX_DELETED,
};

struct sandbox;
struct service_report;

struct hook_report {
    const char *name;    /* "startup" or "finish" */
    const char *failure; /* NULL if it succeeded */
    const char *output;  /* the end of it */
    uint64_t duration_ms;
};

/* What follows the policy's `finish` command. */
enum retirement {
    RETIRE_NOT,
    RETIRE_PAUSE,   /* in place of an idle stop, unless a user has come meanwhile */
    RETIRE_IF_IDLE, /* a stop, on the same condition */
    RETIRE_STOP,
    RETIRE_DELETE, /* or a stop, if `finish` fails */
};

/* What all the sandboxes of one process share. The callbacks may be NULL. */
struct sandbox_host {
    struct launch_queue launches;
    struct gateway_link gateway;
    /* Asked before a stopped or paused sandbox wakes. Its users get the failure. */
    int (*admit)(struct sandbox *sandbox, struct err *e);
    /*
     * Asked before a start or a deletion goes to the launcher, and before a pause ends. After
     * answering no, call sandbox_reconsider() once the answer may have changed.
     */
    bool (*may_launch)(struct sandbox *sandbox);
    /* Likewise, before users are told that it is ready. */
    bool (*may_serve)(struct sandbox *sandbox);
    /* The launcher's id for a volume of its policy, or NULL. Without this, none is mounted. */
    const char *(*find_volume)(const struct sandbox *sandbox, const char *name);
    /* Its sandboxes are a build's steps, whose files get nothing that the step does not need. */
    bool runs_steps;
    /* The state or `facts` changed. A deleted sandbox may be freed in here. */
    void (*changed)(struct sandbox *sandbox);
    void (*hook_ended)(struct sandbox *sandbox, const struct hook_report *report);
    void (*service_changed)(struct sandbox *sandbox, const struct service_report *report);
    /* A deletion was called off, because `finish` had not saved the sandbox's work. */
    void (*spared)(struct sandbox *sandbox, const struct err *why);
    /* The bytes of the answer to RUNNER_SHUT_DOWN. It comes before the stop is reported as done. */
    void (*commands_ended)(struct sandbox *sandbox, struct span commands);
    /* The kernel has killed that many more of its processes, for want of memory. */
    void (*memory_killed)(struct sandbox *sandbox, uint64_t count);
    /* A request failed that has to be repeated until it works. */
    void (*launcher_failed)(struct sandbox *sandbox, const struct err *failure, bool persists);
    /* `kind` is one of the two below. `text` may be the sandbox's own choice. */
    void (*network_trouble)(struct sandbox *sandbox, const char *kind, const char *text);
};

#define NETWORK_REFUSED "network.refused"
#define NETWORK_FAILED "network.failed"

/*
 * Wakes a sandbox and keeps it from being idle, between sandbox_enter() and sandbox_leave(). A
 * pause that comes after `ready` freezes the user's work, and the next user ends it.
 */
struct sandbox_user {
    void (*ready)(struct sandbox_user *user); /* may be NULL */
    /* It could not start, or it has stopped. The user has left by then. May be NULL. */
    void (*lost)(struct sandbox_user *user, const struct err *why);

    bool despite_budget; /* it only moves files, which a spent budget does not forbid */
    bool for_this_run;   /* it is lost at a stop, where others that wait get the next run */
    bool lets_sleep;     /* it wakes nothing, and is no use of a sandbox that is paused */

    struct sandbox *sandbox; /* NULL while outside */
    bool is_hook, told_ready;
    TAILQ_ENTRY(sandbox_user) link;
};

enum deadline_action {
    DEADLINE_DELETE,
    DEADLINE_STOP,
    DEADLINE_PAUSE,
};

/* For how long a new sandbox is deleted if the request that is making it goes away. */
enum provisional {
    PROVISIONAL_NOT,
    PROVISIONAL_UNTIL_SET_UP,
    PROVISIONAL_UNTIL_ANSWERED,
};

/* What has to outlast the daemon. Times are milliseconds since 1970. */
struct sandbox_facts {
    bool has_disk;              /* and it has been set up, `startup` included */
    uint64_t disk_bytes;        /* when it last stopped */
    uint64_t cpu_ms;            /* of the runs that have ended */
    uint64_t running_ms;        /* likewise */
    uint64_t egress_bytes;      /* of all runs, up to a second ago */
    uint64_t run_started_ms;    /* 0 while it is not running; tells one run from another */
    uint64_t idle_since_ms;     /* when its last user left, or it was last seen computing */
    uint64_t paused_since_ms;   /* 0 unless it is paused */
    uint64_t paused_ms;         /* of this run, up to the last resumption */
    uint64_t deadline_ms;       /* 0 if it has none */
    uint64_t memory_kills;      /* of this run, as far as they have been reported */
    char parent[ID_LENGTH + 1]; /* the sandbox that it is a fork of; or empty */
    char base[ID_LENGTH + 1];   /* a layer with which its disk shares most blocks; or empty */
    bool has_shared;            /* its disk has been cloned, so an overwrite may take space */
    enum deadline_action at_deadline;
    enum provisional provisional;
    bool is_kept;      /* it has a name or a timeout, so `delete_unnamed_after` spares it */
    bool is_asleep;    /* paused for idleness, so it may be stopped to free its slot */
    bool was_stopping; /* under the last daemon, `finish` was running ahead of a stop */
    bool has_finished; /* `finish` has succeeded since its last use */
};

/* idle.c's own. */
struct idle_watch {
    uint64_t sampled_at, sampled_cpu_ms; /* the first is 0 while there is no sample */
    bool is_computing, is_quiet; /* by the last two samples; neither, before there are two */
    struct channel *question;
};

/* The fields of RUNNER_SET_LIMITS that can change. */
struct runner_limits {
    uint64_t grace_ms, millicores, cpu_ms, lifetime_ends_ms, stop_at_ms, pause_at_ms;
};

struct sandbox {
    struct sandbox_host *host;
    char id[ID_LENGTH + 1];
    char disk_id[ID_LENGTH + 1]; /* the launcher's id for its disk; a migration changes it */
    struct policy *policy;
    struct image image;
    enum sandbox_state state;
    struct sandbox_facts facts;
    struct err *reason;       /* why it last stopped or failed, or is being deleted; may be NULL */
    const char *tenant;       /* whose secrets it uses; the owner's to set */
    char *session, *metadata; /* for the policy's commands; the owner's to set, or NULL */
    const struct strings *entry; /* a command that runs as a service; the owner's to set, or NULL */
    struct strings shares;
    uint64_t grant_replied_at; /* by loop_now(): when it last got one of its grant's replies */
    void *owner;

    /* These are for others to read only. */
    bool recovering;   /* it is an earlier daemon's, and its processes have yet to be found */
    bool wants_pause;  /* see sandbox_pause() */
    bool kept_stopped; /* see sandbox_keep_stopped() */
    struct hook *hook; /* while its `startup` or `finish` command runs */
    enum retirement retirement;

    /* The rest is the module's own. */
    TAILQ_HEAD(, sandbox_user) users;
    LIST_HEAD(, channel) orders;
    bool woke_despite_budget; /* this run is only for moving files */
    bool awaits_network;      /* before it is set up, or counts as running */
    bool may_lack_disk;       /* the last daemon saved `has_disk` ahead, and may have ended there */
    bool wants_stop, wants_delete, unreported, lacks_shares;
    bool stops_at_once;        /* with `wants_stop`: its processes get no grace */
    bool is_spent;             /* it is being stopped for a budget, and gets little more CPU time */
    bool retires_for_deadline; /* and for nothing else, so a new deadline calls it off */
    bool unified;              /* its cgroup is of version 2 */
    bool is_inherited;         /* this run began under an earlier daemon */
    bool has_begun_services;
    struct err *retirement_reason;
    uint64_t retirement_began_ms;
    struct sandbox_user finisher; /* wakes it, if `finish` has to run before a deletion */
    struct idle_watch idle;
    struct service_watch *services;     /* NULL in a run that has none */
    struct runner_limits runner_limits; /* as last sent */
    struct channel *shutdown;           /* while its processes have their grace */
    struct timer shutdown_timer;
    struct watch memory_alarm;
    struct timer memory_timer;
    struct timer timer;
    unsigned failures;   /* of the launcher, in a row */
    uint64_t not_before; /* after a failure, when to ask the launcher again */
    uint64_t grace_ends_ms;
    struct launch launch;
    struct launch_queue warm; /* its own launcher, or -1, until it has been kept */
    struct channel *preparing;
    int handles[HANDLE_COUNT];
    uint32_t devices[1 + LAUNCHER_MAX_VOLUMES], device_count; /* as in the launcher's reply */
    uint64_t disk_at_start, written_at_start;
    uint64_t last_cpu_ms; /* of a run that is ending, until the launcher has the final count */
    struct watch process;
    char *grant;
    struct uplink *uplink;
    LIST_HEAD(, sandbox_change) changes;
};

/* A stopped sandbox with no disk yet. It takes the policy and the image over. */
struct sandbox *sandbox_new(struct sandbox_host *host, struct policy *policy, struct image *image);
/* Turns a new sandbox into that warm one, and takes over the warm one's launcher. */
void sandbox_take_warm(struct sandbox *sandbox, const char *id, int launcher);
/*
 * Turns a new sandbox into one that an earlier daemon left in `state`, and finds its processes. If
 * it was in use, `grace_ms` is how long its user has to come back before it counts as idle.
 */
void sandbox_recover(struct sandbox *sandbox, const char *id, const char *disk_id,
                     enum sandbox_state state, const struct sandbox_facts *facts,
                     uint64_t grace_ms);
/* Forgets it, and leaves its processes and files as they are. It must have no users. */
void sandbox_free(struct sandbox *sandbox);

void sandbox_enter(struct sandbox *sandbox, struct sandbox_user *user);
/* Does nothing to a user that is outside. */
void sandbox_leave(struct sandbox_user *user);
/* Wakes it, as a user would that entered and left at once. */
void sandbox_wake(struct sandbox *sandbox);
/* Freezes its processes, as soon as it is running and no user is waiting for it. */
void sandbox_pause(struct sandbox *sandbox);
/* `wall_ms` is 0 for none. A deadline holds whether or not the sandbox is in use. */
void sandbox_set_deadline(struct sandbox *sandbox, uint64_t wall_ms, enum deadline_action action);
/* A kept sandbox is exempt from `idle.delete_unnamed_after`. */
void sandbox_set_kept(struct sandbox *sandbox, bool is_kept);
/*
 * `why` completes "the sandbox was stopped" or "... deleted", for its users and the log. A stop
 * gives the processes SIGTERM and the policy's `stop_grace`. So does a deletion, if they can write
 * to a mount.
 */
void sandbox_stop(struct sandbox *sandbox, const char *why);
void sandbox_delete(struct sandbox *sandbox, const char *why);
/* These two give no grace, and end one that is under way. The second is for a failure. */
void sandbox_kill(struct sandbox *sandbox, const char *why);
void sandbox_stop_because(struct sandbox *sandbox, const struct err *reason);
/* The orderly way to a stop or a deletion: the policy's `finish` command comes first. */
void sandbox_retire(struct sandbox *sandbox, enum retirement how, const char *why);
/* The same for a stop that `reason`, a spent budget, allows only a few seconds. */
void sandbox_retire_as_spent(struct sandbox *sandbox, const struct err *reason);
/*
 * Read-only folders from the control plane's own directory: a path relative to that, where it
 * appears, the next path, and so on. A run that lacks them is stopped and started again.
 */
void sandbox_set_shares(struct sandbox *sandbox, const struct strings *shares);
/* While this is set, a stopped sandbox stays so: its users wait, and it is not deleted as idle. */
void sandbox_keep_stopped(struct sandbox *sandbox, bool kept);
/*
 * Gives a stopped sandbox another disk, which the caller has had made on `image`.
 * Takes that over.
 */
void sandbox_replace_disk(struct sandbox *sandbox, const char *disk_id, struct image *image);
void sandbox_set_base(struct sandbox *sandbox, const char *layer);
void sandbox_reconsider(struct sandbox *sandbox);

/* As protocol/gateway.h describes it, or NULL. Users that come afterwards find it in force. */
void sandbox_set_grant(struct sandbox *sandbox, const char *grant);

/* Embed it, and set the callback. */
struct sandbox_change {
    /* With no `failure`, the change is in force. It may be freed in here. */
    void (*done)(struct sandbox_change *change, const struct err *failure);
    struct sandbox *sandbox;
    bool is_adopted; /* even after a failure, if only the network has yet to follow */

    /* The rest is the module's own. */
    struct policy *other;
    bool awaits_launcher, needs_permits;
    struct launch launch;
    struct err failure;
    LIST_ENTRY(sandbox_change) link;
};

/*
 * Gives a sandbox in any state all of `policy` but its image, its snapshot, its volumes and its
 * disk's size, and does not wake it. A run keeps its `sudo`, mounts and system calls. While other
 * limits are still being set, it fails with EBUSY.
 */
int sandbox_apply(struct sandbox *sandbox, const struct policy *policy,
                  struct sandbox_change *change, struct err *e);

/* Whom its commands run as, unless they name a user. */
const char *sandbox_default_user(const struct sandbox *sandbox);
/* Whether a stop or a deletion has been asked for; the second, a deletion alone. */
bool sandbox_is_ending(const struct sandbox *sandbox);
bool sandbox_is_deleting(const struct sandbox *sandbox);
/* Whether it has processes, or is about to. */
bool sandbox_is_live(const struct sandbox *sandbox);
/* Whether a user that came now would get this run: it is running or paused, and not ending. */
bool sandbox_is_usable(const struct sandbox *sandbox);
/*
 * What to save as `has_disk`. For a warm sandbox that needs no setting up, it is true from the
 * beginning of the start, so that its users need not wait for a second write.
 */
bool sandbox_counts_on_disk(const struct sandbox *sandbox);
/* Whether nothing writes to its disk, and nothing will before `changed` has said otherwise. */
bool sandbox_is_at_rest(const struct sandbox *sandbox);
/* Whether it has a runner: also while a stop waits for its processes to end. */
bool sandbox_has_processes(const struct sandbox *sandbox);
bool sandbox_in_use(const struct sandbox *sandbox);
/* Whether it has no user, and yet used over 1% of a core when that was last measured. */
bool sandbox_is_computing(const struct sandbox *sandbox);
/* Measures that now, if some time has passed since it was. */
void sandbox_sample_cpu(struct sandbox *sandbox);
/* Whether it is in use, or was under the last daemon and its user may still come back. */
bool sandbox_is_expected_in_use(const struct sandbox *sandbox);
/* Totals over all runs, this one included. */
uint64_t sandbox_cpu_ms(const struct sandbox *sandbox);
uint64_t sandbox_running_ms(const struct sandbox *sandbox);
/* What it uses now, in bytes: memory with its page cache, and the host's disk. */
uint64_t sandbox_memory_used(const struct sandbox *sandbox);
uint64_t sandbox_disk_used(const struct sandbox *sandbox);
/* What it has written that is still in memory, as far as its disk can grow by that. */
uint64_t sandbox_disk_unwritten(const struct sandbox *sandbox);
/* A count that rises with each write that may take space, where the last two would not show it. */
uint64_t sandbox_shared_writes(const struct sandbox *sandbox);
/* On cgroup v2, the memory that the kernel could free only by killing. Otherwise 0. */
uint64_t sandbox_memory_pinned(const struct sandbox *sandbox);
/* Its processes and threads, the runner's included. */
uint64_t sandbox_pids_used(const struct sandbox *sandbox);
/* Whether it can write any of the host's files, or a volume. */
bool sandbox_has_writable_mount(const struct sandbox *sandbox);
/* Fails with SANDBOX_BUDGET_SPENT. */
int sandbox_check_budget(const struct sandbox *sandbox, struct err *e);
const char *sandbox_state_name(enum sandbox_state state);
/* The state to show callers. A deleted sandbox that is still listed shows as deleting. */
const char *sandbox_shown_state(const struct sandbox *sandbox);

/* A request to the launcher about it, with its policy, its shares and its layers. */
struct launcher_request *sandbox_request(const struct sandbox *sandbox, enum launcher_verb verb);
void launch_set_policy(struct launcher_request *request, const struct policy *policy);
void launch_set_image(struct launcher_request *request, const struct image *image);
/* Starts a sandbox and throws it away, with no event loop: does this policy work on this host? */
int sandbox_try(int state, const struct policy *policy, struct err *e);
