/* The names of sandboxd's own programs. */
#pragma once

#define PROGRAM_LAUNCHER "sandboxd-launcher"
#define PROGRAM_WARM "sandboxd-warm" /* no file: what a warm sandbox's worker calls itself */
#define PROGRAM_RUNNER "sandboxd-runner"
#define PROGRAM_LAYER "sandboxd-layer"
#define PROGRAM_CONTROL "sandboxd-control"
#define PROGRAM_GATEWAY "sandboxd-gateway"
#define PROGRAM_FETCH "sandboxd-fetch"
#define PROGRAM_DOCKERFILE "sandboxd-dockerfile"
#define PROGRAM_BUILDER "sandboxd-builder" /* no file: the command, under that name */
#define PROGRAM_DEPOT "sandboxd-depot"
#define PROGRAM_COURIER "sandboxd-courier"
#define PROGRAM_PACKER "sandboxd-packer"
#define PROGRAM_PROBE "sandboxd-probe"
