#include "oom.h"

#include <fcntl.h>
#include <signal.h>

#include "base/io.h"
#include "base/units.h"
#include "meminfo.h"
#include "protocol/exit_status.h"
#include "protocol/runner.h"

uint64_t oom_kill_count(void)
{
    uint64_t count;

    return io_read_counter(RUNNER_FD_OOM, "oom_kill", &count) < 0 ? 0 : count;
}

bool oom_explains(int status, uint64_t count_before)
{
    bool killed = EXIT_OF_WAIT(status) == EXIT_AFTER_SIGNAL(SIGKILL);

    return killed && oom_kill_count() > count_before;
}

uint64_t oom_memory_limit(void)
{
    meminfo_release();

    auto_fd meminfo = open("/proc/meminfo", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    uint64_t total;

    return meminfo < 0 || io_read_counter(meminfo, "MemTotal:", &total) < 0 ? 0 : total * KiB;
}

void oom_add_notice(struct buf *text)
{
    uint64_t limit = oom_memory_limit();

    buf_printf(text, "[killed: the sandbox ran out of memory (limit %s)]",
               limit ? size_format(limit).text : "unknown");
}
