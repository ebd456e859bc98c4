/* The subcommands of `sandboxd image` that make one. */
#pragma once

#include "flags.h"
#include "image/making.h"
#include "protocol/builder.h"

/* Needs root. Call it before any input is read, for the sake of cgroup_home_claim(). */
int image_prepare_here(const char *command, struct err *e);

/* image_remote.c. The daemon does the work, and it shows as it would here. */
int remote_pull(const struct image_order *order, const char *reference, struct span authorities,
                const char *policy, struct err *e);
int remote_import(const struct image_order *order, const char *source, const char *tag,
                  struct err *e);
int remote_build(const struct builder_order *order, const struct sandbox_flags *flags,
                 const char *context, struct err *e);

struct image_order image_command_order(const char *name);

int image_command_prune(int argc, char **argv);
int image_command_share(int argc, char **argv);
int image_command_unshare(int argc, char **argv);
int image_command_build(int argc, char **argv);
int image_command_import(int argc, char **argv);
int image_command_pull(int argc, char **argv);
