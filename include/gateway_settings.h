/* The `gateway` part of sandboxd.json. */
#pragma once

#include "json.h"
#include "mem.h"

struct gateway_settings {
    char *trusted;            /* further trust roots as PEM text, or NULL */
    struct strings hosts;     /* a name, its fixed address, the next name, and so on */
    char *proxy;              /* the URL of the operator's HTTP proxy, or NULL */
    uint32_t max_connections; /* for each sandbox */
};

/* That part alone, for `sandboxd run`, which needs none of the keys that the rest names. */
int gateway_settings_load(const char *config_dir, struct gateway_settings *settings, struct err *e);
cJSON *gateway_settings_to_json(const struct gateway_settings *settings);
int gateway_settings_from_json(const cJSON *json, struct gateway_settings *settings, struct err *e);
void gateway_settings_free(struct gateway_settings *settings);
