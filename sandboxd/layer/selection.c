#include "selection.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "crypto/crypto.h"
#include "patterns.h"
#include "protocol/layer_tool.h"
#include "tree_digest.h"
#include "trees/pack.h"
#include "trees/xattrs.h"

/* A directory on the way down. One that is excluded is written only if something in it is not. */
struct level {
    struct level *above;
    size_t name_length;
    int file;
    struct stat status;
    bool is_written;
};

struct selection {
    int root;
    const struct file_order *order;
    struct archive *archive; /* NULL for the digest alone */
    struct archive_entry_linkresolver *links;
    struct archive_entry *entry;
    struct hasher hash;
    struct buf path, name; /* from the root, and in the stream */
    size_t source_length;  /* of the part of `path` that exclusions start from */
    char *real_source;     /* where the source's links lead, which .dockerignore goes by */
    size_t named_length;   /* of the part of `path` that stands for that */
    bool hashes_contents;
    size_t found;
    uint64_t entries, bytes;
};

static void hash_entry(struct selection *job, const struct stat *status)
{
    auto_buf struct buf facts = {0};
    const char *name;
    const void *value;
    size_t size;

    wire_put_text(&facts, archive_entry_pathname(job->entry));
    wire_put_u32(&facts, status->st_mode);
    wire_put_u64(&facts, S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0);
    wire_put_text(&facts, archive_entry_symlink(job->entry) ?: archive_entry_hardlink(job->entry) ?: "");
    for (int left = archive_entry_xattr_reset(job->entry); left > 0; left--) {
        archive_entry_xattr_next(job->entry, &name, &value, &size);
        wire_put_text(&facts, name);
        wire_put_bytes(&facts, (struct span){value, size});
    }
    hasher_add(&job->hash, facts.data, facts.size + 1);
}

/* `file` is open if it is a regular file or a directory. */
static int write_entry(struct selection *job, size_t name_length, int file,
                       const struct stat *status, const char *link, struct err *e)
{
    struct archive_entry *entry = archive_entry_clear(job->entry), *spare;
    auto_free char *name = mem_copy(job->name.data, name_length);

    job->bytes += S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0;
    if (++job->entries > LAYER_MAX_ENTRIES || job->bytes > LAYER_MAX_BYTES)
        return err_set(
            e, EFBIG,
            "a step may take %d files and %lluGiB at most; leave some out with .dockerignore",
            LAYER_MAX_ENTRIES, LAYER_MAX_BYTES / GiB);
    archive_entry_copy_stat(entry, status);
    archive_entry_unset_atime(entry);
    archive_entry_unset_ctime(entry);
    archive_entry_copy_pathname(entry, name);
    if (link)
        archive_entry_copy_symlink(entry, link);
    if (S_ISREG(status->st_mode) && !text_starts_with(name, SELECTED_FILE))
        archive_entry_linkify(job->links, &entry, &spare);

    bool has_contents = S_ISREG(status->st_mode) && !archive_entry_hardlink(entry);
    if (file >= 0 && xattrs_pack(file, entry) < 0)
        return err_sys(e, "read its extended attributes");
    hash_entry(job, status);
    if (has_contents && job->hashes_contents && digest_add_contents(&job->hash, file) < 0)
        return err_sys(e, "read it");
    if (!job->archive)
        return 0;
    if (has_contents)
        pack_note_holes(entry, file, status);
    if (archive_write_header(job->archive, entry) < ARCHIVE_WARN)
        return pack_failed(job->archive, e);
    return has_contents ? pack_contents(job->archive, entry, file, e) : 0;
}

static int write_levels(struct selection *job, struct level *level, struct err *e)
{
    if (!level || level->is_written)
        return 0;
    level->is_written = true;
    return write_levels(job, level->above, e)
               ?: write_entry(job, level->name_length, level->file, &level->status, NULL, e);
}

static enum exclusion judge(const struct selection *job)
{
    auto_free char *real =
        mem_printf("%s%s", job->real_source, buf_text(&job->path) + job->named_length);
    enum exclusion ignored = patterns_judge(&job->order->ignored, real);
    enum exclusion excluded =
        patterns_judge(&job->order->excluded, buf_text(&job->path) + job->source_length);

    return ignored > excluded ? ignored : excluded;
}

static int blame(const struct selection *job, struct err *e)
{
    return err_wrap(e, "\"%.200s\"", buf_text(&job->path) + (job->path.size > 0));
}

static int add_children(struct selection *job, struct level *level, struct err *e);

