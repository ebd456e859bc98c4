#include "console.h"

#include <poll.h>

#include "terminal.h"

#define MAX_PENDING (512 * KiB)

struct input {
    ssize_t size;
    char bytes[RUNNER_MAX_CHUNK];
};

struct output {
    struct buf frames;
    int error;
};

static void read_input(void *data)
{
    struct input *input = data;

    do {
        poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1);
        input->size = read(STDIN_FILENO, input->bytes, sizeof input->bytes);
    } while (input->size < 0 && (errno == EAGAIN || errno == EINTR));
}

static void on_input(struct chore *chore, void *data)
{
    struct console *console = CONTAINER_OF(chore, struct console, reading);
    const struct input *input = data;

    console->wants_input = input->size > 0;
    if (input->size > 0)
        job_send_input(console->job, (struct span){input->bytes, (size_t)input->size});
    else
        job_end_input(console->job);
}

void console_read(struct console *console)
{
    static const struct chore_steps steps = {read_input, on_input, free};

    if (console->wants_input && !console->reading.run)
        chore_start(&console->reading, &steps, mem_new(struct input));
}

void console_open(struct console *console, uint32_t flags)
{
    console->wants_input = flags & EXEC_INPUT;
    if (console->wants_input && flags & EXEC_TERMINAL)
        terminal_make_raw();
    console_read(console);
}

static void write_output(void *data)
{
    struct output *output = data;
    struct span rest = buf_span(&output->frames);
    struct wire_frame frame;

    while (!output->error && wire_next(rest, SIZE_MAX, &frame) > 0) {
        if (io_write_all((int)frame.type, frame.rest.data, frame.rest.size) < 0)
            output->error = errno;
        rest = span_after(rest, frame.size);
    }
}

static void free_output(void *data)
{
    struct output *output = data;

    buf_free(&output->frames);
    free(output);
}

static void flush(struct console *console);

static void on_output_written(struct chore *chore, void *data)
{
    struct console *console = CONTAINER_OF(chore, struct console, writing);

    console->write_error = ((struct output *)data)->error;
    if (console_is_drained(console))
        console->drained(console);
    else
        flush(console);
}

static void flush(struct console *console)
{
    static const struct chore_steps steps = {write_output, on_output_written, free_output};
    struct output *output = mem_new(struct output);

    output->frames = buf_take(&console->pending);
    chore_start(&console->writing, &steps, output);
    job_pause_output(console->job, false);
}

void console_write(struct console *console, int stream, struct span bytes)
{
    if (console->write_error)
        return;

    size_t begun = wire_begin(&console->pending, (uint32_t)stream);
    buf_add(&console->pending, bytes.data, bytes.size);
    wire_end(&console->pending, begun);
    if (!console->writing.run)
        flush(console);
    else if (console->pending.size > MAX_PENDING)
        job_pause_output(console->job, true);
}

bool console_is_drained(const struct console *console)
{
    return console->write_error || (!console->writing.run && console->pending.size == 0);
}
