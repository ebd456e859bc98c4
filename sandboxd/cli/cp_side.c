#include "cp_side.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "state/programs.h"

static int look_on_host(const char *path, bool follow, struct err *e)
{
    struct stat status;

    if (fstatat(AT_FDCWD, path, &status, follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? PATH_MISSING : err_sys(e, "\"%s\"", path);
    return S_ISDIR(status.st_mode)   ? PATH_DIRECTORY
           : S_ISLNK(status.st_mode) ? PATH_LINK
                                     : PATH_OTHER;
}

static void add_flag(struct buf *query, const char *name, bool is_set)
{
    client_add_query(query, name, is_set ? "true" : NULL);
}

int side_look(const struct side *side, bool follow, struct err *e)
{
    auto_buf struct buf query = {0};

    if (side->kind == SIDE_HOST)
        return look_on_host(side->path, follow, e);
    client_add_query(&query, "path", side->path);
    client_add_query(&query, "user", side->user);
    add_flag(&query, "follow", follow);

    auto_json cJSON *entry =
        client_ask(&(struct client_request){"GET", "/v1/sandboxes/*/files/stat", side->sandbox,
                                            .query = &query},
                   e);
    if (entry)
        return json_text_is(entry, "type", "directory") ? PATH_DIRECTORY : PATH_OTHER;
    if (e->code != CLIENT_NOT_FOUND)
        return -1;

    /* It may be the sandbox that is missing. */
    auto_json cJSON *sandbox = client_call("GET", "/v1/sandboxes/*", side->sandbox, e);
    return sandbox ? PATH_MISSING : -1;
}

static int open_in_sandbox(struct side *side, const struct files_request *request, struct err *e)
{
    bool writes = request->verb == FILES_EXTRACT;
    auto_buf struct buf query = {0};

    client_add_query(&query, "path", request->path);
    client_add_query(&query, "name", request->other);
    client_add_query(&query, "user", side->user);
    add_flag(&query, "follow", request->flags & FILES_FOLLOW);
    add_flag(&query, "keep_owners", request->flags & FILES_OWNERS);
    add_flag(&query, "untrusted", request->flags & FILES_DISTRUST);
    add_flag(&query, "exact", request->flags & FILES_EXACT);
    if (client_open(&side->client,
                    &(struct client_request){writes ? "PUT" : "GET",
                                             "/v1/sandboxes/*/files/archive", side->sandbox,
                                             .query = &query, .streams_body = writes},
                    e) < 0)
        return -1;
    return writes ? 0 : client_await(&side->client, e);
}

static int start_tool(struct side *side, const struct files_request *request, struct err *e)
{
    auto_strings struct strings argv = {0};
    bool writes = request->verb == FILES_EXTRACT;
    int ends[2];

    side->complaint = memfd_create("complaint", MFD_CLOEXEC);
    if (side->complaint < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "make a pipe");

    auto_fd far_end = ends[!writes];
    side->stream = ends[writes];
    files_request_put(&argv, request);
    side->tool = layer_tool_start(argv.items, writes ? far_end : -1, writes ? -1 : far_end,
                                  side->complaint, e);
    return side->tool < 0 ? -1 : 0;
}

static int await_tool(struct side *side, struct err *e)
{
    char text[sizeof e->text] = "";
    int status = 0;

    fd_drop(&side->stream);
    if (side->tool <= 0)
        return 0;
    if (TEMP_FAILURE_RETRY(waitpid(side->tool, &status, 0)) < 0)
        return err_sys(e, "wait for " PROGRAM_LAYER);
    side->tool = 0;
    if (status == 0)
        return 0;
    if (pread(side->complaint, text, sizeof text - 1, 0) <= 0)
        return err_set(e, EIO, PROGRAM_LAYER " was ended by signal %d", WTERMSIG(status));
    return err_set(e, EIO, "%s", text);
}

int side_open(struct side *side, const struct files_request *request, struct err *e)
{
    if (side->kind == SIDE_STREAM)
        return 0;
    return side->kind == SIDE_HOST ? start_tool(side, request, e)
                                   : open_in_sandbox(side, request, e);
}

ssize_t side_read(struct side *side, char *out, size_t size, struct err *e)
{
    if (side->kind == SIDE_SANDBOX) {
        ssize_t got = client_read(&side->client, out, size, e);

        return got >= 0 ? got
                        : err_set(e, EIO,
                                  "the copy was cut short: a file shrank, or the sandbox or the "
                                  "connection ended; try again");
    }

    ssize_t got =
        TEMP_FAILURE_RETRY(read(side->kind == SIDE_HOST ? side->stream : STDIN_FILENO, out, size));
    if (got < 0)
        return err_sys(e, "read the archive");
    return got ? got : await_tool(side, e);
}

int side_write(struct side *side, struct span bytes, struct err *e)
{
    if (side->kind == SIDE_SANDBOX) {
        struct err refusal = {0};

        if (client_write(&side->client, bytes, e) == 0)
            return 0;
        /* A daemon that refuses the head hangs up, and its reply says why. */
        if (client_await(&side->client, &refusal) < 0 && client_was_refused(&refusal))
            *e = refusal;
        return -1;
    }
    if (io_write_all(side->kind == SIDE_HOST ? side->stream : STDOUT_FILENO, bytes.data,
                     bytes.size) == 0)
        return 0;
    (void)err_sys(e, "write the archive");
    await_tool(side, e);
    return -1;
}

int side_finish(struct side *side, struct err *e)
{
    if (side->kind != SIDE_SANDBOX)
        return await_tool(side, e);
    /* If this fails, the reply says why. */
    client_end_body(&side->client, e);
    return client_await(&side->client, e);
}

/* With its pipe closed, the tool gives up and removes the file that it was writing. */
void side_close(struct side *side)
{
    client_close(&side->client);
    await_tool(side, &(struct err){0});
    fd_drop(&side->complaint);
}
