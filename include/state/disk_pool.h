/*
 * Snapshots and forks are reflinks. Where the state directory's filesystem has none, disks lie in
 * the disk pool: an XFS filesystem in a sparse file there. It is in no mount table, and stays
 * mounted for as long as a process or a loop device has something of it open.
 */
#pragma once

#include <stdbool.h>

#include "base/err.h"

#define DISK_POOL_FILE "disks.xfs"

/* Whether files in `dir` can share their blocks. */
bool dir_has_reflinks(int dir);
/* Makes the pool if it is needed and missing. If that fails, disks are copied in full. */
int disk_pool_make(int state, struct err *e);
/* Fails if this host could not make a pool in `dir`. */
int disk_pool_check_host(int dir, struct err *e);
/* For the rest of this process's life. Where there is no pool, it does nothing. */
int disk_pool_open(int state, struct err *e);
/* Its root directory, or -1 unless this process has opened one. */
int disk_pool_root(void);
/*
 * The pool needs some of the host's space even to delete a file, so it holds a little back. This
 * gives that up if the host's disk is full, and takes it again once there is room.
 */
void disk_pool_tend_headroom(int state);
