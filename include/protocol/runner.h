/*
 * How the host talks to a sandbox's runner, in the frames of wire.h. Each request has a connection
 * of its own, so a slow reader holds up nothing else. A request's first field is RUNNER_VERSION.
 *
 * Runners live on under a newer daemon: numbers here never change their meaning, new fields go at
 * the end of a frame, and a reader ignores fields that it does not know.
 *
 * A job is a command or a tool call. It has an id that the host chose, it does not depend on any
 * connection, and the runner keeps its output and outcome until RUNNER_RELEASE. Starting a job
 * whose id the runner knows attaches to that job, so nothing runs twice.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/wire.h"

#define RUNNER_VERSION 1

#define RUNNER_SOCKET_FILE "runner.sock" /* in the sandbox's directory on the host */

#define RUNNER_MAX_REQUEST (64 * MiB)
#define RUNNER_MAX_REPLY (21 * MiB)
#define RUNNER_MAX_CHUNK (64 * KiB) /* the bytes in one RUNNER_INPUT or RUNNER_OUTPUT */
#define RUNNER_MAX_JOB_ID 256
#define RUNNER_MAX_LABEL 1024
#define RUNNER_MAX_NOTE (4 * KiB)
#define RUNNER_MAX_SERVICES 33
#define RUNNER_APPEND UINT64_MAX /* for RUNNER_FEED */
#define RUNNER_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define RUNNER_DEFAULT_GRACE_MS 10000 /* until RUNNER_SET_LIMITS gives another */
#define RUNNER_KNOWN_GRACE UINT64_MAX /* for RUNNER_SHUT_DOWN: the one that the runner has */
/* In a context's variables, these stand for the user's home and name. Neither is UTF-8. */
#define RUNNER_HOME_MARK "\377HOME\377"
#define RUNNER_USER_MARK "\377USER\377"
#define SERVICE_LONGEST_PAUSE_MS 30000

/* What the runner is given when it starts. Standard input, output and error are /dev/null. */
enum {
    RUNNER_FD_LISTENER = 3, /* a listening Unix stream socket */
    RUNNER_FD_OOM,          /* a cgroup file with a line "oom_kill N"; read it with pread() */
    RUNNER_FD_LAYER_TOOL,   /* a sealed copy of it; /dev/null in most throwaway sandboxes */
    RUNNER_FD_CPU,          /* the cgroup file that counts CPU time */
};

/*
 * A "context" is three fields: text user (a name, or uid[:gid]), text directory, strings
 * environment. HOME, USER, LOGNAME and PATH get defaults unless the environment sets them. A
 * command's directory may be relative to the user's home.
 */
enum runner_frame {
    /* Requests that are answered with RUNNER_DONE. */
    /* Text user, text directory: on a new disk, give it to that user. u32: refuse if that is root.
     */
    RUNNER_PREPARE = 1,
    RUNNER_SIGNAL,      /* text job, u32 signal: to the command's process group */
    RUNNER_KILL,        /* text job: the whole tree; the job then ends as ENDED_KILLED */
    RUNNER_RESIZE,      /* text job, u32 rows, u32 columns */
    RUNNER_RELEASE,     /* text job: forget it, as soon as it has ended */
    RUNNER_CLOSE_SHELL, /* text thread: end the bash tool's shell and all that it started */
    /*
     * What the runner is to enforce if the host does not, as while no daemon runs. It replaces
     * those with a lower number. u64 number, u64 grace_ms, u32 whether the cgroup is v2, u32
     * millicores, and then with 0 for none: u64 this run's CPU budget in ms, and u64 when, in ms
     * since 1970, its lifetime ends, it is to stop, and it is to pause.
     */
    RUNNER_SET_LIMITS,

