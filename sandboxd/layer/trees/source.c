#include "source.h"

#include <inttypes.h>
#include <poll.h>
#include <stdbool.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "crypto/crypto.h"

#define MAX_TRAILER (4 * MiB)

struct source {
    struct archive *archive;
    /* Of a hashed source. libarchive shows what it has decompressed only as a raw entry's data. */
    struct archive *expander;
    struct hasher hash;
    bool expanded_all, padded;
    int fd;
    int read_error;
    bool has_entries, may_be_empty;
    bool has_bytes;
    char block[256 * KiB];
};

static la_ssize_t read_block(struct archive *archive, void *context, const void **block)
{
    struct source *source = context;
    ssize_t got;

    while ((got = read(source->fd, source->block, sizeof source->block)) < 0) {
        if (errno != EAGAIN && errno != EINTR) {
            source->read_error = errno;
            return -1;
        }
        poll(&(struct pollfd){.fd = source->fd, .events = POLLIN}, 1, -1);
    }
    source->has_bytes |= got > 0;
    *block = source->block;
    return got;
}

static la_ssize_t read_expanded(struct archive *archive, void *context, const void **block)
{
    /* Some tools end a layer right after its last file's data. This is the rest of a tar. */
    static const char ending[3 * 512];
    struct source *source = context;
    la_int64_t offset;
    size_t size;

    if (!source->expanded_all) {
        int status = archive_read_data_block(source->expander, block, &size, &offset);

        if (status == ARCHIVE_OK) {
            hasher_add(&source->hash, *block, size);
            return (la_ssize_t)size;
        }
        if (status != ARCHIVE_EOF)
            return -1;
        source->expanded_all = true;
    }
    *block = ending;
    size = source->padded ? 0 : sizeof ending;
    source->padded = true;
    return (la_ssize_t)size;
}

static const char *complaint(const struct source *source)
{
    bool failed_to_expand = source->expander && archive_error_string(source->expander);
    const char *text = archive_error_string(failed_to_expand ? source->expander : source->archive);

    return text ? text : "it has no end marker";
}

static int explain(const struct source *source, struct err *e)
{
    if (source->read_error)
        return err_set(e, source->read_error, "read the archive: %s", strerror(source->read_error));
    if (source->has_entries)
        return err_set(e, EBADMSG,
                       "the archive is cut short or damaged (%s); make or fetch it again",
                       complaint(source));
    if (!source->has_bytes)
        return err_set(e, EBADMSG, "the input is empty; give a tar archive");
    return err_set(e, EBADMSG,
                   "the input is not a tar archive, or is cut short; give a whole one, plain or "
                   "compressed with gzip, zstd, xz or bzip2");
}

static int open_input(struct source *source, struct archive *archive, struct err *e)
{
    /* Anything short of ARCHIVE_OK for a filter means that it would start another program. */
    if (archive_read_support_filter_gzip(archive) != ARCHIVE_OK ||
        archive_read_support_filter_zstd(archive) != ARCHIVE_OK ||
        archive_read_support_filter_xz(archive) != ARCHIVE_OK ||
        archive_read_support_filter_bzip2(archive) != ARCHIVE_OK)
        return err_set(e, ENOTSUP, "libarchive was built without gzip, zstd, xz or bzip2");
    if (archive_read_open(archive, source, NULL, read_block, NULL) != ARCHIVE_OK)
        return explain(source, e);
    return 0;
}

static int open_expander(struct source *source, struct err *e)
{
    struct archive_entry *entry;

    hasher_start(&source->hash);
    source->expander = archive_read_new();
    archive_read_support_format_empty(source->expander);
    archive_read_support_format_raw(source->expander);
    if (open_input(source, source->expander, e) < 0)
        return -1;

    int status = archive_read_next_header(source->expander, &entry);
    source->expanded_all = status == ARCHIVE_EOF;
    if ((status != ARCHIVE_OK && status != ARCHIVE_EOF) ||
        archive_read_open(source->archive, source, NULL, read_expanded, NULL) != ARCHIVE_OK)
        return explain(source, e);
    return 0;
}

