/* A build's context on its way to a daemon: packed on one host, and a layer on the other. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "protocol/layer_tool.h"
#include "protocol/recipe.h"
#include "selection.h"
#include "step_words.h"
#include "trees/source.h"

int context_pack(const char *directory, struct err *e)
{
    auto_file_order struct file_order order = {FILES_CONTEXT, .flags = FILES_PLAIN};
    auto_fd root = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_buf struct buf ignored = {0};

    if (root < 0 || io_read_all(STDIN_FILENO, BUILD_MAX_DOCKERFILE, &ignored) < 0)
        return err_sys(e, "read %s", directory);
    strings_add(&order.sources, ".");
    return ignored_parse(buf_span(&ignored), &order.ignored, e)
               ?: selection_pack(root, &order, STDOUT_FILENO, NULL, e);
}

/* COPY drops the owners anyway, and a sender's may be beyond a sandbox's range. */
static int disown(struct unpack_filter *filter, struct source *source, struct archive_entry *entry,
                  struct err *e)
{
    archive_entry_set_uid(entry, 0);
    archive_entry_set_gid(entry, 0);
    return 0;
}

int word_context(int root, struct err *e)
{
    static const struct unpack_limits limits = {LAYER_MAX_ENTRIES, LAYER_MAX_BYTES};

    return layer_unpack_through(STDIN_FILENO, root, &limits, &(struct unpack_filter){disown}, e);
}

/* To open a FIFO would be to wait for good. */
static int open_file(const char *path)
{
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int word_recipe(int root, struct err *e)
{
    auto_recipe struct recipe recipe = {0};
    auto_buf struct buf bytes = {0};

    if (io_read_all(STDIN_FILENO, BUILD_MAX_FRAME, &bytes) < 0 || fchdir(root) < 0 ||
        chroot(".") < 0)
        return err_sys(e, "read the order");
    recipe_get(&(struct wire_frame){.rest = buf_span(&bytes)}, &recipe);
    if (recipe_complete(&recipe, ".", open_file, e) < 0)
        return -1;
    buf_resize(&bytes, 0);
    recipe_put(&bytes, &recipe);
    return lseek(STDIN_FILENO, 0, SEEK_SET) < 0 ||
                   io_write_all(STDIN_FILENO, bytes.data, bytes.size) < 0
               ? err_sys(e, "answer")
               : 0;
}

int word_fingerprint(int root, struct err *e)
{
    auto_buf struct buf storage = {0};
    auto_file_order struct file_order order = {0};
    struct digest digest;

    if (selection_read_order(&storage, &order, e) < 0 ||
        selection_pack(root, &order, -1, &digest, e) < 0)
        return -1;
    return io_write_all(STDOUT_FILENO, digest.text, strlen(digest.text)) < 0 ? err_sys(e, "answer")
                                                                             : 0;
}
