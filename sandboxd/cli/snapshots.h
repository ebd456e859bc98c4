/* What the files of `sandboxd snapshot` share. */
#pragma once

#include "cli.h"

extern const char snapshot_help[];

int export_snapshot(int argc, char **argv);
int import_snapshot(int argc, char **argv);