static struct source *open_source(int fd, bool may_be_empty, bool hashed, struct err *e)
{
    struct source *source = mem_new(struct source);

    source->fd = fd;
    source->may_be_empty = may_be_empty;
    source->archive = archive_read_new();
    archive_read_support_format_tar(source->archive);
    if ((hashed ? open_expander(source, e) : open_input(source, source->archive, e)) == 0)
        return source;
    source_close(source);
    return NULL;
}

struct source *source_open(int fd, bool may_be_empty, struct err *e)
{
    return open_source(fd, may_be_empty, false, e);
}

struct source *source_open_hashed(int fd, struct err *e)
{
    return open_source(fd, true, true, e);
}

void source_close(struct source *source)
{
    archive_read_free(source->archive);
    archive_read_free(source->expander);
    free(source);
}

/* Archives are padded, and a program that pipes one in would die of SIGPIPE on the padding. */
static void skip_trailer(struct source *source, archive_read_callback *read_more)
{
    const void *block;
    la_ssize_t got;

    for (size_t total = 0; total < MAX_TRAILER; total += (size_t)got)
        if ((got = read_more(source->archive, source, &block)) <= 0)
            return;
}

struct digest source_digest(struct source *source)
{
    return hasher_finish(&source->hash);
}

int source_next(struct source *source, struct archive_entry **entry, struct err *e)
{
    int status = archive_read_next_header(source->archive, entry);

    /* With no locale, a name beyond ASCII brings this warning, and keeps its bytes. */
    if (status == ARCHIVE_OK ||
        (status == ARCHIVE_WARN && strstr(complaint(source), "can't be converted"))) {
        source->has_entries = true;
        return 1;
    }
    /* libarchive also reports a plain end for a stream that merely stops between two entries. */
    if (status != ARCHIVE_EOF ||
        source_position(source) == (uint64_t)archive_read_header_position(source->archive))
        return explain(source, e);
    if (!source->has_entries && !source->may_be_empty)
        return err_set(e, EBADMSG, "the archive holds no files; give one of a root directory");
    if (source->expander)
        skip_trailer(source, read_expanded);
    skip_trailer(source, read_block);
    return 0;
}

int source_read(struct source *source, struct span *piece, int64_t *offset, struct err *e)
{
    const void *data = NULL;
    int status = archive_read_data_block(source->archive, &data, &piece->size, offset);

    piece->data = data;
    if (status == ARCHIVE_EOF)
        return 0;
    return status == ARCHIVE_OK ? 1 : explain(source, e);
}

int source_check_size(const struct source *source, uint64_t coming, uint64_t limit, struct err *e)
{
    if (source_position(source) + coming <= limit)
        return 0;
    return err_set(e, EFBIG,
                   "the archive expands to more than %" PRIu64 " MiB; leave something out",
                   limit >> 20);
}

int source_write_to(struct source *source, struct archive_entry *entry, int file, uint64_t limit,
                    struct err *e)
{
    struct span piece;
    int64_t offset, end = 0;
    int more;

    while ((more = source_read(source, &piece, &offset, e)) > 0) {
        if (source_check_size(source, 0, limit, e) < 0)
            return -1;
        if ((offset != end && lseek(file, offset, SEEK_SET) < 0) ||
            io_write_all(file, piece.data, piece.size) < 0)
            return err_sys(e, "write it");
        end = piece.size ? offset + (int64_t)piece.size : -1;
    }
    if (more == 0 && end != archive_entry_size(entry) &&
        ftruncate(file, archive_entry_size(entry)) < 0)
        return err_sys(e, "set its size");
    return more;
}

bool source_is_archive(int file)
{
    off_t start = lseek(file, 0, SEEK_CUR);
    struct source *source = source_open(file, false, &(struct err){0});
    struct archive_entry *entry;
    bool is_archive = source && source_next(source, &entry, &(struct err){0}) > 0;

    if (source)
        source_close(source);
    lseek(file, start, SEEK_SET);
    return is_archive;
}

uint64_t source_position(const struct source *source)
{
    return (uint64_t)archive_filter_bytes(source->archive, 0);
}
