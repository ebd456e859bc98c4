/*
 * Requests to the launcher. Each is one SOCK_SEQPACKET message of exactly this size, and brings a
 * socket for its one reply as its first descriptor. A reply socket that closes in silence means
 * that the launcher died on the way; every request is safe to repeat.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"
#include "base/io.h"
#include "base/text.h"

#define LAUNCHER_VERSION 3

#define LAUNCHER_MAX_LAYERS 128
#define LAUNCHER_MAX_MOUNTS 16
#define LAUNCHER_MAX_SHARES 8 /* further mounts, from the control plane's directory */
#define LAUNCHER_MAX_VOLUMES 8
#define LAUNCHER_MAX_PATH 512 /* with the NUL */
#define LAUNCHER_MAX_SYSCALLS 64
#define LAUNCHER_MAX_SYSCALL_NAME 32 /* with the NUL */

#define LIMIT_MIN_MILLICORES 10
#define LIMIT_MAX_MILLICORES (1024 * 1000)
#define LIMIT_MIN_MEMORY (16ULL << 20)
#define LIMIT_MAX_MEMORY (16ULL << 40)
#define LIMIT_MIN_PIDS 8
#define LIMIT_MAX_PIDS (4 << 20)
#define LIMIT_MIN_DISK (16ULL << 20)
#define LIMIT_MAX_DISK (8ULL << 40)

/*
 * Host ids, from a stretch that useradd and systemd's dynamic users leave alone. A sandbox's range
 * goes by the number of its loop device, which nothing else on the host has while it lives.
 */
#define IDS_PER_SANDBOX 65536U
#define IDS_OF_SERVICES 0x4ffe0000U
#define ID_OF_DISK_TOOLS (IDS_OF_SHARED_FILES - 1)
#define IDS_OF_SHARED_FILES 0x4fff0000U /* what sandboxes write to host mounts */
#define IDS_OF_SANDBOXES 0x50000000U
#define IDS_MAX_RANGES 12000U /* so that every id stays below 2^31 */

/* A new runner finds the file that shows as /proc/meminfo under this name too, and removes that. */
#define MEMINFO_SOURCE "/dev/meminfo"
/* For bash to read after a login's profile, which resets PATH. It brings back LOGIN_PATH's value.
 */
#define LOGIN_SCRIPT "/dev/.login"
#define LOGIN_PATH "SANDBOX_PATH"

#define ID_OF_USER 1000U /* inside a sandbox */

/* With this argument, the launcher's sandboxes are throwaway ones, which end when it does. */
#define LAUNCHER_PRIVATE "--private"

/* What the launcher is given when it starts. */
enum {
    LAUNCHER_FD_REQUESTS = 3,
    LAUNCHER_FD_STATE,
    LAUNCHER_FD_PROGRAMS,
};

enum launcher_verb {
    /* Makes the disk and starts the runner. The reply brings the handles. */
    LAUNCHER_CREATE = 1,
    /* Starts the runner on the disk that exists, unless it runs. The reply brings the handles. */
    LAUNCHER_WAKE,
    /* Brings the handles of a running sandbox, or fails with SANDBOX_NOT_RUNNING. */
    LAUNCHER_ATTACH,
    /* Ends every process. By the reply, the files are safely on disk. */
    LAUNCHER_STOP,
    LAUNCHER_DELETE,
    /*
     * Redirects a running sandbox's traffic to two new listeners, TCP and DNS, which the reply
     * brings. It fails with EADDRINUSE while an earlier pair is open.
     */
    LAUNCHER_NETWORK,
    /* Notes the permits for its next start, and changes a run's CPU, memory and pids limits. */
    LAUNCHER_LIMIT,
    /*
     * Makes the disk and runs the layer tool on it. The request also brings the tool's three
     * standard streams. The reply comes once the tool has ended: if it succeeded, the disk is now
     * the layer with the same id. Its layer pin has that id too: a sandbox with no disk, which
     * keeps the new layer and all beneath it until LAUNCHER_DELETE. Neither this verb nor the next
     * can be repeated with one id.
     */
    LAUNCHER_MAKE_LAYER,
    /*
     * Makes a layer pin whose new layer is a copy of the disk of `source`, running or not. If the
     * launcher dies on the way, that disk stays frozen until the next request about its sandbox.
     * If the disk is still the same as the layer `base`, nothing is made.
     */
    LAUNCHER_SNAPSHOT,
    /* Makes a stopped sandbox, with the permits of any `source`. With no layers, that is a volume.
     */
    LAUNCHER_MAKE_DISK,
    /*
     * Builds a sandbox ahead of need. The reply brings one descriptor: a launcher for this sandbox
     * alone, which deletes it when that socket is closed. There, LAUNCHER_CREATE sets the limits
     * and brings the handles. Any request about it to the main launcher waits for that one to end.
     */
    LAUNCHER_WARM,
    /* As LAUNCHER_CREATE, and a warm sandbox becomes the main launcher's, like any other. */
    LAUNCHER_KEEP,
    /* Makes holes of a disk's free blocks. A stop leaves the last deleted files' data in them. */
    LAUNCHER_TRIM,
};

