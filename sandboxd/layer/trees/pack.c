/*
 * Writing a tree as a tar stream. Someone may change the tree meanwhile, so each name is
 * resolved once, to a handle that opens nothing, and all that follows goes through that handle.
 */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <iconv.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "../layer.h"
#include "base/io.h"
#include "base/mem.h"
#include "pack.h"
#include "xattrs.h"

/* Less than this in holes is spelt out, so that most copies suit readers that know no holes. */
#define HOLES_WORTH_KEEPING ((off_t)MiB)

struct packing {
    FILE *output;
    struct archive *archive;
    /* Only where `archive` is GNU tar's format: libarchive writes holes in pax alone. */
    struct archive *for_holes;
    struct archive_entry_linkresolver *links;
    struct archive_entry *entry;
    int descriptors; /* /proc/self/fd, through which a handle is opened for reading */
    bool is_copy;    /* mounts are entered, and what goes away meanwhile is left out */
    bool keeps_xattrs;
    bool rehearses; /* everything is opened, and nothing written */
    struct buf path;
};

static int pack_children(struct packing *job, int handle, unsigned depth, struct err *e);

/*
 * In place of libc's, which would load character sets as code from the tree that the tool runs in.
 * libarchive then leaves each name as the bytes that it is.
 */
iconv_t iconv_open(const char *to, const char *from)
{
    errno = EINVAL;
    return (iconv_t)-1; /* NOLINT(performance-no-int-to-ptr): as POSIX has it */
}

int pack_failed(struct archive *archive, struct err *e)
{
    return err_set(e, EIO, "write the archive: %s", archive_error_string(archive));
}

