/* The subcommands of `sandboxd image` that make one. */
#pragma once

#include "cli.h"
#include "image/making.h"

/* As cli_need_root(), and it fails where the caller evidently means another host. */
int image_need_local_root(const char *command, struct err *e);

struct image_order image_command_order(const char *name);

int image_command_prune(int argc, char **argv);
int image_command_share(int argc, char **argv);
int image_command_unshare(int argc, char **argv);
int image_command_build(int argc, char **argv);
int image_command_import(int argc, char **argv);
int image_command_pull(int argc, char **argv);
