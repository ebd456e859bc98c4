/* How the supervisor starts the control plane, which has no privilege and can open none of this. */
#pragma once

#include "base/mem.h"

enum {
    CONTROL_FD_SETTINGS = 3, /* a file with settings_to_json() */
    /*
     * A socket that ends when the supervisor does. Each message is an enum control_news. One
     * NUL the other way says that the control plane serves; for the rest, see protocol/builder.h.
     */
    CONTROL_FD_SUPERVISOR,
    CONTROL_FD_LAUNCHER,
    CONTROL_FD_API,     /* the local socket, listening */
    CONTROL_FD_IMAGES,  /* the directory STATE_IMAGES */
    CONTROL_FD_HOME,    /* the directory STATE_CONTROL, locked for as long as this daemon lasts */
    CONTROL_FD_SECRETS, /* the directory STATE_SECRETS */
    /* Listening on TCP, or /dev/null if the settings have no such address. */
    CONTROL_FD_LISTEN,
    CONTROL_FD_WEBHOOK_LISTEN,
    CONTROL_FD_POOL,  /* STATE_POOL_SOCKET, listening */
    CONTROL_FD_DEPOT, /* only if there is a store */
};

/* One byte, and one descriptor. */
enum control_news {
    CONTROL_NEW_SETTINGS,
    CONTROL_NEW_GATEWAY, /* its socket; the first comes at the start */
};

#define CONTROL_MAX_SETTINGS (16 * MiB)

/* Its one argument, if it has one. */
#define CONTROL_LOG_JSON "--log-json"
/* It gets the settings alone, and its exit status says whether their TLS identity can be served. */
#define CONTROL_CHECK_TLS "--check-tls"

/* It has said why it cannot work, and starting it again would not help. */
#define CONTROL_EXIT_HOPELESS 78
