/* The words of `sandboxd image` that make one. */
#pragma once

#include "cli.h"
#include "image_making.h"

int image_command_build(int argc, char **argv);
int image_command_import(int argc, char **argv);
int image_command_pull(int argc, char **argv);
