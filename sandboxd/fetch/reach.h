/* Holding requests to a policy's network, as the gateway does for a sandbox's. */
#pragma once

#include <curl/curl.h>

#include "base/buf.h"
#include "base/err.h"

struct reach;

/*
 * Reads FETCH_FD_REACH, and binds `curl` to it. With no policy there, `*reach` stays NULL. Any
 * further roots of trust go to `trusted`.
 */
int reach_open(CURL *curl, struct reach **reach, struct buf *trusted, struct err *e);
void reach_close(struct reach *reach);
/* Before each request. `server` is "SCHEME://HOST:PORT", and `target` the path with its query. */
int reach_check(struct reach *reach, const char *server, const char *method, const char *target,
                struct err *e);
/* After one that has failed. It fails too if the policy was the cause. */
int reach_explain(const struct reach *reach, const char *server, struct err *e);