enum launcher_handle {
    HANDLE_PROCESS, /* pidfd of the runner */
    HANDLE_SOCKET,  /* O_PATH of the socket that it listens on */
    HANDLE_CPU,     /* the cgroup file that counts CPU time */
    HANDLE_MEMORY,  /* the cgroup file that gives the bytes in use */
    HANDLE_CACHE,   /* the cgroup file that gives the bytes yet to be written out */
    HANDLE_PIDS,    /* the cgroup file that gives the number of threads */
    HANDLE_FREEZER, /* the cgroup file that pauses it, open for writing */
    HANDLE_DISK,    /* O_PATH of the disk file, for its size */
    HANDLE_KILLS,   /* the cgroup file with a line "oom_kill N"; on v2, POLLPRI tells of a change */
    HANDLE_ALARM,   /* an eventfd, which on v1 tells that memory has run out */
    HANDLE_COUNT,
};

struct launcher_syscalls {
    uint32_t allow_count;
    uint32_t deny_count;
    char allow[LAUNCHER_MAX_SYSCALLS][LAUNCHER_MAX_SYSCALL_NAME];
    char deny[LAUNCHER_MAX_SYSCALLS][LAUNCHER_MAX_SYSCALL_NAME];
};

#define VOLUME_PART "part"

struct launcher_mount {
    char source[LAUNCHER_MAX_PATH]; /* if relative, a share: read-only, and under STATE_CONTROL */
    char target[LAUNCHER_MAX_PATH];
    uint32_t writable;
    uint32_t is_volume; /* and `source` is its id */
    uint32_t is_part;   /* of a volume, only its file or directory VOLUME_PART */
};

struct launcher_request {
    uint32_t version;
    uint32_t verb;
    char id[ID_LENGTH + 1];

    /* For the verbs that start something; the first three, for LAUNCHER_LIMIT too. */
    uint32_t millicores;
    uint32_t pids;
    uint64_t memory;
    uint64_t shm; /* the size of /dev/shm; 0 for half of the memory */
    uint32_t sudo;
    uint32_t mount_owner;      /* the id inside that a writable host mount's owner gets */
    uint32_t no_atime;         /* so that reading a file changes nothing */
    uint32_t needs_layer_tool; /* a private launcher's sandboxes get it only on request */
    uint32_t mount_count;
    struct launcher_mount mounts[LAUNCHER_MAX_MOUNTS + LAUNCHER_MAX_VOLUMES + LAUNCHER_MAX_SHARES];
    struct launcher_syscalls syscalls;

    /* For the verbs that make a disk, which keeps these for life. The lowest layer comes first. */
    uint64_t disk;
    uint32_t layer_count;
    char layers[LAUNCHER_MAX_LAYERS][ID_LENGTH + 1];
    char seed[ID_LENGTH + 1]; /* if any, a layer of at most that size: the disk is a clone of it */

    /* For LAUNCHER_MAKE_LAYER. */
    char tool[16]; /* the layer tool's one argument */
    /* For LAUNCHER_SNAPSHOT, the sandbox. For a layer, a layer pin to show at LAYER_SOURCE, if any.
     */
    char source[ID_LENGTH + 1];
    char base[ID_LENGTH + 1]; /* for a layer, a layer pin to show at LAYER_BASE, if any */
    uint32_t base_layers;     /* how many of its lowest layers */
    uint32_t stays_disk;      /* the result is no layer, but a stopped sandbox with that disk */
    /* Root's only: it gets the very disk of a stopped `source`, or of a `seed`. */
    uint32_t takes_disk;
};

struct launcher_reply {
    struct err error;      /* code 0 on success */
    uint32_t copies_disks; /* this host cannot clone them */
    uint32_t unified;      /* whether the handles are of cgroup v2 */
    /* After LAUNCHER_STOP, LAUNCHER_DELETE and the layer tool: what the run that just ended used.
     */
    uint64_t cpu_ms;
    uint64_t disk_bytes; /* with the handles, after LAUNCHER_STOP, and of a new layer or disk */
    /* After LAUNCHER_SNAPSHOT: the part of that which `base` lacks, or that nothing was made. */
    uint64_t added_bytes;
    uint32_t is_unchanged;
    /* With the handles: the loop devices that it writes to, its own first. */
    uint32_t device_count;
    uint32_t devices[1 + LAUNCHER_MAX_VOLUMES];
};

/* An allocated request, for the caller to fill in further. */
struct launcher_request *launch_request(enum launcher_verb verb, const char *id);
void launch_set_layers(struct launcher_request *request, char *const *layers, size_t count);

/* Whether a warm sandbox built for one request can serve the other. Its limits can still change. */
static inline bool launcher_builds_alike(const struct launcher_request *a,
                                         const struct launcher_request *b)
{
    return a->disk == b->disk && a->sudo == b->sudo && a->no_atime == b->no_atime &&
           !a->mount_count && !b->mount_count && a->layer_count == b->layer_count &&
           memcmp(a->seed, b->seed, sizeof a->seed) == 0 &&
           memcmp(a->layers, b->layers, sizeof a->layers) == 0 &&
           memcmp(&a->syscalls, &b->syscalls, sizeof a->syscalls) == 0;
}

/* Reads HANDLE_CPU; 0 once the group is gone. */
static inline uint64_t cpu_counter_ms(int counter, bool unified)
{
    uint64_t value = 0;

    io_read_counter(counter, unified ? "usage_usec" : "", &value);
    return value / (unified ? 1000 : 1000000);
}

/* Writes HANDLE_FREEZER. */
static inline int freezer_set(int freezer, bool unified, bool frozen)
{
    const char *word = unified ? (frozen ? "1" : "0") : (frozen ? "FROZEN" : "THAWED");

    return pwrite(freezer, word, strlen(word), 0) < 0 ? -1 : 0;
}
