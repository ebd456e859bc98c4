/* The host's programs that make and grow filesystems. */
#pragma once

#include <sys/types.h>

#include "base/err.h"

#define MKFS_EXT4 "/sbin/mkfs.ext4"
#define MKFS_XFS "/sbin/mkfs.xfs"
#define RESIZE2FS "/sbin/resize2fs"
#define DISK_TOOL_FILE "/proc/self/fd/0"

/* Runs one in `dir` with `file` as DISK_TOOL_FILE. A `user` other than 0 owns the file meanwhile.
 */
int disk_tool_run(char *const *argv, int dir, int file, uid_t user, struct err *e);
