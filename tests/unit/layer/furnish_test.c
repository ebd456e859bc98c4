#include "fixture.h"

#define ROOT_ENTRY "root:x:0:0::/root:/bin/sh\n"

static void expect_furnish(const char *reason)
{
    auto_fd root = open("root", O_PATH | O_CLOEXEC);
    struct err e = {0};

    assert_unpacks();
    assert_outcome(layer_furnish(root, &e), &e, reason);
}

static void furnishes_a_bare_tree(void **state)
{
    ARCHIVE(REGULAR("program", ""));
    expect_furnish(NULL);
    assert_contents("root/etc/passwd", ROOT_ENTRY "user:x:1000:1000::/home/user:/bin/sh\n");
    assert_contents("root/etc/group", "root:x:0:\nuser:x:1000:\n");
    assert_contents("root/etc/shadow", "root:*:::::::\nuser:*:::::::\n");
    assert_contents("root/etc/sudoers.d/sandboxd", "#1000 ALL=(ALL:ALL) NOPASSWD: ALL\n");
    assert_contents("root/etc/hostname", "sandbox\n");
    assert_attributes("root/etc/shadow", S_IFREG | 0600, 0, 0);
    assert_attributes("root/etc/sudoers.d/sandboxd", S_IFREG | 0440, 0, 0);
    assert_attributes("root/home", S_IFDIR | 0755, 0, 0);
    assert_attributes("root/home/user", S_IFDIR | 0755, 1000, 1000);
    assert_attributes("root/workspace", S_IFDIR | 0755, 1000, 1000);
    assert_attributes("root/tmp", S_IFDIR | 01777, 0, 0);
    assert_attributes("root/root", S_IFDIR | 0700, 0, 0);
    assert_attributes("root/proc", S_IFDIR | 0555, 0, 0);
    assert_attributes("root/sys", S_IFDIR | 0555, 0, 0);
    assert_attributes("root/dev", S_IFDIR | 0755, 0, 0);
}

static void adds_a_second_name_for_a_taken_id(void **state)
{
    ARCHIVE(REGULAR("etc/passwd", ROOT_ENTRY "appuser:x:1000:1000::/app:/bin/sh"),
            REGULAR("usr/bin/bash", ""), SYMLINK("bin", "/usr/bin"));
    expect_furnish(NULL);
    assert_contents("root/etc/passwd", ROOT_ENTRY "appuser:x:1000:1000::/app:/bin/sh\n"
                                                  "user:x:1000:1000::/home/user:/bin/bash\n");
}

static void keeps_a_user_that_exists(void **state)
{
    ARCHIVE(REGULAR("etc/passwd", ROOT_ENTRY "user:x:501:20::/srv/me:/bin/zsh\n"));
    expect_furnish(NULL);
    assert_contents("root/etc/passwd", ROOT_ENTRY "user:x:501:20::/srv/me:/bin/zsh\n");
    assert_contents("root/etc/sudoers.d/sandboxd", "#501 ALL=(ALL:ALL) NOPASSWD: ALL\n");
    assert_attributes("root/srv/me", S_IFDIR | 0755, 501, 20);
    assert_attributes("root/workspace", S_IFDIR | 0755, 501, 20);
}

static void links_never_lead_outside(void **state)
{
    ARCHIVE(DIRECTORY("outside"), SYMLINK("workspace", "../outside"), SYMLINK("proc", "../outside"),
            REGULAR("dev", ""), SYMLINK("etc/passwd", "../../" CANARY),
            SYMLINK("etc/hostname", "../../" CANARY));
    expect_furnish(NULL);
    assert_attributes("root/outside", S_IFDIR | 0755, 1000, 1000);
    assert_attributes("root/" CANARY, S_IFREG | 0644, 0, 0);
    assert_attributes("root/etc/hostname", S_IFREG | 0644, 0, 0);
    assert_attributes("root/proc", S_IFLNK | 0777, 0, 0);
    assert_attributes("root/dev", S_IFREG | 0644, 0, 0);
}

static void explains_a_tree_that_cannot_be_furnished(void **state)
{
    ARCHIVE(MEMBER("etc/passwd", .mode = S_IFIFO | 0644));
    expect_furnish("/etc/passwd is not a regular file");
    ARCHIVE(REGULAR("etc/passwd", "user:x:70000:0::/:\n"));
    expect_furnish("must give \"user\" ids from 0 to 65535");
    ARCHIVE(REGULAR("etc/passwd", "user:\n"));
    expect_furnish("must give \"user\" ids");
    ARCHIVE(REGULAR("etc/passwd", ""), REGULAR("workspace", ""));
    expect_furnish("/workspace: Not a directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(furnishes_a_bare_tree),
        fixture_test(adds_a_second_name_for_a_taken_id),
        fixture_test(keeps_a_user_that_exists),
        fixture_test(links_never_lead_outside),
        fixture_test(explains_a_tree_that_cannot_be_furnished),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
