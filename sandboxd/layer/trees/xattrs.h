/*
 * The extended attributes that a sandbox can set, and so that its snapshots keep: user.*, ACLs and
 * file capabilities. Each call takes open files, and leaves a cause in errno.
 */
#pragma once

#include <archive_entry.h>
#include <stdbool.h>

bool xattr_is_kept(const char *name);
/* `to` loses those that it had, from the image or from its directory's default ACL. */
int xattrs_copy(int from, int to);
bool xattrs_are_equal(int a, int b);
int xattrs_pack(int from, struct archive_entry *to);
int xattrs_unpack(struct archive_entry *from, int to);
