/* The routes under /v1/sessions. */
#include <microhttpd.h>

#include "exchange.h"

void list_sessions(struct exchange *exchange)
{
    exchange_reply(exchange, MHD_HTTP_OK, agents_describe(exchange->services->agents));
}
