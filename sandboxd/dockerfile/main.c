/* sandboxd-dockerfile: reads a Dockerfile, with no privilege. See protocol/build.h. */
#include <stdio.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "plan.h"
#include "protocol/program_names.h"

static int ask(struct span request, struct buf *storage, struct wire_frame *answer, struct err *e)
{
    if (io_write_all(BUILD_FD_SOCKET, request.data, request.size) < 0 ||
        wire_receive(BUILD_FD_SOCKET, BUILD_MAX_FRAME, storage, answer) < 0)
        return err_sys(e, "ask the builder");
    return 0;
}

int main(void)
{
    auto_buf struct buf storage = {0};
    auto_buf struct buf result = {0};
    struct plan plan = {.ask = ask};
    struct wire_frame order;

    /* The control plane has the same user, and must not read the build's arguments here. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 ||
        wire_receive(BUILD_FD_SOCKET, BUILD_MAX_FRAME, &storage, &order) < 0) {
        fputs(PROGRAM_DOCKERFILE " is started by sandboxd, not by hand\n", stderr);
        return 2;
    }
    plan_run(&plan, &order, &result);
    plan_free(&plan);
    return io_write_all(BUILD_FD_SOCKET, result.data, result.size) < 0;
}
