#include "log_writer.h"

#include <uv.h>

#include "io.h"
#include "log.h"

#define MAX_PENDING (4 * MiB)
#define FLUSH_TIMEOUT_NS 1000000000

static struct {
    uv_mutex_t mutex;
    uv_cond_t changed;
    struct buf pending, writing;
    size_t dropped;
} writer;

static void write_lines(void *unused)
{
    uv_mutex_lock(&writer.mutex);
    for (;;) {
        while (writer.pending.size == 0)
            uv_cond_wait(&writer.changed, &writer.mutex);
        writer.writing = buf_take(&writer.pending);
        uv_mutex_unlock(&writer.mutex);
        io_write_all(STDERR_FILENO, writer.writing.data, writer.writing.size);
        uv_mutex_lock(&writer.mutex);
        buf_free(&writer.writing);
        uv_cond_broadcast(&writer.changed);
    }
}

static void take_line(struct span line)
{
    size_t dropped = 0;

    uv_mutex_lock(&writer.mutex);
    if (writer.pending.size > MAX_PENDING) {
        writer.dropped++;
    } else {
        buf_add(&writer.pending, line.data, line.size);
        dropped = writer.dropped;
        writer.dropped = 0;
    }
    uv_cond_broadcast(&writer.changed);
    uv_mutex_unlock(&writer.mutex);
    if (dropped) {
        auto_free char *reason = mem_printf("%zu lines were not read in time", dropped);

        log_warning(NULL, "the log has a gap", .reason = reason);
    }
}

static void flush(void)
{
    uv_mutex_lock(&writer.mutex);
    while ((writer.pending.size || writer.writing.size) &&
           uv_cond_timedwait(&writer.changed, &writer.mutex, FLUSH_TIMEOUT_NS) == 0)
        continue;
    uv_mutex_unlock(&writer.mutex);
}

void log_writer_start(void)
{
    uv_thread_t thread;

    if (uv_mutex_init(&writer.mutex) || uv_cond_init(&writer.changed) ||
        uv_thread_create(&thread, write_lines, NULL) || atexit(flush))
        abort();
    log_divert(take_line);
}
