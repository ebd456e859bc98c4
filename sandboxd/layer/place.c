/* `place`: puts files into a tree, as COPY and ADD do. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/text.h"
#include "ownership.h"
#include "protocol/launcher.h"
#include "protocol/layer_tool.h"
#include "selection.h"
#include "step_words.h"
#include "trees/source.h"

#define SPOOL ".sandboxd-added"

static const struct unpack_limits limits = {LAYER_MAX_ENTRIES, LAYER_MAX_BYTES};

struct placing {
    struct unpack_filter filter;
    int root;
    const struct file_order *order;
    uid_t uid;
    gid_t gid;
    bool is_into_dir, is_in_archive;
    size_t sources;
};

static bool is_dir(int root, const char *path)
{
    auto_fd dir = tree_open(root, path, O_PATH | O_DIRECTORY, 0);

    return dir >= 0;
}

/* Those that are missing are made for the files' owner. */
static int make_dirs(const struct placing *job, const char *path, size_t length, struct err *e)
{
    auto_free char *whole = mem_copy(path, length);
    const char *slash = strrchr(whole, '/');

    if (!slash || is_dir(job->root, whole))
        return 0;
    if (make_dirs(job, path, (size_t)(slash - whole), e) < 0)
        return -1;
    if (is_dir(job->root, whole))
        return 0;

    auto_fd dir = tree_ensure_dir(job->root, whole);
    if (dir < 0 || fchown(dir, job->uid, job->gid) < 0)
        return err_sys(e, "make the directory %.200s", whole);
    return 0;
}

static int make_destination(const struct placing *job, struct err *e)
{
    return make_dirs(job, job->order->destination, strlen(job->order->destination), e);
}

static int place_file(struct placing *job, struct archive_entry *entry, const char *name,
                      struct err *e)
{
    const char *destination = job->order->destination;

    if (!job->is_into_dir && job->sources++)
        return err_set(e, EINVAL, "several files need a directory; end the destination with /");

    auto_free char *path = job->is_into_dir ? mem_printf("%s/%s", destination, name)
                                            : tree_resolve(job->root, destination, NULL, NULL);
    if (!path)
        return err_sys(e, "follow %.200s", destination);
    archive_entry_copy_pathname(entry, path);
    return make_dirs(job, path, (size_t)(strrchr(path, '/') - path), e);
}

static int set_ownership(const struct placing *job, struct archive_entry *entry, struct err *e)
{
    mode_t mode = archive_entry_perm(entry) & ALLPERMS;

    if (*job->order->owner || (job->order->origin != FILES_TREE && !job->is_in_archive)) {
        archive_entry_set_uid(entry, job->uid);
        archive_entry_set_gid(entry, job->gid);
    }
    if (*job->order->mode &&
        mode_apply(job->order->mode, archive_entry_filetype(entry) == AE_IFDIR, &mode, e) < 0)
        return -1;
    archive_entry_set_perm(entry, mode);
    return 0;
}

/* A directory goes through a link that leads to one, as /bin often is. */
static int place_beneath(const struct placing *job, struct archive_entry *entry, size_t prefix,
                         struct err *e)
{
    const char *linked = archive_entry_hardlink(entry),
               *name = archive_entry_pathname(entry) + prefix;
    auto_free char *path = mem_printf("%s/%s", job->order->destination, name);
    auto_free char *original =
        linked ? mem_printf("%s/%s", job->order->destination, linked + prefix) : NULL;
    struct place place;

    if (place_parse(name, &place, e) < 0 || make_destination(job, e) < 0)
        return -1;
    if (!*place.name)
        return UNPACK_SKIP;
    while (path[strlen(path) - 1] == '/')
        path[strlen(path) - 1] = '\0';
    if (job->order->flags & FILES_PARENTS &&
        make_dirs(job, path, (size_t)(strrchr(path, '/') - path), e) < 0)
        return -1;
    if (archive_entry_filetype(entry) == AE_IFDIR && is_dir(job->root, path)) {
        auto_fd plain = tree_open(job->root, path, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0);

        if (plain < 0)
            return UNPACK_SKIP;
    }
    archive_entry_copy_pathname(entry, path);
    if (original)
        archive_entry_copy_hardlink(entry, original);
    return 0;
}

/* Unpacks a source that is an archive. Any other is written as it is. */
static int place_spooled(struct placing *job, struct archive_entry *entry, const char *name,
                         int file, struct err *e)
{
    if (job->order->flags & FILES_UNPACK && source_is_archive(file)) {
        struct placing inner = *job;

        inner.is_in_archive = true;
        return layer_unpack_through(file, job->root, &limits, &inner.filter, e);
    }
    if (set_ownership(job, entry, e) < 0 || place_file(job, entry, name, e) < 0)
        return -1;
    return layer_unpack_file(file, entry, job->root, e);
}

