/* The names of images, which may have Docker's form: [HOST/]PATH[:TAG][@DIGEST]. */
#pragma once

#include "base/err.h"

#define IMAGE_NAME_MAX_LENGTH 175 /* so that with its tenant it fits in a file's name */

struct image_name {
    char text[IMAGE_NAME_MAX_LENGTH + 1];
};

/* Gives the one form that an image goes by: with no "docker.io/", "library/" or ":latest". */
int image_name_parse(const char *text, struct image_name *name, struct err *e);
/* What `image pull` calls it if given no name: "team/app:1.4" is "app-1.4". */
struct image_name image_name_shorten(const char *name);
