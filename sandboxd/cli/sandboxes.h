#pragma once

#include "cli.h"

/* An array of all the sandboxes that match `filter`, a query, however many pages they take. */
cJSON *cli_list_sandboxes(const struct buf *filter, struct err *e);
