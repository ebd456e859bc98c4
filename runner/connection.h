/* One connection from the host: a request, perhaps input after it, and the answer. */
#pragma once

#include "runner.h"

/* Takes the socket. The connection frees itself. */
void connection_open(struct runner *runner, int fd);
