/* What the routes about snapshots share. */
#pragma once

#include "api/sandboxes.h"

/* snapshots.c */
/* The caller's snapshot that the path names. Otherwise it fails the exchange and returns NULL. */
const struct snapshot *find_snapshot(struct exchange *exchange);
/* The `done` of a snapshot_order whose owner is an exchange. */
void reply_with_snapshot(void *exchange, const struct snapshot *snapshot,
                         const struct err *failure);
void take_snapshot(struct exchange *exchange);
void delete_snapshot(struct exchange *exchange);
/* Goes on once the calls that have ended in the path's sandbox have their checkpoints. */
void after_checkpoints(struct exchange *exchange, void (*go_on)(void *exchange));

/* snapshots_restore.c */
void migrate_sandbox(struct exchange *exchange);
void restore_sandbox(struct exchange *exchange);

/* snapshots_diff.c */
void diff_sandbox(struct exchange *exchange);

/* snapshots_fork.c */
void fork_sandbox(struct exchange *exchange);

/* snapshots_archive.c */
/* Of a snapshot, or else of a diff. */
void download_archive(struct exchange *exchange, const struct snapshot *snapshot,
                      const struct diff_order *diff);
void export_snapshot(struct exchange *exchange);
void import_snapshot(struct exchange *exchange);
