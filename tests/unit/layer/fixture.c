#include "fixture.h"

#include <ftw.h>
#include <stdio.h>

struct fixture {
    char path[32];
    int previous_dir;
    struct stat outside, canary;
};

int fixture_setup(void **state)
{
    struct fixture *fixture = *state = mem_new(struct fixture);

    *fixture = (struct fixture){.path = "/tmp/layer-test-XXXXXX",
                                .previous_dir = open(".", O_PATH | O_CLOEXEC)};
    umask(0);
    assert_non_null(mkdtemp(fixture->path));
    assert_int_equal(chdir(fixture->path), 0);
    assert_int_equal(mkdir("root", 0755), 0);
    assert_int_equal(mkdir("outside", 0755), 0);
    write_file(CANARY, CANARY_TEXT);
    fixture->outside = status_of("outside");
    fixture->canary = status_of(CANARY);
    return 0;
}

static void assert_unchanged(const char *path, const struct stat *before)
{
    struct stat now = status_of(path);

    assert_attributes(path, before->st_mode, before->st_uid, before->st_gid);
    assert_int_equal(now.st_ino, before->st_ino);
    assert_int_equal(now.st_nlink, before->st_nlink);
    assert_memory_equal(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *where)
{
    return remove(path);
}

int fixture_teardown(void **state)
{
    auto_free struct fixture *fixture = *state;

    assert_contents(CANARY, CANARY_TEXT);
    assert_unchanged(CANARY, &fixture->canary);
    assert_unchanged("outside", &fixture->outside);
    assert_int_equal(unlink(CANARY), 0);
    assert_int_equal(rmdir("outside"), 0);
    assert_int_equal(fchdir(fixture->previous_dir), 0);
    fd_drop(&fixture->previous_dir);
    return nftw(fixture->path, remove_one, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static void write_member(struct archive *archive, const struct member *member)
{
    struct archive_entry *entry = archive_entry_new();
    size_t size = S_ISREG(member->mode) ? strlen(member->text) : 0;

    archive_entry_set_pathname(entry, member->path);
    archive_entry_set_mode(entry, member->mode ? member->mode : S_IFREG | 0777);
    archive_entry_set_uid(entry, member->owner);
    archive_entry_set_gid(entry, member->owner);
    archive_entry_set_mtime(entry, ENTRY_TIME, 5);
    archive_entry_set_size(entry, (la_int64_t)size);
    archive_entry_xattr_add_entry(entry, "trusted.overlay.opaque", "y", 1);
    if (S_ISLNK(member->mode))
        archive_entry_set_symlink(entry, member->text);
    if (!member->mode)
        archive_entry_set_hardlink(entry, member->text);
    assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
    if (size)
        assert_int_equal(archive_write_data(archive, member->text, size), size);
    archive_entry_free(entry);
}

void write_archive(int filter, const struct member *members)
{
    struct archive *archive = archive_write_new();

    assert_int_equal(archive_write_set_format_pax(archive), ARCHIVE_OK);
    assert_int_equal(archive_write_add_filter(archive, filter), ARCHIVE_OK);
    assert_int_equal(archive_write_open_filename(archive, "input"), ARCHIVE_OK);
    for (; members->path; members++)
        write_member(archive, members);
    assert_int_equal(archive_write_free(archive), ARCHIVE_OK);
}

void assert_outcome(int result, const struct err *e, const char *reason)
{
    if (reason ? result == 0 || !strstr(e->text, reason) : result != 0)
        fail_msg("expected %s, but got %d: %s", reason ? reason : "success", result, e->text);
}

void expect_unpack(const struct unpack_limits *limits, const char *reason)
{
    static const struct unpack_limits ample = {1000, 64 * MiB};
    auto_fd input = open("input", O_RDONLY | O_CLOEXEC);
    auto_fd root = open("root", O_PATH | O_CLOEXEC);
    struct err e = {0};

    assert_outcome(layer_unpack(input, root, limits ? limits : &ample, &e), &e, reason);
}

void write_file(const char *path, const char *text)
{
    auto_fd fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    assert_int_equal(io_write_all(fd, text, strlen(text)), 0);
}

struct stat status_of(const char *path)
{
    struct stat status = {0};

    if (lstat(path, &status) < 0)
        fail_msg("%s: %s", path, strerror(errno));
    return status;
}

void assert_contents(const char *path, const char *expected)
{
    auto_buf struct buf text = {0};

    assert_int_equal(io_read_file(AT_FDCWD, path, MiB, &text), 0);
    assert_string_equal(buf_text(&text), expected);
}

void assert_attributes(const char *path, mode_t mode, uid_t uid, gid_t gid)
{
    struct stat status = status_of(path);

    assert_int_equal(status.st_mode, mode);
    assert_int_equal(status.st_uid, uid);
    assert_int_equal(status.st_gid, gid);
}

void assert_absent(const char *path)
{
    assert_int_equal(faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW), -1);
    assert_int_equal(errno, ENOENT);
}
