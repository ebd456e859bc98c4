/* ACLs that an archive has as text, as `tar --acls` writes them. */
#pragma once

#include <archive_entry.h>
#include <stdbool.h>

/* Adds them to the entry's extended attributes. False if a name is unknown to the tree at `root`.
 */
bool acl_add_as_xattrs(struct archive_entry *entry, int root);
