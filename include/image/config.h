/* How an OCI image, or a Dockerfile's, says that it is to be run. Start it as {0}. */
#pragma once

#include "base/json.h"
#include "base/wire.h"

#define IMAGE_MAX_CONFIG (96 * KiB) /* as image_config_put() writes it */

struct image_config {
    /* USER[:GROUP], by name or number. NULL for a root filesystem, which runs as `user`. */
    char *user;
    struct strings entrypoint, command;
    char *stop_signal; /* a name or a number; NULL for SIGTERM */
    struct {
        struct strings test; /* "CMD" and its words, "CMD-SHELL" and its text, or "NONE" */
        /* 0 stands for Docker's default. */
        uint64_t interval_ms, timeout_ms, start_period_ms, start_interval_ms, retries;
    } health;
    struct strings labels; /* "KEY=VALUE" */
    struct strings ports;  /* "80/tcp" */
    struct strings volumes;
    struct strings shell;    /* for a Dockerfile's shell text; empty for /bin/sh -c */
    struct strings on_build; /* instructions for a Dockerfile that starts from it */
};

void image_config_free(struct image_config *config);
void image_config_copy(const struct image_config *from, struct image_config *to);
bool image_config_equal(const struct image_config *a, const struct image_config *b);
void image_config_put(struct buf *out, const struct image_config *config);
/* One that is too large makes the frame bad. */
void image_config_get(struct wire_frame *frame, struct image_config *config);
/* Adds its members to `object`, as users see them and as manifests have them. */
void image_config_to_json(const struct image_config *config, cJSON *object);
void image_config_from_json(const cJSON *object, struct image_config *config);

/* The number of "SIGQUIT", "quit", "3" or "SIGRTMIN+3"; 0 if there is no such signal. */
int image_parse_signal(const char *text);
