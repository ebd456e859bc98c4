#include <stdbool.h>
#include <sys/xattr.h>

#include "fixture.h"

static void keeps_types_modes_owners_and_times(void **state)
{
    static const char *const paths[] = {"root/dir", "root/dir/sudo", "root/dir/link", "root/fifo"};

    ARCHIVE(MEMBER("./", .mode = S_IFDIR | 0700, .owner = 7),
            MEMBER("./dir/", .mode = S_IFDIR | 02550, .owner = 42),
            MEMBER("./dir/sudo", .mode = S_IFREG | 04755, .text = "code", .owner = LAYER_MAX_ID),
            MEMBER("./dir/link", .mode = S_IFLNK | 0777, .text = "sudo", .owner = 9),
            MEMBER("./fifo", .mode = S_IFIFO | 0640), HARD_LINK("./twin", "./dir/sudo"),
            REGULAR("implied/parent/file", ""));
    assert_unpacks();
    assert_attributes("root", S_IFDIR | 0755, 0, 0);
    assert_attributes("root/dir", S_IFDIR | 02550, 42, 42);
    assert_attributes("root/dir/sudo", S_IFREG | 04755, LAYER_MAX_ID, LAYER_MAX_ID);
    assert_attributes("root/dir/link", S_IFLNK | 0777, 9, 9);
    assert_attributes("root/fifo", S_IFIFO | 0640, 0, 0);
    assert_attributes("root/implied/parent", S_IFDIR | 0755, 0, 0);
    assert_contents("root/dir/link", "code");
    assert_int_equal(status_of("root/twin").st_ino, status_of("root/dir/sudo").st_ino);
    for (size_t i = 0; i < COUNT(paths); i++) {
        assert_int_equal(status_of(paths[i]).st_mtim.tv_sec, ENTRY_TIME);
        assert_int_equal(status_of(paths[i]).st_mtim.tv_nsec, 5);
    }
}

static void drops_devices_and_extended_attributes(void **state)
{
    ARCHIVE(MEMBER("whiteout", .mode = S_IFCHR | 0666), MEMBER("disk", .mode = S_IFBLK | 0666),
            DIRECTORY("dir"));
    assert_unpacks();
    assert_absent("root/whiteout");
    assert_absent("root/disk");
    assert_int_equal(getxattr("root/dir", "trusted.overlay.opaque", NULL, 0), -1);
    assert_int_equal(errno, ENODATA);
}

static void later_entries_win(void **state)
{
    ARCHIVE(REGULAR("a", "old"), HARD_LINK("b", "a"), REGULAR("a", "new"), HARD_LINK("a", "a"),
            DIRECTORY("c"), REGULAR("c", "file"), REGULAR("d", ""), DIRECTORY("d"),
            REGULAR("d/kept", "kept"), DIRECTORY("d"));
    assert_unpacks();
    assert_contents("root/a", "new");
    assert_contents("root/b", "old");
    assert_contents("root/c", "file");
    assert_contents("root/d/kept", "kept");
}

static void refuses_dot_dot(void **state)
{
    ARCHIVE(REGULAR("..a/b..", "fine"), REGULAR("../" CANARY, "changed"));
    assert_refused("\"../" CANARY "\": a path must not hold \"..\"");
    assert_contents("root/..a/b..", "fine");
    ARCHIVE(DIRECTORY("a"), REGULAR("a/../../" CANARY, "changed"));
    assert_refused("must not hold");
    ARCHIVE(HARD_LINK("link", "../" CANARY));
    assert_refused("must not hold");
}

static void absolute_paths_stay_inside(void **state)
{
    auto_free char *canary = realpath(CANARY, NULL);
    auto_free char *inside = mem_printf("root%s", canary);

    ARCHIVE(HARD_LINK("link", canary));
    assert_refused("No such file");
    ARCHIVE(REGULAR(canary, "changed"), HARD_LINK("link", canary));
    assert_unpacks();
    assert_contents(inside, "changed");
    assert_contents("root/link", "changed");
}

static void linked_parents_resolve_inside(void **state)
{
    auto_free char *outside = realpath("outside", NULL);

    ARCHIVE(SYMLINK("absolute", outside), REGULAR("absolute/canary", "changed"));
    assert_refused("open its directory");
    ARCHIVE(SYMLINK("up", "../outside"), HARD_LINK("link", "up/canary"));
    assert_refused("No such file");
    ARCHIVE(DIRECTORY("outside"), REGULAR("up/canary", "changed"), DIRECTORY("up/new/dir"));
    assert_unpacks();
    assert_contents("root/" CANARY, "changed");
}

