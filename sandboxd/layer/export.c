/* `export` and `diff-archive`: changes as a tar stream that `apply` can read. */
#include <fcntl.h>

#include "base/io.h"
#include "differences.h"
#include "layer.h"
#include "protocol/layer_tool.h"
#include "snapshot_words.h"
#include "trees/pack.h"
#include "trees/whiteout.h"
#include "trees/xattrs.h"

struct exporting {
    struct archive *archive;
    struct archive_entry_linkresolver *links;
    struct archive_entry *entry;
};

static int check_path(const char *path, struct place *place, struct err *e)
{
    return place_parse(path, place, e) < 0
               ? err_remedy(e, "shorten it, and take any snapshot again")
               : 0;
}

static char *whiteout_path(const struct change *change)
{
    return mem_printf("%.*s.wh.%s", (int)(strlen(change->path) - strlen(change->name)),
                      change->path, change->name);
}

static int check_changed(void *context, const struct change *change, struct err *e)
{
    struct place place;

    if (check_path(change->path, &place, e) < 0)
        return -1;
    if (whiteout_is_named(&place))
        return err_set(e, EINVAL,
                       "in an archive, a name that starts with \".wh.\" stands for a deletion; "
                       "rename it, and take any snapshot again");
    return 0;
}

static int check_removed(void *context, const struct change *change, struct err *e)
{
    auto_free char *path = whiteout_path(change);
    struct place place;

    return place_parse(path, &place, e);
}

/* With no locale, a name beyond ASCII brings a warning, and is stored as the bytes that it is. */
static int write_header(const struct exporting *job, struct err *e)
{
    return archive_write_header(job->archive, job->entry) < ARCHIVE_WARN
               ? pack_failed(job->archive, e)
               : 0;
}

static int write_removed(void *context, const struct change *change, struct err *e)
{
    const struct exporting *job = context;
    auto_free char *path = whiteout_path(change);

    archive_entry_copy_pathname(archive_entry_clear(job->entry), path);
    archive_entry_set_mode(job->entry, AE_IFREG | 0644);
    archive_entry_set_size(job->entry, 0);
    return write_header(job, e);
}

static int write_changed(void *context, const struct change *change, struct err *e)
{
    const struct exporting *job = context;
    struct archive_entry *entry = archive_entry_clear(job->entry), *spare;
    const struct stat *status = &change->status;

    /* A socket means nothing without its process, and tar has no type for one. */
    if (S_ISSOCK(status->st_mode))
        return change->old_type ? write_removed(context, change, e) : 0;
    archive_entry_copy_stat(entry, status);
    archive_entry_unset_atime(entry);
    archive_entry_unset_ctime(entry);
    archive_entry_copy_pathname(entry, change->path);
    if (S_ISLNK(status->st_mode)) {
        char target[PATH_MAX + 1] = "";

        if (readlinkat(change->from, change->name, target, PATH_MAX) < 0)
            return err_sys(e, "read the link");
        archive_entry_copy_symlink(entry, target);
    } else if (S_ISREG(status->st_mode)) {
        archive_entry_linkify(job->links, &entry, &spare);
    }
    if (change->file < 0 || archive_entry_hardlink(entry))
        return write_header(job, e);

    if (xattrs_pack(change->file, entry) < 0)
        return err_sys(e, "read its extended attributes");
    if (S_ISDIR(status->st_mode))
        return write_header(job, e);
    pack_note_holes(entry, change->file, status);
    return write_header(job, e) < 0 ? -1 : pack_contents(job->archive, entry, change->file, e);
}

typedef int walker(int root, const struct change_visitor *visitor, struct err *e);

static int write_archive(struct exporting *job, walker *walk, int root, struct err *e)
{
    const struct change_visitor visitor = {write_changed, NULL, write_removed, .context = job};

    if (archive_write_set_format_pax(job->archive) != ARCHIVE_OK ||
        archive_write_set_options(job->archive, "xattrheader=SCHILY") != ARCHIVE_OK ||
        archive_write_open_fd(job->archive, STDOUT_FILENO) != ARCHIVE_OK)
        return pack_failed(job->archive, e);
    archive_entry_linkresolver_set_strategy(job->links, archive_format(job->archive));
    if (walk(root, &visitor, e) < 0)
        return -1;
    return archive_write_close(job->archive) == ARCHIVE_OK ? 0 : pack_failed(job->archive, e);
}

static int check_and_write(walker *walk, int root, struct err *e)
{
    static const struct change_visitor checks = {check_changed, .removed = check_removed};

    if (walk(root, &checks, e) < 0)
        return -1;

    struct exporting job = {archive_write_new(), archive_entry_linkresolver_new(),
                            archive_entry_new()};
    int result = write_archive(&job, walk, root, e);
    /* Left without its end marker, half an archive cannot pass for a whole one. */
    if (result < 0)
        archive_write_fail(job.archive);
    archive_write_free(job.archive);
    archive_entry_linkresolver_free(job.links);
    archive_entry_free(job.entry);
    return result;
}

static int walk_snapshot(int root, const struct change_visitor *visitor, struct err *e)
{
    auto_fd source = open(LAYER_SOURCE, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return source < 0 ? err_sys(e, "open " LAYER_SOURCE) : changes_walk(source, root, visitor, e);
}

int word_export(int root, struct err *e)
{
    return check_and_write(walk_snapshot, root, e);
}

int word_diff_archive(int root, struct err *e)
{
    return check_and_write(differences_walk, root, e);
}
