/* A regular file's part in a tar stream, which keeps its holes. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include "err.h"

/* The first comes before the entry's header is written, and the second after. */
void pack_note_holes(struct archive_entry *entry, int file, const struct stat *status);
int pack_contents(struct archive *archive, struct archive_entry *entry, int file, struct err *e);