static void nothing_is_written_through_a_link(void **state)
{
    ARCHIVE(SYMLINK("file", "../" CANARY), REGULAR("file", "changed"), SYMLINK("dir", "../outside"),
            MEMBER("dir", .mode = S_IFDIR | 0777, .owner = 1),
            MEMBER("link", .mode = S_IFLNK | 0777, .text = "../" CANARY, .owner = 1),
            HARD_LINK("twin", "link"));
    assert_unpacks();
    assert_attributes("root/file", S_IFREG | 0644, 0, 0);
    assert_attributes("root/dir", S_IFDIR | 0777, 1, 1);
    assert_attributes("root/twin", S_IFLNK | 0777, 1, 1);
}

static void gives_owners_beyond_the_range_to_nobody(void **state)
{
    ARCHIVE(MEMBER("dir", .mode = S_IFDIR | 0755, .owner = LAYER_MAX_ID + 1),
            MEMBER("file", .mode = S_IFREG | 06755, .text = "", .owner = 1LL << 32));
    expect_unpack(NULL, NULL);
    assert_attributes("root/dir", S_IFDIR | 0755, 65534, 65534);
    assert_attributes("root/file", S_IFREG | 0755, 65534, 65534);
}

static void bounds_entries_bytes_and_depth(void **state)
{
    auto_free char *large = memset(mem_zeroed(MiB + 1), 'x', MiB);
    auto_buf struct buf path = {0};

    write_archive(ARCHIVE_FILTER_ZSTD, (struct member[]){DIRECTORY("a"), REGULAR("b", large), {0}});
    expect_unpack(&(struct unpack_limits){1, 2 * MiB}, "more than 1 entries");
    expect_unpack(&(struct unpack_limits){2, MiB}, "expands to more than 1 MiB");
    assert_absent("root/b");
    expect_unpack(&(struct unpack_limits){2, 2 * MiB}, NULL);

    for (int i = 0; i < LAYER_MAX_DEPTH - 1; i++)
        buf_add_text(&path, "d/");
    ARCHIVE(DIRECTORY(path.data));
    assert_unpacks();
    assert_int_equal(tree_remove(AT_FDCWD, "root"), 0);
    assert_int_equal(mkdir("root", 0755), 0);
    buf_add_text(&path, "d");
    ARCHIVE(DIRECTORY(path.data));
    assert_refused("the path is longer than");
    ARCHIVE(DIRECTORY(large + MiB - 256));
    assert_refused("a name is longer than 255 bytes");
    ARCHIVE(DIRECTORY(large + MiB - 5000));
    assert_refused("the path is longer than");
}

static void reads_gzip_and_zstd_and_notices_every_cut(void **state)
{
    static const int filters[] = {ARCHIVE_FILTER_NONE, ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_ZSTD};

    for (size_t i = 0; i < COUNT(filters); i++) {
        bool plain = filters[i] == ARCHIVE_FILTER_NONE;

        write_archive(filters[i], (struct member[]){REGULAR("a", "one"), REGULAR("b", "two"), {0}});
        assert_unpacks();
        assert_contents("root/b", "two");
        /* From just short of the end marker, which the last bytes of a compressed stream hold. */
        off_t size = status_of("input").st_size - (plain ? 1024 : 32);
        for (; size > 0; size -= plain ? 128 : 7) {
            assert_int_equal(truncate("input", size), 0);
            assert_refused("cut short");
        }
    }
}

static void explains_input_that_is_no_tar(void **state)
{
    write_file("input", "");
    assert_refused("the input is empty");
    assert_int_equal(truncate("input", 10240), 0);
    assert_refused("holds no files");
    write_file("input", "<html>404 Not Found</html>");
    assert_refused("not a tar archive");
    write_archive(ARCHIVE_FILTER_XZ, (struct member[]){REGULAR("a", ""), {0}});
    expect_unpack(NULL, NULL);
    write_archive(ARCHIVE_FILTER_BZIP2, (struct member[]){REGULAR("a", ""), {0}});
    expect_unpack(NULL, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(keeps_types_modes_owners_and_times),
        fixture_test(drops_devices_and_extended_attributes),
        fixture_test(later_entries_win),
        fixture_test(refuses_dot_dot),
        fixture_test(absolute_paths_stay_inside),
        fixture_test(linked_parents_resolve_inside),
        fixture_test(nothing_is_written_through_a_link),
        fixture_test(gives_owners_beyond_the_range_to_nobody),
        fixture_test(bounds_entries_bytes_and_depth),
        fixture_test(reads_gzip_and_zstd_and_notices_every_cut),
        fixture_test(explains_input_that_is_no_tar),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
