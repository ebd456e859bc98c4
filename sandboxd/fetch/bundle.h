/* An OCI layout or the work of `docker save`, whose files the layer tool lends out. */
#pragma once

#include "plan.h"

/* Takes `files` over. `tag` may be empty. Even after a failure, `*origin` is to be closed. */
int bundle_open(int files, const char *tag, struct origin **origin, struct plan *plan,
                struct err *e);
