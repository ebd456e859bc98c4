/* Signed requests to an S3 server. They block, and a failure that may pass is tried again. */
#pragma once

#include <curl/curl.h>

#include "courier_protocol.h"
#include "err.h"

#define S3_ATTEMPTS 3

struct s3 {
    CURL *easy;
    char *bucket; /* its URL */
    char *prefix; /* of every key; empty, or it ends with a slash */
    char *session_token;
};

struct s3_request {
    const char *method;
    const char *name;  /* of an object; NULL for the bucket */
    const char *query; /* in canonical form, as libcurl 7.88 signs it as it is; may be NULL */
    struct span body;
    /* For "FIRST-LAST": the bytes go to `take`, and there is one attempt. */
    const char *range;
    int (*take)(void *context, struct span bytes, struct err *e);
    void *context;
};

/* From COURIER_SETTINGS. */
void s3_open(struct s3 *s3, struct wire_frame *settings);
/* `reply` may be NULL. */
int s3_call(struct s3 *s3, const struct s3_request *request, struct buf *reply, struct err *e);
/* Of the last reply, or "". */
const char *s3_etag(const struct s3 *s3);
/* Adds "NAME=VALUE". Add them in the order of their names. */
void s3_add_query(struct buf *query, const char *name, const char *value);
void s3_pause(unsigned attempt);
int s3_misspoke(const char *name, struct err *e);
