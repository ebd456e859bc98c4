#include "image_words.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/wire.h"
#include "layer.h"
#include "protocol/layer_tool.h"
#include "tree_digest.h"

static const struct unpack_limits limits = {LAYER_MAX_ENTRIES, LAYER_MAX_BYTES};

static int answer(const char *text, struct err *e)
{
    return io_write_all(STDOUT_FILENO, text, strlen(text)) < 0 ? err_sys(e, "answer") : 0;
}

static int word_digest(int root, struct err *e)
{
    struct digest digest;

    return tree_digest(root, &digest, e) ?: answer(digest.text, e);
}

int word_digest_changes(int root, struct err *e)
{
    auto_fd base = open(LAYER_SOURCE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct digest digest;

    return changes_digest(root, base, &digest, e) ?: answer(digest.text, e);
}

static bool has(int root, const char *name)
{
    return faccessat(root, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_bundle(int root)
{
    return (has(root, "oci-layout") || has(root, "manifest.json")) && !has(root, "bin") &&
           !has(root, "etc") && !has(root, "usr");
}

static int lend_file(int root, const char *path)
{
    auto_fd file = tree_open(root, path, O_RDONLY | O_NONBLOCK, 0);
    struct stat status;
    int code = file < 0 || fstat(file, &status) < 0 ? errno : S_ISREG(status.st_mode) ? 0 : EINVAL;
    const struct io_fds lent = {{file}, code ? 0 : 1};

    return io_send(STDOUT_FILENO, &code, sizeof code, &lent) < 0 ? -1 : 0;
}

static int lend_files(int root, struct err *e)
{
    char path[PATH_MAX];
    ssize_t size;

    if (answer(LAYER_IS_BUNDLE, e) < 0)
        return -1;
    while ((size = read(STDOUT_FILENO, path, sizeof path - 1)) > 0) {
        path[size] = '\0';
        if (lend_file(root, path) < 0)
            break;
    }
    return err_set(e, ECANCELED, "a bundle is no layer");
}

int word_unpack(int root, struct err *e)
{
    if (layer_unpack(STDIN_FILENO, root, &limits, e) < 0)
        return -1;
    return is_bundle(root) ? lend_files(root, e) : layer_furnish(root, e) ?: word_digest(root, e);
}

int word_stack(int root, struct err *e)
{
    struct digest digest;

    return layer_stack(STDIN_FILENO, root, &limits, &digest, e) < 0 ? -1 : answer(digest.text, e);
}

int word_furnish(int root, struct err *e)
{
    auto_buf struct buf input = {0};
    auto_strings struct strings volumes = {0};

    if (io_read_all(STDIN_FILENO, MiB, &input) < 0)
        return err_sys(e, "read the directories' names");

    struct wire_frame frame = {.rest = buf_span(&input)};
    const char *directory = wire_get_text(&frame);
    wire_get_strings(&frame, &volumes);
    if (layer_furnish(root, e) < 0 ||
        (*directory && layer_furnish_directory(root, directory, e) < 0))
        return -1;
    /* Docker makes these as a container starts. One that cannot be made keeps nothing from running.
     */
    for (size_t i = 0; i < volumes.count; i++)
        close(tree_ensure_dir(root, volumes.items[i]));
    return 0;
}

int word_finish(int root, struct err *e)
{
    return word_furnish(root, e) ?: word_digest(root, e);
}
