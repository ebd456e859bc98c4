#include "acl.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include "base/buf.h"
#include "base/mem.h"
#include "ownership.h"

static uint16_t kernel_tag(int tag)
{
    return tag == ARCHIVE_ENTRY_ACL_USER_OBJ    ? ACL_USER_OBJ
           : tag == ARCHIVE_ENTRY_ACL_USER      ? ACL_USER
           : tag == ARCHIVE_ENTRY_ACL_GROUP_OBJ ? ACL_GROUP_OBJ
           : tag == ARCHIVE_ENTRY_ACL_GROUP     ? ACL_GROUP
           : tag == ARCHIVE_ENTRY_ACL_MASK      ? ACL_MASK
                                                : ACL_OTHER;
}

static int by_tag_and_id(const void *first, const void *second)
{
    const struct posix_acl_xattr_entry *a = first, *b = second;

    return a->e_tag != b->e_tag ? a->e_tag - b->e_tag : (a->e_id > b->e_id) - (a->e_id < b->e_id);
}

/* GNU tar writes a name alone, unless there is none for the id. */
static bool find_id(int root, struct posix_acl_xattr_entry *item, const char *name)
{
    auto_free char *owner = mem_printf("%s%s", item->e_tag == ACL_GROUP ? "0:" : "", name ?: "");
    uid_t uid;
    gid_t gid;

    if (owner_find(root, owner, &uid, &gid, &(struct err){0}) < 0)
        return false;
    item->e_id = item->e_tag == ACL_GROUP ? gid : uid;
    return true;
}

static bool add(struct archive_entry *entry, int root, int type, const char *attribute)
{
    const struct posix_acl_xattr_header header = {POSIX_ACL_XATTR_VERSION};
    auto_buf struct buf value = {0};
    int kind, permissions, tag, id;
    const char *name;
    size_t count = 0;

    if (archive_entry_acl_reset(entry, type) == 0)
        return true;
    buf_add(&value, &header, sizeof header);
    for (; archive_entry_acl_next(entry, type, &kind, &permissions, &tag, &id, &name) == 0;
         count++) {
        struct posix_acl_xattr_entry item = {kernel_tag(tag), (uint16_t)permissions, (uint32_t)id};

        if (item.e_tag & (ACL_USER | ACL_GROUP) && id < 0 && !find_id(root, &item, name))
            return false;
        buf_add(&value, &item, sizeof item);
    }
    qsort(value.data + sizeof header, count, sizeof(struct posix_acl_xattr_entry), by_tag_and_id);
    archive_entry_xattr_add_entry(entry, attribute, value.data, value.size);
    return true;
}

bool acl_add_as_xattrs(struct archive_entry *entry, int root)
{
    bool has_access = add(entry, root, ARCHIVE_ENTRY_ACL_TYPE_ACCESS, "system.posix_acl_access");

    return add(entry, root, ARCHIVE_ENTRY_ACL_TYPE_DEFAULT, "system.posix_acl_default") &&
           has_access;
}