static int reopen(const struct packing *job, int handle)
{
    char name[16];

    snprintf(name, sizeof name, "%d", handle);
    return openat(job->descriptors, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

void pack_note_holes(struct archive_entry *entry, int file, const struct stat *status)
{
    off_t data, hole = 0;

    if (status->st_blocks * 512 >= status->st_size)
        return;
    while ((data = lseek(file, hole, SEEK_DATA)) >= 0 && (hole = lseek(file, data, SEEK_HOLE)) >= 0)
        archive_entry_sparse_add_entry(entry, data, hole - data);
    if (errno != ENXIO)
        archive_entry_sparse_clear(entry);
    else if (hole < status->st_size)
        archive_entry_sparse_add_entry(entry, status->st_size, 0);
}

int pack_contents(struct archive *archive, struct archive_entry *entry, int file, struct err *e)
{
    static char block[256 * KiB];
    off_t data = 0, size = archive_entry_size(entry);
    ssize_t zeroed = 0;

    for (off_t at = 0; at < size;) {
        ssize_t length = MIN(size - at, (off_t)sizeof block);

        /* The writer wants to be handed the holes too, but does not look at them. */
        if (at >= data && archive_entry_sparse_count(entry) > 0 &&
            (data = lseek(file, at, SEEK_DATA)) < 0)
            data = size;
        if (at < data) {
            length = MIN(length, data - at);
            if (length > zeroed)
                memset(block, 0, (size_t)length);
            zeroed = MAX(zeroed, length);
        } else if ((length = pread(file, block, (size_t)length, at)) <= 0) {
            return length < 0 ? err_sys(e, "read it")
                              : err_set(e, EIO, "it shrank while it was read");
        } else {
            zeroed = 0;
        }
        if (archive_write_data(archive, block, (size_t)length) < 0)
            return pack_failed(archive, e);
        at += length;
    }
    return 0;
}

static int rehearse_entry(const struct packing *job, int handle, const struct stat *status,
                          struct err *e)
{
    if (!S_ISREG(status->st_mode))
        return 0;

    auto_fd file = reopen(job, handle);
    return file < 0 ? err_sys(e, "open it") : 0;
}

static int write_entry(const struct packing *job, int file, const struct stat *status,
                       struct err *e)
{
    struct archive *archive = job->archive;
    bool has_contents = file >= 0 && S_ISREG(status->st_mode);

    if (job->keeps_xattrs && file >= 0 && xattrs_pack(file, job->entry) < 0)
        return err_sys(e, "read its extended attributes");
    if (has_contents)
        pack_note_holes(job->entry, file, status);
    if (job->for_holes && archive_entry_sparse_count(job->entry) > 0 &&
        status->st_size - status->st_blocks * 512 >= HOLES_WORTH_KEEPING)
        archive = job->for_holes;
    /* With no locale, a name beyond ASCII brings a warning, and keeps its bytes. */
    if (archive_write_header(archive, job->entry) <
        (archive == job->for_holes ? ARCHIVE_WARN : ARCHIVE_OK))
        return pack_failed(archive, e);
    if (has_contents && pack_contents(archive, job->entry, file, e) < 0)
        return -1;
    return archive_write_finish_entry(archive) == ARCHIVE_OK ? 0 : pack_failed(archive, e);
}

static int pack_entry(struct packing *job, int handle, const struct stat *status, struct err *e)
{
    /* Not on the stack, which has a frame for each level of the tree. */
    static char target[PATH_MAX + 1];
    struct archive_entry *entry = archive_entry_clear(job->entry), *spare;

    if (job->rehearses)
        return rehearse_entry(job, handle, status, e);
    archive_entry_copy_stat(entry, status);
    archive_entry_unset_atime(entry);
    archive_entry_unset_ctime(entry);
    archive_entry_copy_pathname(entry, buf_text(&job->path));
    if (S_ISLNK(status->st_mode)) {
        ssize_t size = readlinkat(handle, "", target, PATH_MAX);

        if (size < 0)
            return err_sys(e, "read the link");
        target[size] = '\0';
        archive_entry_copy_symlink(entry, target);
    } else if (S_ISREG(status->st_mode)) {
        archive_entry_linkify(job->links, &entry, &spare);
    }

    bool opens = S_ISREG(status->st_mode)
                     ? !archive_entry_hardlink(entry)
                     : S_ISDIR(status->st_mode) && job->keeps_xattrs && handle >= 0;
    auto_fd file = opens ? reopen(job, handle) : -1;
    return opens && file < 0 ? err_sys(e, "open it") : write_entry(job, file, status, e);
}

/* Fails with EXDEV for a mount that is not to be entered. */
static int open_child(const struct packing *job, int dir, const char *name)
{
    auto_fd handle = tree_open(dir, name, O_PATH | O_NOFOLLOW, 0);
    struct statfs mounted;

    if (handle >= 0 || errno != EXDEV || !job->is_copy)
        return fd_take(&handle);
    handle = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (handle < 0 || fstatfs(handle, &mounted) < 0)
        return -1;
    errno = EXDEV;
    return mounted.f_type == PROC_SUPER_MAGIC || mounted.f_type == SYSFS_MAGIC ? -1
                                                                               : fd_take(&handle);
}

static int pack_child(struct packing *job, int dir, const char *name, unsigned depth, struct err *e)
{
    auto_fd handle = open_child(job, dir, name);
    const char *path = buf_text(&job->path);
    struct stat status;

    if (depth > LAYER_MAX_DEPTH)
        return err_set(e, ENAMETOOLONG, "\"%.200s\": the path is more than %d levels deep", path,
                       LAYER_MAX_DEPTH);
    if (handle < 0 && errno == ENOENT && job->is_copy)
        return 0;
    if (handle < 0 && errno == EXDEV) {
        /* Of a mount, only an empty directory is kept. */
        if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(status.st_mode))
            return 0;
    } else if (handle < 0 || fstat(handle, &status) < 0) {
        return err_sys(e, "\"%.200s\"", path);
    }
    if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode) || S_ISSOCK(status.st_mode))
        return 0;
    if (pack_entry(job, handle, &status, e) < 0)
        return err_wrap(e, "\"%.200s\"", path);
    return handle >= 0 && S_ISDIR(status.st_mode) ? pack_children(job, handle, depth + 1, e) : 0;
}

static int pack_children(struct packing *job, int handle, unsigned depth, struct err *e)
{
    auto_strings struct strings names = {0};
    size_t length = job->path.size;

    if (io_list_dir(handle, ".", &names) < 0)
        return err_sys(e, "list \"%.200s\"", buf_text(&job->path));
    for (size_t i = 0; i < names.count; i++) {
        buf_printf(&job->path, "/%s", names.items[i]);
        if (pack_child(job, handle, names.items[i], depth, e) < 0)
            return -1;
        buf_resize(&job->path, length);
    }
    return 0;
}

/* Frees the job. `result` is how the packing went. */
static int packing_finish(struct packing *job, int result, struct err *e)
{
    if (result == 0 && archive_write_close(job->archive) != ARCHIVE_OK)
        result = pack_failed(job->archive, e);
    /* Left without its end marker, half an archive cannot pass for a whole one. */
    if (result < 0)
        archive_write_fail(job->archive);
    if (job->for_holes)
        archive_write_fail(job->for_holes);
    archive_write_free(job->archive);
    archive_write_free(job->for_holes);
    if (job->output && fclose(job->output) != 0 && result == 0)
        result = err_sys(e, "write the archive");
    archive_entry_linkresolver_free(job->links);
    archive_entry_free(job->entry);
    fd_drop(&job->descriptors);
    buf_free(&job->path);
    free(job);
    return result;
}

