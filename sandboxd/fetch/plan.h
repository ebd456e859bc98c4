/* From an image's JSON documents to what has to be fetched. */
#pragma once

#include "image/config.h"
#include "origin.h"
#include "protocol/fetch.h"

/* Start it as {0}. */
struct plan {
    struct part layers[FETCH_MAX_LAYERS];
    size_t layer_count;
    struct strings diff_ids;
    struct strings env;
    char *directory; /* may be NULL */
    struct image_config config;
};

/* `document` is a manifest, or an index that has one for this host. */
int plan_from_document(struct plan *plan, struct origin *origin, const cJSON *document,
                       struct err *e);
/* The two steps after a manifest has been found. The first takes the part's name over. */
int plan_add_layer(struct plan *plan, const struct part *layer, struct err *e);
int plan_read_config(struct plan *plan, struct origin *origin, struct part *config, struct err *e);
void plan_free(struct plan *plan);
