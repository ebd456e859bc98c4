#pragma once

#include <sqlite3.h>

#include "err.h"

/* Makes the tables of a new database, and refuses one from a newer release. */
int schema_apply(sqlite3 *connection, struct err *e);
