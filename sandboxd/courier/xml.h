/* The store's answers. */
#pragma once

#include "buf.h"
#include "mem.h"

/* Adds the text of each element `name` that lies directly in a `parent`. Fails if it is no XML. */
int xml_texts(struct span xml, const char *parent, const char *name, struct strings *texts);
/* The first of those, for the caller to free, or NULL. */
char *xml_text(struct span xml, const char *parent, const char *name);
