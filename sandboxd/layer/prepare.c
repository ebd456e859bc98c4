/* `prepare`: what a step needs while it runs, and must not leave in the image. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/wire.h"
#include "layer.h"
#include "step_words.h"

/* Nothing is mounted through a link, and paths like /var/run are links. */
static int make_point(const char *target, bool is_dir, struct buf *answer, struct err *e)
{
    auto_fd root = open("/", O_PATH | O_CLOEXEC);
    auto_free char *above = mem_copy(target, (size_t)(strrchr(target, '/') - target));
    auto_fd dir = tree_ensure_dir(root, is_dir ? target : above);

    if (dir < 0 || (!is_dir && mknod(target, S_IFREG | 0644, 0) < 0 && errno != EEXIST))
        return err_sys(e, "make a place to mount at %.200s", target);

    auto_free char *real = realpath(target, NULL);
    if (!real)
        return err_sys(e, "follow %.200s", target);
    wire_put_text(answer, real);
    return 0;
}

int word_prepare(int root, struct err *e)
{
    auto_buf struct buf order = {0};
    auto_buf struct buf answer = {0};

    if (io_read_all(STDIN_FILENO, MiB, &order) < 0 || fchdir(root) < 0 || chroot(".") < 0)
        return err_sys(e, "read the order");
    if (layer_furnish_system(root, e) < 0)
        return -1;
    for (struct wire_frame frame = {.rest = buf_span(&order)}; frame.rest.size && !frame.bad;) {
        const char *target = wire_get_text(&frame);
        bool is_dir = wire_get_u32(&frame);

        if (*target != '/' || make_point(target, is_dir, &answer, e) < 0)
            return *target == '/' ? -1 : err_set(e, EINVAL, "a mount's target is no path");
    }
    return answer.size && io_write_all(STDOUT_FILENO, answer.data, answer.size) < 0
               ? err_sys(e, "answer")
               : 0;
}