    /*
     * Text job, or "" for all with EXEC_LISTED. The answer's bytes hold a field of bytes for each:
     * text job, text label, text user, u32 flags, u32 pid, u64 start and u64 end in ms since 1970,
     * u64 size of stdout, u64 size of stderr, bytes: its last frame, if it has ended, text note.
     */
    RUNNER_LIST = 16,
    /* Text "". Until no command with EXEC_BACKGROUND runs; RUNNER_STARTED first, if one does. */
    RUNNER_AWAIT_BACKGROUND,
    /*
     * Text job, u64 offset. Input follows, and then RUNNER_INPUT_SYNC. The offset counts the bytes
     * of earlier feeds that had one, and what the command already has is skipped.
     */
    RUNNER_FEED,
    /*
     * Text "", strings jobs. For each that does not run, the answer's bytes hold text job and
     * bytes: its last frame, or none if it is unknown. If all run, an empty answer comes when any
     * command with EXEC_LISTED ends.
     */
    RUNNER_AWAIT_ENDINGS,
    /* Text "". The answer's bytes hold a u32: the processes that are the runner's own, idle shells
     * too. */
    RUNNER_COUNT_OWN,
    /*
     * u64 grace_ms, u32 enum runner_ending for the commands that run. Every process gets SIGTERM,
     * and SIGKILL after the grace. Once they have gone, the answer's bytes hold two fields for each
     * command that somebody may still ask about: bytes that RUNNER_LIST would give for it, and
     * bytes that hold the end of its stdout and of its stderr, as bytes too.
     */
    RUNNER_SHUT_DOWN,
    /*
     * u64 number, u32 count, and that many services, which start unless this run has had some. Each
     * is a field of bytes: text job, text label, context, strings argv, u32 enum service_restart,
     * u32 stop signal, u64 ms to become ready in (0: it is once it runs), and its check: strings
     * argv, u64 timeout, u64 interval (0: until it passes), u64 start period, u64 start interval,
     * u32 retries.
     *
     * The answer comes once their states have another number. Its bytes hold that u64, and a field
     * of bytes for each: text job, u32 state, u32 health, u32 wait, u32 restarts, u32 failures,
     * bytes: the last frame of its latest ending, and as bytes the end of its stdout and stderr.
     */
    RUNNER_SERVICES,

    /* Answered with RUNNER_SOCKET, and then RUNNER_DONE. */
    RUNNER_CONNECT = 24, /* u32 IP version (4 or 6), u32 port: on loopback */

    /* Requests that are answered with the job's frames. */
    RUNNER_EXEC = 32, /* text job, context, strings argv, u32 flags, u64 timeout_ms (0: none),
                         u32 rows, u32 columns, bytes: all of its input, unless EXEC_INPUT,
                         text label and text note for listings */
    RUNNER_TOOL,      /* text job, context, text thread, the fields of tool_input_put(),
                         text directory for the thread's first shell, which may be empty, and
                         u32 the sandbox's limit of processes */
    RUNNER_ATTACH,    /* text job, u64 stdout offset, u64 stderr offset, u32 enum runner_interest */

    /* From the host, after RUNNER_EXEC, _ATTACH or _FEED. The runner reads as the command does. */
    RUNNER_INPUT = 64, /* bytes */
    RUNNER_INPUT_END,
    RUNNER_INPUT_SYNC, /* ends a RUNNER_FEED: RUNNER_DONE says that the command has it all */

    /* From the runner. All but the first two are the last frame of their connection. */
    RUNNER_STARTED = 96, /* u32 pid; for commands only */
    RUNNER_OUTPUT,       /* u32 stream (1 or 2), u64 offset, bytes; a jump in offset is a gap */
    RUNNER_ENDED,        /* u32 enum runner_ending, u32 exit status or signal */
    RUNNER_RESULT, /* u32 enum tool_status, u32 enum tool_media, bytes; bash: text directory */
    RUNNER_DONE,   /* bytes, if the request says so */
    RUNNER_FAILED, /* u32 enum runner_failure, text that names the cause and the remedy */

    RUNNER_SOCKET = 120, /* empty; a TCP socket that has begun to connect travels with it */
};

enum service_restart {
    RESTART_NO,
    RESTART_ON_FAILURE,
    RESTART_ALWAYS,
};

