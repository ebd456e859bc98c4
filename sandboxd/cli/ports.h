/* What `sandboxd forward` and `sandboxd preview` share. */
#pragma once

#include "cli.h"

/* Exits unless `text` is a port's number, `least` or more. */
uint16_t cli_read_port(const char *text, unsigned least, const struct usage *usage);
