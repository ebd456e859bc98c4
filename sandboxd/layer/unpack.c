/*
 * Writing a tar stream's entries. Each is made by its bare name in a parent that was resolved
 * inside the root, and whatever had that name is removed first, so nothing is written through a
 * link. No other process can reach the tree meanwhile.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "acl.h"
#include "base/io.h"
#include "layer.h"
#include "trees/source.h"
#include "trees/whiteout.h"
#include "trees/xattrs.h"

#define NOBODY 65534

struct unpacking {
    struct source *source;
    int root;
    const struct unpack_limits *limits;
    struct map *written; /* NULL unless the archive is one of changes */
    bool replaces_xattrs;
    struct unpack_filter *filter; /* may be NULL */
    struct map skipped;           /* the paths of devices and sockets */
    uint64_t disowned, lost_acls;
};

/* A sandbox has no higher ids. What would be setuid to such a one must not be so to nobody. */
static void fit_owner(struct unpacking *job, struct archive_entry *entry)
{
    bool has_uid = (uint64_t)archive_entry_uid(entry) <= LAYER_MAX_ID;
    bool has_gid = (uint64_t)archive_entry_gid(entry) <= LAYER_MAX_ID;

    if (!has_uid)
        archive_entry_set_uid(entry, NOBODY);
    if (!has_gid)
        archive_entry_set_gid(entry, NOBODY);
    archive_entry_set_perm(entry, archive_entry_perm(entry) &
                                      ~(mode_t)((has_uid ? 0 : S_ISUID) | (has_gid ? 0 : S_ISGID)));
    job->disowned += !has_uid || !has_gid;
}

/* A later entry replaces an earlier one of the same name. */
static int vacate(const struct unpacking *job, int parent, const char *name, struct err *e)
{
    if (job->written)
        return tree_remove(parent, name) < 0 ? err_sys(e, "replace what had its name") : 0;
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT ||
        (errno == EISDIR && unlinkat(parent, name, AT_REMOVEDIR) == 0))
        return 0;
    return err_sys(e, "replace an earlier entry");
}

static int make_file(const struct unpacking *job, struct archive_entry *entry, int parent,
                     const char *name, struct err *e)
{
    auto_fd file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return file < 0 ? err_sys(e, "create it")
                    : source_write_to(job->source, entry, file, job->limits->bytes, e);
}