static int add_child(struct selection *job, struct level *above, const char *name, struct err *e)
{
    /* Not on the stack, which has a frame for each level of the tree. */
    static char link[PATH_MAX + 1];
    struct level level = {above, job->name.size, .file = -1};
    enum exclusion exclusion = judge(job);

    if (exclusion == EXCLUDED_WHOLLY)
        return 0;
    if (job->name.size >= PATH_MAX - 1) {
        err_set(e, ENAMETOOLONG, "the path is too long");
        return blame(job, e);
    }

    mode_t type = fstatat(above->file, name, &level.status, AT_SYMLINK_NOFOLLOW) < 0
                      ? 0
                      : level.status.st_mode & S_IFMT;
    bool opens = type == S_IFREG || type == S_IFDIR;
    auto_fd file = level.file =
        opens ? openat(above->file, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    ssize_t size = type == S_IFLNK ? readlinkat(above->file, name, link, PATH_MAX) : 0;
    if (!type || size < 0 || (opens && (file < 0 || fstat(file, &level.status) < 0))) {
        err_sys(e, "open it");
        return blame(job, e);
    }
    link[size] = '\0';
    if (!opens && type != S_IFLNK && type != S_IFIFO)
        return 0;
    if (exclusion == EXCLUDED_NOT) {
        level.is_written = true;
        if (write_levels(job, above, e) < 0 ||
            write_entry(job, job->name.size, file, &level.status, size ? link : NULL, e) < 0)
            return blame(job, e);
    }
    return S_ISDIR(level.status.st_mode) ? add_children(job, &level, e) : 0;
}

static int add_children(struct selection *job, struct level *level, struct err *e)
{
    auto_strings struct strings names = {0};
    size_t path_length = job->path.size;

    if (io_list_dir(level->file, ".", &names) < 0) {
        err_sys(e, "list it");
        return blame(job, e);
    }
    strings_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        buf_printf(&job->path, "/%s", names.items[i]);
        buf_printf(&job->name, "/%s", names.items[i]);
        if (add_child(job, level, names.items[i], e) < 0)
            return -1;
        buf_resize(&job->path, path_length);
        buf_resize(&job->name, level->name_length);
    }
    return 0;
}

static bool is_ignored(const char *path, bool is_dir, const void *patterns)
{
    return patterns_judge(patterns, path) > (is_dir ? EXCLUDED_ITSELF : EXCLUDED_NOT);
}

