/* What the courier does for each request. Each adds the fields of its COURIER_DONE to `reply`. */
#pragma once

#include "s3.h"

typedef int courier_verb(struct s3 *s3, struct wire_frame *request, struct buf *reply,
                         struct err *e);

/* objects.c */
courier_verb objects_put, objects_get, objects_list, objects_remove;
/* "FOLDER/NAME", or else NULL. */
const char *objects_read_name(struct wire_frame *request, struct err *e);
/* Adds "NAME ID" for each unfinished upload whose name starts with `start`. */
int objects_list_uploads(struct s3 *s3, const char *start, struct strings *found, struct err *e);

/* packing.c and unpacking.c */
courier_verb packing_serve, unpacking_serve;
