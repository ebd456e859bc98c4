/* The tasks that the host can ask for. */
#include "jobs/task.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "tools/file_tools.h"

#define FILE_TOOL_SECONDS 325
#define PREPARE_SECONDS 30

struct file_call {
    const struct tool_input *input;
    const char *workdir;
};

/* In three writes, as a copy of the body could be what exhausts the memory. */
static int write_result(int fd, const struct tool_result *result)
{
    auto_buf struct buf head = {0};
    size_t size = result->body.size;

    wire_put_u32(&head, (uint32_t)(3 * sizeof(uint32_t) + size + 1));
    wire_put_u32(&head, RUNNER_RESULT);
    wire_put_u32(&head, result->is_error ? TOOL_FAILED : TOOL_SUCCEEDED);
    wire_put_u32(&head, result->media);
    wire_put_u32(&head, (uint32_t)size);
    if (io_write_all(fd, head.data, head.size) < 0 || io_write_all(fd, result->body.data, size) < 0)
        return -1;
    return io_write_all(fd, "", 1);
}

static int run_file_tool(const void *argument, const struct user *user, struct failure *failure)
{
    const struct file_call *call = argument;
    struct tool_result result = {0};

    /* Out of the way of a search program, and of a call that names /dev/stdout. */
    auto_fd reply = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (reply < 0 || dup2(STDIN_FILENO, STDOUT_FILENO) < 0)
        return err_sys(&failure->err, "move the reply pipe");
    file_tool_run(call->input, call->workdir, &result);
    return write_result(reply, &result) < 0 ? err_sys(&failure->err, "send the result") : 0;
}

void task_start_file_tool(struct job *job, struct context *context, const struct tool_input *input)
{
    struct file_call call = {input, context->directory};

    task_start(job, (struct spawn){.context = context, .body = run_file_tool, .argument = &call},
               FILE_TOOL_SECONDS);
}

static int make_directories(const char *directory)
{
    auto_free char *path = mem_printf("%s/", directory);

    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0755) < 0 && errno != EEXIST)
            return -1;
        *slash = '/';
    }
    return 0;
}

static int inspect(const char *path, struct statx *status)
{
    return statx(AT_FDCWD, path, 0, STATX_TYPE | STATX_UID | STATX_MNT_ID, status);
}

static int prepare(const void *argument, const struct user *user, struct failure *failure)
{
    const char *directory = argument;
    struct err *e = &failure->err;
    struct statx status, root;

    if (inspect(directory, &status) < 0 &&
        (make_directories(directory) < 0 || inspect(directory, &status) < 0))
        return err_sys(e, "make %.256s", directory);
    if (!S_ISDIR(status.stx_mode))
        return err_set(e, ENOTDIR, "%.256s is not a directory; remove it from the image",
                       directory);
    if (status.stx_uid == user->uid)
        return 0;
    if (inspect("/", &root) < 0)
        return err_sys(e, "inspect /");
    /* Another mount is a directory of the host's, whose owner is not ours to change. */
    if (status.stx_mnt_id == root.stx_mnt_id && chown(directory, user->uid, user->gid) < 0)
        return err_sys(e, "give %.256s to user '%.100s'", directory, user->name);
    return 0;
}

static int prepare_unless_root(const void *argument, const struct user *user,
                               struct failure *failure)
{
    if (user->uid == 0)
        return err_set(&failure->err, EPERM,
                       "the image's user '%.100s' is root by another name, and the policy has no "
                       "sudo; name a user in the policy or the request",
                       user->name);
    return prepare(argument, user, failure);
}

void task_start_prepare(struct job *job, struct context *context, bool refuses_root)
{
    struct spawn spawn = {.context = context,
                          .stay_root = true,
                          .body = refuses_root ? prepare_unless_root : prepare,
                          .argument = context->directory};

    task_start(job, spawn, PREPARE_SECONDS);
}
