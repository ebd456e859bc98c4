#include "xattrs.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <sys/xattr.h>

#include "base/mem.h"
#include "base/text.h"

/* Only the kernel may write an overlay's markers, of either family. */
bool xattr_is_kept(const char *name)
{
    return (text_starts_with(name, "user.") && !text_starts_with(name, "user.overlay.")) ||
           text_starts_with(name, "system.posix_acl_") || strcmp(name, "security.capability") == 0;
}

static int list(int file, struct strings *names)
{
    static char all[XATTR_LIST_MAX];
    ssize_t size = flistxattr(file, all, sizeof all);

    for (const char *name = all; size > 0 && name < all + size; name += strlen(name) + 1)
        if (xattr_is_kept(name))
            strings_add(names, name);
    return size < 0 && errno != EOPNOTSUPP ? -1 : 0;
}

bool xattrs_are_equal(int a, int b)
{
    static char first[XATTR_SIZE_MAX], second[XATTR_SIZE_MAX];
    auto_strings struct strings names = {0};
    auto_strings struct strings others = {0};

    if (list(a, &names) < 0 || list(b, &others) < 0 || names.count != others.count)
        return false;
    for (size_t i = 0; i < names.count; i++) {
        ssize_t size = fgetxattr(a, names.items[i], first, sizeof first);

        if (size < 0 || fgetxattr(b, names.items[i], second, sizeof second) != size ||
            memcmp(first, second, (size_t)size) != 0)
            return false;
    }
    return true;
}

int xattrs_pack(int from, struct archive_entry *to)
{
    static char value[XATTR_SIZE_MAX];
    auto_strings struct strings names = {0};

    if (list(from, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        ssize_t size = fgetxattr(from, names.items[i], value, sizeof value);

        if (size < 0)
            return -1;
        archive_entry_xattr_add_entry(to, names.items[i], value, (size_t)size);
    }
    return 0;
}

int xattrs_unpack(struct archive_entry *from, int to)
{
    auto_strings struct strings unwanted = {0};
    const char *name;
    const void *value;
    size_t size;

    if (list(to, &unwanted) < 0)
        return -1;
    for (size_t i = 0; i < unwanted.count; i++)
        if (fremovexattr(to, unwanted.items[i]) < 0)
            return -1;
    archive_entry_xattr_reset(from);
    for (int left = archive_entry_xattr_count(from); left > 0; left--) {
        archive_entry_xattr_next(from, &name, &value, &size);
        /* An ACL or a capability that names an id which no sandbox has could do nothing there. */
        if (xattr_is_kept(name) && fsetxattr(to, name, value, size, 0) < 0 && errno != EINVAL)
            return -1;
    }
    return 0;
}

int xattrs_copy(int from, int to)
{
    struct archive_entry *between = archive_entry_new();
    int result = xattrs_pack(from, between) < 0 ? -1 : xattrs_unpack(between, to);

    archive_entry_free(between);
    return result;
}
