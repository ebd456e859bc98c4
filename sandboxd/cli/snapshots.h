/* What the files of `sandboxd snapshot` share. */
#pragma once

#include "cli.h"
#include "client.h"

extern const char snapshot_help[];

/* `file` may be "-". Gives the exit status. */
int download_archive(const struct client_request *request, const char *file,
                     const struct usage *usage);
int export_snapshot(int argc, char **argv);
int import_snapshot(int argc, char **argv);