static int open_spool(int root)
{
    int file = openat(root, SPOOL, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (file >= 0)
        unlinkat(root, SPOOL, 0);
    return file;
}

static int spool(struct placing *job, struct source *source, struct archive_entry *entry,
                 const char *name, struct err *e)
{
    auto_fd file = open_spool(job->root);

    if (file < 0)
        return err_sys(e, "keep it");
    if (source_write_to(source, entry, file, LAYER_MAX_BYTES, e) < 0)
        return -1;
    lseek(file, 0, SEEK_SET);
    return place_spooled(job, entry, name, file, e) ?: UNPACK_SKIP;
}

static int adjust(struct unpack_filter *filter, struct source *source, struct archive_entry *entry,
                  struct err *e)
{
    struct placing *job = CONTAINER_OF(filter, struct placing, filter);
    auto_free char *path = mem_strdup(archive_entry_pathname(entry));
    bool is_lone = !job->is_in_archive && text_starts_with(path, SELECTED_FILE);

    if (is_lone && job->order->flags & FILES_UNPACK)
        return spool(job, source, entry, basename(path), e);
    if (set_ownership(job, entry, e) < 0)
        return -1;
    return is_lone
               ? place_file(job, entry, basename(path), e)
               : place_beneath(job, entry, job->is_in_archive ? 0 : strlen(SELECTED_CONTENTS), e);
}

/* Standard input is a file, and the rest of it is the source. */
static int place_given(struct placing *job, struct err *e)
{
    struct archive_entry *entry = archive_entry_new();

    archive_entry_set_mode(entry, S_IFREG | 0644);
    archive_entry_set_mtime(entry, time(NULL), 0);

    int result = place_spooled(job, entry, job->order->sources.items[0], STDIN_FILENO, e);
    archive_entry_free(entry);
    return result;
}

static int place_from_tree(struct placing *job, struct err *e)
{
    int ends[2], status;
    pid_t packer = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

    if (packer < 0)
        return err_sys(e, "start reading the source");
    if (packer == 0) {
        close(ends[0]);
        if (selection_pack(open(LAYER_SOURCE, O_PATH | O_CLOEXEC), job->order, ends[1], NULL, e) <
            0)
            io_write_all(STDERR_FILENO, e->text, strlen(e->text));
        _exit(e->code ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    close(ends[1]);

    int result = layer_unpack_through(ends[0], job->root, &limits, &job->filter, e);
    close(ends[0]);
    /* It has said why, and that tells more than an archive that ends too soon. */
    if (waitpid(packer, &status, 0) > 0 && WIFEXITED(status) && status != 0)
        return err_set(e, EINVAL, "%s", "");
    return result;
}

static int make_only(const struct placing *job, struct err *e)
{
    mode_t mode = 0755;

    if (make_destination(job, e) < 0 || !*job->order->mode)
        return e->code ? -1 : 0;

    auto_fd dir = tree_open(job->root, job->order->destination, O_RDONLY | O_DIRECTORY, 0);
    return mode_apply(job->order->mode, true, &mode, e)
               ?: fchmod(dir, mode) < 0 ? err_sys(e, "set the mode")
                                        : 0;
}

static int place(int root, struct err *e)
{
    auto_buf struct buf storage = {0};
    auto_file_order struct file_order order = {0};
    struct placing job = {{adjust}, root, .order = &order};

    if (selection_read_order(&storage, &order, e) < 0)
        return -1;
    if (*order.destination != '/' || strlen(order.destination) >= PATH_MAX)
        return err_set(e, EINVAL, "the destination is no path, or too long a one");
    job.is_into_dir =
        order.destination[strlen(order.destination) - 1] == '/' || is_dir(root, order.destination);
    if (order.origin == FILES_NONE && is_dir(root, order.destination))
        return 0;
    if (*order.owner && owner_find(root, order.owner, &job.uid, &job.gid, e) < 0)
        return -1;
    if (order.origin == FILES_TREE || order.flags & FILES_SHOWN)
        return place_from_tree(&job, e);
    if (order.origin == FILES_CONTEXT)
        return layer_unpack_through(STDIN_FILENO, root, &limits, &job.filter, e);
    return order.origin == FILES_NONE ? make_only(&job, e) : place_given(&job, e);
}

int word_place(int root, struct err *e)
{
    if (place(root, e) < 0)
        return -1;
    return is_dir(root, VOLUME_PART) && write(STDOUT_FILENO, "d", 1) < 0 ? err_sys(e, "answer") : 0;
}
