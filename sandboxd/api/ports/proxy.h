/* Serves the URLs of previews: one request to the sandbox's server, and its reply back. */
#pragma once

#include "../exchange.h"

/* The token is the subject of the path. */
void proxy_by_path(struct exchange *exchange);
/* The token is the first label of the host name. */
bool proxy_has_host(const struct exchange *exchange);
void proxy_by_host(struct exchange *exchange);
