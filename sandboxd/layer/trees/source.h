/* A tar stream, plain or compressed, that is read to its end marker or refused. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <stdbool.h>

#include "base/buf.h"
#include "base/err.h"
#include "crypto/digest.h"

struct source;

struct source *source_open(int fd, bool may_be_empty, struct err *e);
/* For a stream that the caller checks by its digest. It may be empty, or lack the end marker. */
struct source *source_open_hashed(int fd, struct err *e);
/* Of the decompressed stream, once source_next() has given 0. */
struct digest source_digest(struct source *source);
void source_close(struct source *source);
/* 1 for an entry, 0 at the end of a whole archive. */
int source_next(struct source *source, struct archive_entry **entry, struct err *e);
/* 1 for a piece of the entry's file and its place there, 0 after the last. Holes are left out. */
int source_read(struct source *source, struct span *piece, int64_t *offset, struct err *e);
/* Writes the entry's file, with its holes. It fails once the stream has passed `limit` bytes. */
int source_write_to(struct source *source, struct archive_entry *entry, int file, uint64_t limit,
                    struct err *e);
int source_check_size(const struct source *source, uint64_t coming, uint64_t limit, struct err *e);
/* Whether the rest of a file is a tar archive. It leaves the file's position as it was. */
bool source_is_archive(int file);
/* How much of the decompressed stream has been read. */
uint64_t source_position(const struct source *source);