/* What `path` names, through any link. With FILES_PARENTS, it keeps its path from `kept` on. */
static int add_source(struct selection *job, size_t kept, struct err *e)
{
    const char *path = buf_text(&job->path), *name = strrchr(path, '/') ?: path;
    bool has_parents = job->order->flags & FILES_PARENTS;
    auto_fd handle = tree_open(job->root, path, O_PATH, 0);
    struct level level = {0};

    if (handle < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    if (handle < 0 || fstat(handle, &level.status) < 0) {
        err_sys(e, "open it");
        return blame(job, e);
    }

    bool is_dir = S_ISDIR(level.status.st_mode);
    free(job->real_source);
    job->real_source = tree_resolve(job->root, path, is_ignored, &job->order->ignored);
    job->named_length = job->path.size;
    if ((!is_dir && !S_ISREG(level.status.st_mode)) || !job->real_source)
        return 0;
    job->found++;
    job->source_length = has_parents ? 0 : is_dir ? job->path.size : (size_t)(name - path);
    if (!is_dir && judge(job) != EXCLUDED_NOT)
        return 0;
    buf_resize(&job->name, 0);
    buf_printf(&job->name, "%s.%s",
               job->order->flags & FILES_PLAIN ? ""
               : is_dir || has_parents         ? SELECTED_CONTENTS
                                               : SELECTED_FILE,
               has_parents ? path + kept
               : is_dir    ? ""
                           : name);

    auto_fd file = level.file = tree_open(job->root, path, O_RDONLY | O_NONBLOCK, 0);
    level.name_length = job->name.size;
    if ((file < 0 ? err_sys(e, "open it") : write_levels(job, &level, e)) < 0)
        return blame(job, e);
    return is_dir ? add_children(job, &level, e) : 0;
}

static int expand(struct selection *job, const char *pattern, size_t kept, struct err *e);

static int expand_beneath(struct selection *job, const char *name, const char *pattern, size_t kept,
                          struct err *e)
{
    size_t length = job->path.size;

    buf_printf(&job->path, "/%s", name);

    int result = job->path.size < PATH_MAX ? expand(job, pattern, kept, e) : 0;
    buf_resize(&job->path, length);
    return result;
}

/* Follows what is left of a source's pattern from `path` on. Nothing lies above the root. */
static int expand(struct selection *job, const char *pattern, size_t kept, struct err *e)
{
    pattern += strspn(pattern, "/");

    auto_free char *part = mem_copy(pattern, strcspn(pattern, "/"));
    const char *rest = pattern + strlen(part);
    if (!*part)
        return add_source(job, kept, e);
    if (strcmp(part, ".") == 0 || (strcmp(part, "..") == 0 && !job->path.size))
        return expand(job, rest, *rest ? job->path.size : kept, e);
    if (strcmp(part, "..") == 0) {
        auto_free char *left = mem_strdup(strrchr(job->path.data, '/'));

        buf_resize(&job->path, job->path.size - strlen(left));

        int result = expand(job, rest, kept < job->path.size ? kept : job->path.size, e);
        buf_add_text(&job->path, left);
        return result;
    }
    if (!strpbrk(part, "*?["))
        return expand_beneath(job, part, rest, kept, e);

    bool is_deep =
        strcmp(part, "**") == 0 && job->order->flags & FILES_PARENTS && rest[strspn(rest, "/")];
    auto_fd dir = tree_open(job->root, buf_text(&job->path),
                            O_RDONLY | O_DIRECTORY | (is_deep ? O_NOFOLLOW : 0), 0);
    auto_strings struct strings names = {0};
    if (dir < 0 || patterns_judge(&job->order->ignored, buf_text(&job->path)) == EXCLUDED_WHOLLY)
        return 0;
    if (io_list_dir(dir, ".", &names) < 0)
        return err_sys(e, "list \"%.200s\"", buf_text(&job->path));
    if (is_deep && expand(job, rest, kept, e) < 0)
        return -1;
    strings_sort(&names);
    for (size_t i = 0; i < names.count; i++)
        if (fnmatch(part, names.items[i], 0) == 0 &&
            expand_beneath(job, names.items[i], is_deep ? pattern : rest, kept, e) < 0)
            return -1;
    return 0;
}

static int add_sources(struct selection *job, struct err *e)
{
    const struct file_order *order = job->order;

    for (size_t i = 0; i < order->sources.count; i++) {
        const char *source = order->sources.items[i];

        job->found = 0;
        if (strlen(source) >= PATH_MAX)
            return err_set(e, ENAMETOOLONG, "a source's path is too long");
        if (expand(job, source, 0, e) < 0)
            return -1;
        if (!job->found && !strpbrk(source, "*?["))
            return err_set(
                e, ENOENT, "there is no \"%.200s\" in %s", source,
                order->origin == FILES_TREE ? "that stage or image; its paths start from /"
                : order->ignored.count
                    ? "the context; check the path and .dockerignore"
                    : "the context; sources start from its directory, and cannot leave it");
    }
    return 0;
}

int selection_pack(int root, const struct file_order *order, int output, struct digest *digest,
                   struct err *e)
{
    struct selection job = {root,
                            order,
                            output < 0 ? NULL : archive_write_new(),
                            archive_entry_linkresolver_new(),
                            .entry = archive_entry_new(),
                            .hashes_contents = digest != NULL};
    int result = 0;

    hasher_start(&job.hash);
    buf_add_text(&job.path, "");
    buf_add_text(&job.name, "");
    archive_entry_linkresolver_set_strategy(job.links, ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);
    if (job.archive &&
        (archive_write_set_format_pax(job.archive) != ARCHIVE_OK ||
         archive_write_set_options(job.archive, "hdrcharset=BINARY,xattrheader=LIBARCHIVE") !=
             ARCHIVE_OK ||
         archive_write_set_bytes_per_block(job.archive, 64 * KiB) != ARCHIVE_OK ||
         archive_write_set_bytes_in_last_block(job.archive, 1) != ARCHIVE_OK ||
         archive_write_open_fd(job.archive, output) != ARCHIVE_OK))
        result = pack_failed(job.archive, e);
    result = result ?: add_sources(&job, e);
    /* Left without its end marker, half an archive cannot pass for a whole one. */
    if (job.archive && result < 0)
        archive_write_fail(job.archive);
    else if (job.archive && archive_write_close(job.archive) != ARCHIVE_OK)
        result = pack_failed(job.archive, e);
    if (digest)
        *digest = hasher_finish(&job.hash);
    free(job.real_source);
    archive_write_free(job.archive);
    archive_entry_linkresolver_free(job.links);
    archive_entry_free(job.entry);
    buf_free(&job.path);
    buf_free(&job.name);
    return result;
}

int selection_read_order(struct buf *storage, struct file_order *order, struct err *e)
{
    struct wire_frame frame;

    if (wire_receive(STDIN_FILENO, BUILD_MAX_FRAME, storage, &frame) < 0)
        return err_sys(e, "read the order");
    file_order_get(&frame, order);
    return frame.bad ? err_set(e, EPROTO, "the order is malformed") : 0;
}

int selection_from_host(const char *directory, bool packs, struct err *e)
{
    auto_buf struct buf storage = {0};
    auto_file_order struct file_order order = {0};
    struct digest digest;

    if (selection_read_order(&storage, &order, e) < 0)
        return -1;
    if (chroot(directory) < 0 || chdir("/") < 0)
        return err_sys(e, "enter %s", directory);

    auto_fd root = open("/", O_PATH | O_CLOEXEC);
    if (packs && io_write_all(STDOUT_FILENO, storage.data, storage.size) < 0)
        return err_sys(e, "pass the order on");
    if (selection_pack(root, &order, packs ? STDOUT_FILENO : -1, &digest, e) < 0)
        return -1;
    fputs(digest.text, stderr);
    return 0;
}
