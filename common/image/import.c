/* Making an image from a tar stream, which only the layer tool reads, inside a scratch sandbox. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "draft.h"
#include "intake.h"
#include "protocol/layer_tool.h"

static int take_from_bundle(struct draft *draft, const char *tag, int files, struct err *e)
{
    struct fetcher fetcher = {.files = files};

    wire_begin(&fetcher.request, FETCH_FROM_BUNDLE);
    wire_put_text(&fetcher.request, tag ? tag : "");
    return intake_run(draft, &fetcher, e);
}

static int unpack(struct draft *draft, const char *tag, int archive, struct err *e)
{
    struct tool_run run;

    if (draft_start_tool(draft, &(struct tool_order){"unpack", .input = archive}, &run, e) < 0)
        return -1;

    int heard = draft_hear_tool(draft, &run, e);
    if (heard < 0 || strcmp(run.answer, LAYER_IS_BUNDLE) == 0) {
        int result = heard < 0 ? -1 : take_from_bundle(draft, tag, run.output, e);

        draft_abandon_tool(&run);
        return result;
    }
    if (draft_finish_tool(draft, &run, e) < 0)
        return -1;
    if (tag)
        return err_set(e, EINVAL, "it holds a root filesystem, which has no tags; leave out --tag");
    draft->image.digest = mem_strdup(run.answer);
    return draft_publish(draft, e);
}

/* A packer that fails leaves out the end marker, so that the unpacking fails with it. */
static int unpack_directory(struct draft *draft, const char *tag, const char *directory,
                            struct err *e)
{
    auto_fd report = memfd_create("report", MFD_CLOEXEC);
    int ends[2];

    if (report < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "make a pipe");

    pid_t packer = layer_tool_start((char *[]){PROGRAM_LAYER, "pack", (char *)directory, NULL}, -1,
                                    ends[1], report, e);
    close(ends[1]);
    int result = packer < 0 ? -1 : unpack(draft, tag, ends[0], e);
    if (packer > 0) {
        /* Otherwise one that still writes would wait for every copy of the pipe to close. */
        kill(packer, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(packer, NULL, 0));
    }
    close(ends[0]);
    return result < 0 ? draft_adopt_reason(report, e) : 0;
}

static int unpack_file(struct draft *draft, const char *tag, const char *path, struct err *e)
{
    auto_fd archive = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);

    return archive < 0 ? err_sys(e, "open it") : unpack(draft, tag, archive, e);
}

int image_import(const struct image_order *order, const char *source, const char *tag,
                 struct err *e)
{
    bool is_piped = strcmp(source, "-") == 0;
    struct stat status = {0};
    struct draft draft;

    if (draft_open(&draft, order, e) < 0)
        return -1;

    int result = is_piped ? unpack(&draft, tag, STDIN_FILENO, e)
                 : stat(source, &status) == 0 && S_ISDIR(status.st_mode)
                     ? unpack_directory(&draft, tag, source, e)
                     : unpack_file(&draft, tag, source, e);
    draft_close(&draft);
    return result < 0 ? err_wrap(e, "cannot import %s", is_piped ? "the archive" : source) : 0;
}
