/* Asks the daemon over its local socket. Loading libcurl would take longer than the request. */
#pragma once

#include <sys/un.h>

#include "json.h"

/* By way of the open state directory, since its path may be too long for an address. */
struct sockaddr_un client_address(int state);

/* The code of the error for a 404. */
#define CLIENT_NOT_FOUND ESRCH

/*
 * A "*" in `route` stands for `subject`, which is escaped. Gives the reply's JSON, or a JSON null
 * if it has no body. An error reply is a failure, with the daemon's message.
 */
cJSON *client_call(const char *method, const char *route, const char *subject, struct err *e);
/* The same, for a request that may be repeated: it waits for a daemon that is being restarted. */
cJSON *client_call_again(const char *method, const char *route, const char *subject, struct err *e);
/* Whether the error is the daemon's own answer. */
bool client_was_refused(const struct err *e);
