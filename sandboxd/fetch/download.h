/* One file from a URL, for a Dockerfile's ADD. */
#pragma once

#include "base/err.h"
#include "base/wire.h"

/* Carries out FETCH_FILE, and answers unless it fails. */
int download_file(struct wire_frame *request, int output, struct err *e);
