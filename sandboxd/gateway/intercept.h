/* Opening a connection's TLS, to judge each request and give it its credentials. */
#pragma once

#include "guest.h"

/* The key that every sandbox's CA is derived from. It is made in `home` if it is missing. */
int authorities_open(int home, struct err *e);
/* A sandbox gets the same CA from every gateway of this installation. */
struct authority *authority_new(const char *sandbox, struct err *e);
const char *authority_certificate(const struct authority *authority);
void authority_free(struct authority *authority);

/* Carries the flow from here on. `hello` has been read from its socket, and names its host. */
void intercept_start(struct flow *flow, struct span hello);
