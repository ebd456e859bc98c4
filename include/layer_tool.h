/*
 * How the layer tool is run. The launcher starts `sandboxd-layer unpack` as root of a scratch
 * sandbox whose root is empty and read-only, with no /proc or /dev, but for the new layer's
 * overlay at LAYER_TARGET. The tool reads a tar stream on standard input. When it fails, it writes
 * the reason to standard output and exits with a status other than 0.
 */
#pragma once

#define LAYER_TARGET "/target"

#define SANDBOX_HOSTNAME "sandbox"
#define SANDBOX_WORKSPACE "/workspace"
