/* One repository of a registry that speaks the OCI distribution protocol. */
#pragma once

#include "plan.h"

/* Takes the fields of FETCH_FROM_REGISTRY. Even after a failure, `*origin` is to be closed. */
int registry_client_open(struct wire_frame *request, struct origin **origin, struct plan *plan,
                         struct err *e);
