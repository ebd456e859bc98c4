/* The files in which `docker login`, `podman login` and `skopeo login` save credentials. */
#pragma once

#include "image/making.h"

/* Fills in what one such file has for that repository, or has the helper that it names do so. */
int credentials_choose(const cJSON *file, const struct reference *reference, struct login *login,
                       struct err *e);
/* Runs docker-credential-NAME as the caller. To know nothing of that host is no failure. */
int credential_helper_ask(const char *name, const char *host, struct login *login, struct err *e);