enum service_state {
    SERVICE_STARTING,
    SERVICE_RUNNING,
    SERVICE_RESTARTING, /* it has ended, and waits for its next start */
    SERVICE_EXITED,
    SERVICE_FAILED,
    SERVICE_STOPPED, /* by RUNNER_KILL, or with its sandbox */
    SERVICE_UNKNOWN, /* no runner says this */
};

enum service_health {
    HEALTH_NONE,
    HEALTH_STARTING,
    HEALTH_GOOD,
    HEALTH_BAD,
};

/* Of the wait for a service to be ready for the first time in a run. */
enum service_wait {
    WAIT_PENDING,
    WAIT_OVER,
    WAIT_FAILED,
};

enum tool_status {
    TOOL_SUCCEEDED,
    TOOL_FAILED,
    TOOL_TIMED_OUT
};

enum runner_exec_flags {
    EXEC_INPUT = 1,      /* without it, standard input is at end of file */
    EXEC_TERMINAL = 2,   /* a new terminal serves as all three streams; its output is stream 1 */
    EXEC_LAYER_TOOL = 4, /* the program is RUNNER_FD_LAYER_TOOL, whatever argv[0] says */
    /*
     * It is in RUNNER_LIST, and needs no release: the runner keeps the last few that have ended.
     * When it has no reader, it waits about a minute for one rather than lose output.
     */
    EXEC_LISTED = 8,
    EXEC_BACKGROUND = 16, /* with that: it does not wait, and its request is INTEREST_ENDING */
    EXEC_LASTING = 32,    /* with those: it is never forgotten, and never awaited */
    /* It needs no release, and is ended as at a timeout when the host closes the connection. */
    EXEC_TRANSIENT = 64,
    EXEC_FOLLOWED = 128, /* with EXEC_BACKGROUND: its request is INTEREST_OUTPUT all the same */
};

enum runner_interest {
    INTEREST_OUTPUT, /* the command waits for this reader rather than overwrite what it lacks */
    INTEREST_SO_FAR, /* the output up to now; then RUNNER_DONE, if the job had not ended */
    INTEREST_ENDING, /* no output */
};

enum runner_ending {
    ENDED_EXIT,
    ENDED_SIGNAL,
    ENDED_TIMEOUT,
    ENDED_MEMORY, /* SIGKILL, or a shell's status 137, while the group's oom_kill count rose */
    ENDED_KILLED,
    ENDED_STOPPED, /* with its sandbox */
    ENDED_BUDGET,  /* likewise, because a budget was spent */
};

enum runner_failure {
    FAILED_OTHER,
    FAILED_UNKNOWN_JOB,
    FAILED_NOT_FOUND,      /* a shell's 127 */
    FAILED_NOT_EXECUTABLE, /* a shell's 126 */
    FAILED_CONFLICT, /* the request is sound, but the sandbox or the job is in no state for it */
};

enum tool_kind {
    TOOL_BASH,
    TOOL_READ,
    TOOL_WRITE,
    TOOL_EDIT,
    TOOL_GLOB,
    TOOL_GREP,
    TOOL_COUNT,
};

enum tool_media {
    MEDIA_TEXT,
    MEDIA_PNG,
    MEDIA_JPEG,
    MEDIA_GIF,
    MEDIA_WEBP,
    MEDIA_PDF,
    MEDIA_COUNT,
};

/* A call's input, with its types already checked. Spans may hold NULs; an absent one is empty. */
struct tool_input {
    enum tool_kind tool;
    struct span command; /* bash */
    bool restart;        /* bash */
    uint64_t timeout_ms; /* bash; 0 for the default */
    struct span path;    /* `file_path`, or `path` for glob and grep */
    struct span pattern; /* glob, grep; `old_string` for edit */
    struct span content; /* write; `new_string` for edit */
    bool replace_all;    /* edit */
    bool has_range;      /* read */
    int64_t first_line;  /* read */
    int64_t last_line;   /* read */
};

/* The name that the model calls it by. */
const char *tool_kind_name(enum tool_kind kind);
void tool_input_put(struct buf *out, const struct tool_input *input);
/* The spans point into the frame, and a NUL follows each. */
void tool_input_get(struct wire_frame *frame, struct tool_input *input);
