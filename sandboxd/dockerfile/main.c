/* sandboxd-dockerfile: reads a Dockerfile, with no privilege. See protocol/build.h. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/io.h"
#include "plan.h"
#include "protocol/program_names.h"

#define MAX_MEMORY (512 * MiB)

static int ask(struct span request, struct buf *storage, struct wire_frame *answer, struct err *e)
{
    if (io_write_all(BUILD_FD_SOCKET, request.data, request.size) < 0 ||
        wire_receive(BUILD_FD_SOCKET, BUILD_MAX_FRAME, storage, answer) < 0)
        return err_sys(e, "ask the builder");
    return 0;
}

/* It lies in no sandbox's cgroup. */
static int confine_self(void)
{
    const struct rlimit time = {BUILD_MAX_CPU_SECONDS, BUILD_MAX_CPU_SECONDS};

#ifndef __SANITIZE_ADDRESS__
    if (setrlimit(RLIMIT_DATA, &(struct rlimit){MAX_MEMORY, MAX_MEMORY}) < 0)
        return -1;
#endif
    /* The control plane has the same user, and must not read the build's arguments here. */
    return prctl(PR_SET_DUMPABLE, 0) ?: prctl(PR_SET_PDEATHSIG, SIGKILL) ?: setrlimit(RLIMIT_CPU, &time);
}

int main(void)
{
    auto_buf struct buf storage = {0};
    auto_buf struct buf result = {0};
    struct plan plan = {.ask = ask};
    struct wire_frame order;

    if (confine_self() < 0 ||
        wire_receive(BUILD_FD_SOCKET, BUILD_MAX_FRAME, &storage, &order) < 0) {
        fputs(PROGRAM_DOCKERFILE " is started by sandboxd, not by hand\n", stderr);
        return 2;
    }
    plan_run(&plan, &order, &result);
    plan_free(&plan);
    return io_write_all(BUILD_FD_SOCKET, result.data, result.size) < 0;
}