/* It holds nothing back, so that two of them can write entries to one stream by turns. */
static int open_writer(const struct packing *job, struct archive *archive,
                       int (*set_format)(struct archive *), const char *options, struct err *e)
{
    if (set_format(archive) != ARCHIVE_OK ||
        archive_write_set_options(archive, options) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(archive, 0) != ARCHIVE_OK ||
        archive_write_open_FILE(archive, job->output) != ARCHIVE_OK)
        return pack_failed(archive, e);
    return 0;
}

/*
 * pax keeps holes and exact times. BINARY keeps names as they are, but makes GNU tar warn of every
 * entry. Unlike SCHILY's, LIBARCHIVE's form of an attribute holds any name.
 */
static int open_writers(struct packing *job, bool is_exact, struct err *e)
{
    if (is_exact)
        return open_writer(job, job->archive, archive_write_set_format_pax,
                           "hdrcharset=BINARY,xattrheader=LIBARCHIVE", e);
    job->for_holes = archive_write_new();
    if (open_writer(job, job->archive, archive_write_set_format_gnutar, "", e) < 0)
        return -1;
    return open_writer(job, job->for_holes, archive_write_set_format_pax_restricted, "", e);
}

static int packing_open(struct packing *job, int output, bool is_exact, struct err *e)
{
    static char pending[64 * KiB];

    job->descriptors = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (job->descriptors < 0)
        return err_sys(e, "open /proc/self/fd");
    job->output = fdopen(fcntl(output, F_DUPFD_CLOEXEC, 0), "w");
    if (!job->output || setvbuf(job->output, pending, _IOFBF, sizeof pending) != 0)
        return err_sys(e, "open the output");
    if (open_writers(job, is_exact, e) < 0)
        return -1;
    archive_entry_linkresolver_set_strategy(job->links, archive_format(job->archive));
    return 0;
}

static struct packing *packing_new(int output, bool is_exact, struct err *e)
{
    struct packing *job = mem_new(struct packing);

    job->archive = archive_write_new();
    job->links = archive_entry_linkresolver_new();
    job->entry = archive_entry_new();
    if (packing_open(job, output, is_exact, e) == 0)
        return job;
    packing_finish(job, -1, e);
    return NULL;
}

static int pack_root(struct packing *job, const char *directory, struct err *e)
{
    if (chdir(directory) < 0 || (geteuid() == 0 && chroot(".") < 0))
        return err_sys(e, "enter %s", directory);

    auto_fd root = open(".", O_PATH | O_CLOEXEC);
    if (root < 0)
        return err_sys(e, "open %s", directory);
    job->keeps_xattrs = true;
    buf_add_text(&job->path, ".");
    return pack_children(job, root, 1, e);
}

int layer_pack(const char *directory, int output, struct err *e)
{
    struct packing *job = packing_new(output, true, e);

    return job ? packing_finish(job, pack_root(job, directory, e), e) : -1;
}

static int pack_top(struct packing *job, int handle, const struct stat *status, struct err *e)
{
    if (pack_entry(job, handle, status, e) < 0)
        return err_wrap(e, "\"%.200s\"", buf_text(&job->path));
    return S_ISDIR(status->st_mode) ? pack_children(job, handle, 2, e) : 0;
}

int layer_pack_as(const char *path, const char *name, struct pack_options options, int output,
                  struct err *e)
{
    auto_fd handle = open(path, O_PATH | O_CLOEXEC | (options.follow ? 0 : O_NOFOLLOW));
    struct stat status;

    if (handle < 0 || fstat(handle, &status) < 0)
        return err_sys(e, "\"%.200s\"", path);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        return err_set(e, EISDIR, "\"%.200s\" is a FIFO, socket or device; use it from a command",
                       path);
    if (!S_ISDIR(status.st_mode) && strcmp(name, ".") == 0)
        return err_set(e, ENOTDIR, "\"%.200s\" is not a directory, so it needs a name", path);

    struct packing *job = packing_new(output, options.exact, e);
    if (!job)
        return -1;
    job->is_copy = true;
    job->keeps_xattrs = options.exact;
    buf_add_text(&job->path, name);
    job->rehearses = true;

    int result = pack_top(job, handle, &status, e);
    job->rehearses = false;
    return packing_finish(job, result < 0 ? -1 : pack_top(job, handle, &status, e), e);
}
