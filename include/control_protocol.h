/* How the supervisor starts the control plane, which has no privilege and can open none of this. */
#pragma once

enum {
    CONTROL_FD_SUPERVISOR = 3, /* a pipe that ends when the supervisor does */
    CONTROL_FD_SETTINGS,       /* a file with settings_to_json() */
    CONTROL_FD_LAUNCHER,
    CONTROL_FD_API,    /* the local socket, listening */
    CONTROL_FD_IMAGES, /* the directory STATE_IMAGES */
    CONTROL_FD_HOME,   /* the directory STATE_CONTROL, locked for as long as this daemon lasts */
};

/* Its one argument, if it has one. */
#define CONTROL_LOG_JSON "--log-json"

/* It has said why it cannot work, and starting it again would not help. */
#define CONTROL_EXIT_HOPELESS 78
