#include "../intercept.h"

void intercept_start(struct flow *flow, struct span hello)
{
    flow_end(flow, "this gateway cannot open TLS");
}
