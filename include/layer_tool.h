/*
 * How the layer tool is run. The launcher starts `sandboxd-layer unpack` as root of a scratch
 * sandbox whose root is empty and read-only, with no /proc or /dev, but for the new layer's
 * overlay at LAYER_TARGET. The tool reads a tar stream on standard input. When it fails, it writes
 * the reason to standard output and exits with a status other than 0.
 *
 * `sandboxd-layer pack DIR` runs on the host, and writes DIR as a tar stream to standard output.
 * When it fails, the reason goes to standard error and the stream lacks its end marker.
 */
#pragma once

#define LAYER_TARGET "/target"

/* The most that one archive may hold, and a disk with room for that. */
#define LAYER_MAX_ENTRIES 2000000
#define LAYER_MAX_BYTES (56ULL << 30)
#define LAYER_DISK_SIZE (64ULL << 30)

#define SANDBOX_HOSTNAME "sandbox"
#define SANDBOX_WORKSPACE "/workspace"
#define SANDBOX_USER "user"
