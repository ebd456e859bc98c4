/* sandboxd-fetch: the part of the command that needs libcurl. It never runs as root. */
#pragma once

/*
 * With this argument it connects to SANDBOXD_URL, writes a struct err to its socket, and if that
 * has the code 0, passes bytes both ways until either side closes.
 */
#define FETCH_TUNNEL "tunnel"

enum {
    FETCH_FD_SOCKET = 3,
    FETCH_FD_AUTHORITIES, /* PEM certificates to trust in place of the system's; may be empty */
};
