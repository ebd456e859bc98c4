/*
 * Starting a sandbox takes two processes that work side by side. The worker, which is root on the
 * host, makes the mounts that take privilege and hands them over. Its child, which has privilege
 * only in its own user namespace, puts them together, locks itself in and becomes pid 1.
 */
#pragma once

#include "disk.h"
#include "policy/filter.h"
#include "sandbox_dir.h"

/* The mounts that the worker hands over after /dev. The policy's come last. */
enum {
    MOUNT_ROOT,
    MOUNT_RUN,                /* unless the sandbox is a throwaway one, or its /run is a link */
    MOUNT_SOURCE = MOUNT_RUN, /* for the layer tool, which has no policy */
    MOUNT_BASE,
};

/* The mounts that are sized by a sandbox's memory limit. */
struct memory_views {
    int dev;  /* the mount, of which /dev/shm is a directory */
    int run;  /* the mount that holds what is written to /run */
    int proc; /* for the sysctls */
};

/*
 * spawn.c. Returns once the program runs. `process` gets its pidfd, and `views` what it says; both
 * may be NULL. The layer tool stays the caller's child, and a runner becomes the launcher's.
 */
int spawn_sandbox(const struct task *task, const struct sandbox_dir *sandbox, bool new_disk,
                  int *process, struct memory_views *views, struct err *e);
/* Changes the cgroup's limits and the runner's cores. */
int spawn_limit(const struct task *task, const struct run_note *note, struct err *e);

/* cores.c. Sets a runner's affinity. One that is not new keeps its cores if their number is right.
 */
int cores_assign(const struct task *task, pid_t pid, bool is_new, struct err *e);

/* filters.c. As filter_compile(), unless it has been compiled before. */
int filter_get(int templates, const struct launcher_syscalls *changes, struct filter *filter,
               struct err *e);
/* Needs CAP_SYS_ADMIN or no_new_privs. `calls` comes last, as it may refuse seccomp() itself. */
int filter_load(const struct bpf *program, struct err *e);

/* What the worker knows of its child. */
struct identity {
    uid_t root; /* the first of its ids, as the host sees it */
    int user_namespace;
};

/* idmap.c. Changes the effective ids, and keeps the capabilities and the death signal. */
int act_as(uid_t id);
/* Gives a process its maps, and opens its user namespace. */
int idmap_apply(pid_t pid, const char *users, const char *groups, struct err *e);
/* A user namespace for mapping a writable host directory so that its owner is `inside`. */
int idmap_for_host_files(const struct identity *identity, uid_t owner, gid_t group, unsigned inside,
                         struct err *e);

/*
 * rootfs.c. The working directory must be one that the worker's own mounts may cover. `run` is the
 * mount of memory_views, or -1 to leave /run on the disk.
 */
int rootfs_make(const struct task *task, const struct sandbox_dir *sandbox, const struct loop *disk,
                bool is_empty, const struct identity *identity, int run, struct io_fds *mounts,
                struct err *e);

/* Unmounts what the worker has staged over its working directory, or ends the worker. */
void stage_detach(const struct task *task);

/* volume.c. The first needs a working directory as rootfs_make() does. */
int volume_mount_make(const struct task *task, const struct launcher_mount *wanted,
                      const struct identity *identity, struct err *e);
/* For a new, empty one. */
int volume_furnish(const struct sandbox_dir *volume, struct err *e);
/* Thaws the request's volumes, and may write them out. Adds their devices to any `reply`. */
int volumes_visit(const struct task *task, bool flushes, struct launcher_reply *reply,
                  struct err *e);

/* host_mounts.c */
int host_dev_make(const struct identity *identity, struct err *e);
int host_mount_make(const struct launcher_mount *mount, int shares, unsigned owner,
                    const struct identity *identity, struct err *e);

/* memory.c */
int memory_views_make(const struct identity *identity, bool with_run, struct memory_views *views,
                      struct err *e);
/* The caller must be in the sandbox's IPC namespace, and nothing may have run there yet. */
int memory_fit(const struct memory_views *views, const struct launcher_request *limits,
               struct err *e);

/* The sandbox's own groups on cgroup v1. */
struct cgroup_view {
    struct cgroup_mount {
        const char *name;
        dev_t hierarchy;
        int mount;           /* -1 if it shares a hierarchy */
        const char *same_as; /* with this earlier one */
    } groups[4];
    int cpuset; /* -1 if the host has no such hierarchy */
};

/* The filesystems that belong to the child's own namespaces. */
struct kernel_mounts {
    int proc;
    int sys;
    int cgroup; /* -1 on v1 */
    int pts;
    struct cgroup_view v1;
};

/* The child. */
struct jail {
    const struct task *task;
    int channel; /* to the worker */
    const struct cgroup *cgroup;
    struct io_fds cgroup_entries;
    int program;
    struct io_fds program_fds;
    unsigned messages; /* from the worker so far; what each brings is attached before the next */
    struct io_fds dev, mounts; /* the layer tool gets no /dev */
    struct kernel_mounts kernel;
    struct filter filter;
};

/* jail.c. Returns only if a step failed. */
int jail_enter(struct jail *jail, struct err *e);

/* jail_cgroup.c. The first needs the host's mounts in view, and the second /dev without /dev/pts.
 */
int cgroup_view_open(const struct cgroup *cgroup, struct cgroup_view *view, struct err *e);
int cgroup_view_attach(const struct cgroup_view *view, struct err *e);

/* jail_files.c. Writes MEMINFO_SOURCE, BOOT_ID_SOURCE and LOGIN_SCRIPT. */
#define BOOT_ID_SOURCE "/dev/boot_id"
#define JAIL_FILES 3
int jail_write_files(struct err *e);

/* jail_mounts.c */
/* Shows `source` at `path`, read-only, if `path` exists. Both must lie on our own mounts. */
int jail_cover(const char *source, const char *path, uint64_t attributes, struct err *e);
int jail_make_kernel_mounts(struct jail *jail, struct err *e);
int jail_enter_empty_root(struct jail *jail, struct err *e);
int jail_furnish(struct jail *jail, struct err *e);
int jail_enter_root(struct jail *jail, struct err *e);

static inline bool makes_layer(const struct task *task)
{
    return task->request->verb == LAUNCHER_MAKE_LAYER;
}
