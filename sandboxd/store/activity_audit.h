/* The audit log's files, in the working directory. */
#pragma once

#include "buf.h"
#include "err.h"
#include "mem.h"

#define AUDIT_FILE "audit.log"
#define AUDIT_MAX_SIZE (32 * MiB)
#define AUDIT_OLD_FILES 7

/* Waits for the disk. The file is opened anew each time, so it may be moved away at any moment. */
int audit_append(struct span lines, struct err *e);
