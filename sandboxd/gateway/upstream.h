/*
 * A connection to the host that a flow has dialled, and to nothing else. It is that
 * flow's alone.
 */
#pragma once

#include "flow.h"

#define UPSTREAM_WAIT (-2)

/* At the start, and after each change of the settings. */
int upstreams_configure(struct err *e);

/* With TLS, the certificate has to be valid for the host. The flow gets a turn once it is over. */
struct upstream *upstream_open(struct flow *flow, bool is_tls);
/*
 * 1 once it is connected, when it gives `server` a socket for the caller to close, and 0 until
 * then. A failure is as for flow_note(). With no TLS, the socket is all that is needed from then
 * on.
 */
int upstream_check(struct upstream *upstream, struct endpoint *server, struct err *e);
/* As send() and recv(), or UPSTREAM_WAIT. After that, send the same bytes from the same place. */
ssize_t upstream_send(struct upstream *upstream, struct span bytes);
ssize_t upstream_receive(struct upstream *upstream, char *out, size_t size);
/* May be called on NULL. */
void upstream_close(struct upstream **upstream);
