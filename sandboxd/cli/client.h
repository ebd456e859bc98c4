/* Asks the daemon over its local socket. Loading libcurl would take longer than the request. */
#pragma once

#include <sys/un.h>

#include "json.h"

/* By way of the open state directory, since its path may be too long for an address. */
struct sockaddr_un client_address(int state);

/*
 * A "*" in `route` stands for `subject`, which is escaped. Gives the reply's JSON, or a JSON null
 * if it has no body. An error reply is a failure, with the daemon's message.
 */
cJSON *client_call(const char *method, const char *route, const char *subject, struct err *e);
