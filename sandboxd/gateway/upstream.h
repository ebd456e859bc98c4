/* Pointing libcurl at the host that a flow has dialled, and at nothing else. */
#pragma once

#include <curl/curl.h>

#include "guest.h"

/*
 * Sets the URL (`scheme`, host and port, with no path), the one protocol, the addresses that the
 * flow has come to, the operator's proxy or none, the time limit on connecting, and the check of
 * each address just before connect(). Free the handle before the flow ends, or in its `abandon`.
 * The handle may open a connection, but must not be given one that another flow has opened.
 */
void upstream_prepare(CURL *easy, struct flow *flow, const char *scheme);
