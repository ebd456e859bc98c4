/*
 * A sandbox's directory: its disk, the list of its layers and, while it runs, its runner's socket
 * and a note of its process and cgroup. Each thing is noted before it is made, so whatever a crash
 * leaves can be found and removed.
 */
#pragma once

#include "cgroup.h"
#include "disk.h"
#include "launcher.h"
#include "state/sandbox_dir.h"

/* The file "run". A later release must still be able to read it. */
struct run_note {
    uint32_t version;
    int32_t pid;     /* 0 until the runner exists */
    uint32_t loop;   /* the number of its disk's device */
    uint32_t frozen; /* a snapshot may have left the disk frozen */
    struct cgroup cgroup;
};

/* Removes the directory and lets go of the layers. The sandbox must not be running. */
int sandbox_dir_delete(const struct sandbox_dir *sandbox, int layers, struct err *e);
/* Ends and deletes the sandbox, if `access` finds it. */
int sandbox_dir_clear(int home, const char *id, enum sandbox_dir_access access, int layers,
                      struct err *e);

/* Binds the sandbox to those layers. */
int sandbox_dir_set_layers(const struct sandbox_dir *sandbox, int layers, const struct strings *ids,
                           struct err *e);
/* Makes the directory a layer pin: its disk becomes the top one of its layers. */
int sandbox_dir_publish(const struct sandbox_dir *sandbox, int layers, struct err *e);

int sandbox_dir_note_run(const struct sandbox_dir *sandbox, struct run_note *note, struct err *e);
/* 1 if there is a note, 0 if there is none. One that a power cut tore counts as none. */
int sandbox_dir_read_note(const struct sandbox_dir *sandbox, struct run_note *note, struct err *e);
/* Makes the socket that the runner will listen on. */
int sandbox_dir_listen(const struct sandbox_dir *sandbox, struct err *e);
/* A pidfd and its note, or the handles of protocol/launcher.h. With no run, both are
 * SANDBOX_NOT_RUNNING. */
int sandbox_dir_open_runner(const struct sandbox_dir *sandbox, struct run_note *note,
                            struct err *e);
int sandbox_dir_attach(const struct sandbox_dir *sandbox, struct launcher_reply *reply,
                       struct io_fds *handles, struct err *e);
/* The loop device holds the disk's lock until the filesystem is unmounted and written out. */
int sandbox_dir_await_disk(const struct sandbox_dir *sandbox, struct err *e);
/* Ends any processes, and removes all that a run leaves. Sets `cpu_ms`, if given, after a run. */
int sandbox_dir_end_run(const struct sandbox_dir *sandbox, uint64_t *cpu_ms, struct err *e);

/* verbs.c. The first carries a request out, and replies. */
void task_answer(const struct task *task, const struct sandbox_dir *sandbox);
bool task_copies_disks(const struct task *task);
int task_make_disk(const struct task *task, const struct sandbox_dir *sandbox, struct err *e);

/* snapshot.c. Gives the directory a copy of the source's disk, and the same layers. */
int sandbox_dir_copy(const struct task *task, const struct sandbox_dir *sandbox,
                     struct launcher_reply *reply, struct err *e);
/* Opens the device of a disk that is in use, and reads its note. */
bool sandbox_dir_find_device(const struct sandbox_dir *sandbox, struct run_note *note,
                             struct loop *loop);
/* As sandbox_dir_sync(), for a disk that may be in use. */
int sandbox_dir_flush(const struct sandbox_dir *sandbox, struct err *e);
int sandbox_dir_trim(const struct sandbox_dir *sandbox, struct err *e);
/* Thaws a disk that a killed worker left frozen, whose processes could otherwise not be killed. */
int sandbox_dir_thaw(const struct sandbox_dir *sandbox, struct err *e);
