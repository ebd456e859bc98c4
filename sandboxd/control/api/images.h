/* What the routes under /v1/images share. */
#pragma once

#include "api/routes.h"

/* images.c. The caller's image of that name, as a listing has it; or NULL. */
cJSON *describe_image(const struct exchange *exchange, const char *name, struct err *e);

/* image_orders.c. Each fills in an order, and gives the name of its policy for the caller to free.
 */
char *order_pull(const struct exchange *exchange, const cJSON *request, struct builder_order *order,
                 struct err *e);
char *order_import(const struct exchange *exchange, struct builder_order *order, struct err *e);
char *order_build(const struct exchange *exchange, const cJSON *request,
                  struct builder_order *order, struct err *e);

/* image_making.c */
void pull_image(struct exchange *exchange);
void import_image(struct exchange *exchange);
void build_image(struct exchange *exchange);
