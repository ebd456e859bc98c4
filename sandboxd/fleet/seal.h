/*
 * A value of the directory, as etcd or the store gets it: a byte for its format, a random salt,
 * and the JSON under AES-256-GCM. The cipher's key comes from the secret, the salt and the value's
 * own key, so no value can be read, made or moved without the fleet's key.
 */
#pragma once

#include "depot_protocol.h"
#include "json.h"

#define SEAL_FORMAT 1

struct secret {
    uint8_t bytes[DEPOT_SECRET_SIZE];
};

/* The secret for one purpose, which is its HMAC. */
struct secret secret_derive(const struct secret *secret, const char *purpose, struct span detail);
/* In base64, for the caller to free. */
char *seal(const struct secret *secret, const char *key, const cJSON *value);
cJSON *unseal(const struct secret *secret, const char *key, const char *sealed, struct err *e);