static int make_hard_link(const struct unpacking *job, const char *target, int parent,
                          const char *name, struct err *e)
{
    struct place from;
    struct stat original, present;

    if (place_parse(target, &from, e) < 0)
        return err_wrap(e, "link to \"%.200s\"", target);

    auto_fd from_parent = tree_open(job->root, from.parent, O_PATH | O_DIRECTORY, 0);
    if (from_parent < 0 || fstatat(from_parent, from.name, &original, AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(e, "link to \"%.200s\"", target);
    /* tar stores a file that it was given twice as a link to itself. */
    if (fstatat(parent, name, &present, AT_SYMLINK_NOFOLLOW) == 0 &&
        present.st_ino == original.st_ino)
        return 0;
    if (vacate(job, parent, name, e) < 0)
        return -1;
    if (linkat(from_parent, from.name, parent, name, 0) < 0)
        return err_sys(e, "link to \"%.200s\"", target);
    return 0;
}

static int make_node(const struct unpacking *job, struct archive_entry *entry, int parent,
                     const char *name, struct err *e)
{
    mode_t type = archive_entry_filetype(entry);
    const char *target = archive_entry_symlink(entry);
    struct stat present;

    if (type == AE_IFDIR && fstatat(parent, name, &present, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISDIR(present.st_mode))
        return 0;
    if (vacate(job, parent, name, e) < 0)
        return -1;
    if (type == AE_IFREG)
        return make_file(job, entry, parent, name, e);

    int made = type == AE_IFDIR   ? mkdirat(parent, name, 0700)
               : type == AE_IFLNK ? symlinkat(target ? target : "", parent, name)
                                  : mkfifoat(parent, name, 0600);
    return made < 0 ? err_sys(e, "create it") : 0;
}

static int set_attributes(struct archive_entry *entry, int parent, const char *name, struct err *e)
{
    const struct timespec time = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};

    /* The owner comes first, because a change of owner clears the setuid bit. */
    if (fchownat(parent, name, (uid_t)archive_entry_uid(entry), (gid_t)archive_entry_gid(entry),
                 AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(e, "set its owner");
    if (archive_entry_filetype(entry) != AE_IFLNK &&
        fchmodat(parent, name, archive_entry_perm(entry) & ALLPERMS, 0) < 0)
        return err_sys(e, "set its mode");
    if (utimensat(parent, name, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(e, "set its time");
    return 0;
}

static int set_xattrs(struct archive_entry *entry, int parent, const char *name, struct err *e)
{
    if (archive_entry_filetype(entry) != AE_IFREG && archive_entry_filetype(entry) != AE_IFDIR)
        return 0;

    auto_fd file = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0 || xattrs_unpack(entry, file) < 0)
        return err_sys(e, "set its extended attributes");
    return 0;
}

static bool is_kept(mode_t type)
{
    return type == AE_IFREG || type == AE_IFDIR || type == AE_IFLNK || type == AE_IFIFO;
}

static int unpack_entry(struct unpacking *job, struct archive_entry *entry, const char *path,
                        struct err *e)
{
    const char *linked = archive_entry_hardlink(entry);
    bool sparse = archive_entry_sparse_count(entry) > 0;
    struct place place;
    struct stat before;

    if (place_parse(path, &place, e) < 0 ||
        source_check_size(job->source, sparse ? 0 : (uint64_t)archive_entry_size(entry),
                          job->limits->bytes, e) < 0)
        return -1;
    /* A whiteout goes by its name alone: some tools store it as a device or a link. */
    if (job->written && whiteout_is_named(&place))
        return whiteout_apply(job->root, &place, job->written, e);
    /* The root keeps its own mode: an archive of a private directory would lock the user out. */
    if (!*place.name)
        return 0;
    if (linked ? map_get(&job->skipped, linked) != NULL : !is_kept(archive_entry_filetype(entry))) {
        map_put(&job->skipped, path, job);
        return 0;
    }
    map_remove(&job->skipped, path);
    fit_owner(job, entry);
    job->lost_acls += !acl_add_as_xattrs(entry, job->root);
    if (job->written)
        whiteout_spare(job->written, &place);

    auto_fd parent = tree_ensure_dir(job->root, place.parent);
    if (parent < 0 || fstat(parent, &before) < 0)
        return err_sys(e, "open its directory");
    if (linked) {
        if (make_hard_link(job, linked, parent, place.name, e) < 0)
            return -1;
    } else if (make_node(job, entry, parent, place.name, e) < 0 ||
               set_attributes(entry, parent, place.name, e) < 0 ||
               ((job->replaces_xattrs || archive_entry_xattr_count(entry)) &&
                set_xattrs(entry, parent, place.name, e) < 0)) {
        return -1;
    }
    /* Putting the time back at once spares a list of all directories, to mend at the end. */
    if (futimens(parent, (struct timespec[]){before.st_atim, before.st_mtim}) < 0)
        return err_sys(e, "set its directory's time");
    return 0;
}

static int unpack_entries(struct unpacking *job, struct err *e)
{
    struct archive_entry *entry;
    int more;

    for (uint64_t count = 1; (more = source_next(job->source, &entry, e)) > 0; count++) {
        const char *path = archive_entry_pathname(entry);

        if (count > job->limits->entries)
            return err_set(e, EFBIG,
                           "the archive has more than %" PRIu64 " entries; leave something out",
                           job->limits->entries);
        if (!path)
            return err_set(e, EBADMSG, "entry %" PRIu64 " of the archive has no name", count);

        int adjusted = job->filter ? job->filter->adjust(job->filter, job->source, entry, e) : 0;
        path = archive_entry_pathname(entry);
        if (adjusted < 0)
            return -1;
        if (adjusted != UNPACK_SKIP && unpack_entry(job, entry, path, e) < 0)
            return err_wrap(e, "\"%.200s\"", path);
    }
    return more;
}

/* Takes the source over, or passes on the failure to open it. */
static int unpack(struct unpacking job, struct digest *digest, struct err *e)
{
    if (!job.source)
        return -1;

    int result = unpack_entries(&job, e);
    if (result == 0 && digest)
        *digest = source_digest(job.source);
    if (result == 0 && job.disowned)
        fprintf(stderr, "%" PRIu64 " %s an owner or group above %d, which is now nobody\n",
                job.disowned, job.disowned == 1 ? "file had" : "files had", LAYER_MAX_ID);
    if (result == 0 && job.lost_acls)
        fprintf(stderr,
                "%" PRIu64
                " %s lost an ACL with a name that the image's /etc does not have by then\n",
                job.lost_acls, job.lost_acls == 1 ? "file" : "files");
    map_clear(&job.skipped, NULL);
    source_close(job.source);
    if (job.written)
        map_clear(job.written, NULL);
    return result;
}

int layer_unpack(int input, int root, const struct unpack_limits *limits, struct err *e)
{
    return unpack((struct unpacking){source_open(input, false, e), root, .limits = limits}, NULL,
                  e);
}

int layer_apply(int input, int root, const struct unpack_limits *limits, struct err *e)
{
    struct map written = {0};

    return unpack((struct unpacking){source_open(input, true, e), root, limits, &written,
                                     .replaces_xattrs = true},
                  NULL, e);
}

int layer_stack(int input, int root, const struct unpack_limits *limits, struct digest *digest,
                struct err *e)
{
    struct map written = {0};

    return unpack(
        (struct unpacking){source_open_hashed(input, e), root, limits, .written = &written}, digest,
        e);
}

int layer_unpack_through(int input, int root, const struct unpack_limits *limits,
                         struct unpack_filter *filter, struct err *e)
{
    return unpack((struct unpacking){source_open(input, true, e), root, limits, .filter = filter},
                  NULL, e);
}

int layer_unpack_file(int input, struct archive_entry *entry, int root, struct err *e)
{
    struct place place;
    ssize_t sent;

    if (place_parse(archive_entry_pathname(entry), &place, e) < 0)
        return -1;

    auto_fd parent = tree_ensure_dir(root, place.parent);
    if (vacate(&(struct unpacking){0}, parent, place.name, e) < 0)
        return -1;

    auto_fd file = openat(parent, place.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    do
        sent = file < 0 ? -1 : sendfile(file, input, NULL, GiB);
    while (sent > 0);
    if (sent < 0)
        return err_sys(e, "write %.200s", archive_entry_pathname(entry));
    return set_attributes(entry, parent, place.name, e) ?: set_xattrs(entry, parent, place.name, e);
}
