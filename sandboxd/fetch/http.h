/* Requests, whose redirects are followed here so that credentials stay where they belong. */
#pragma once

#include <curl/curl.h>

#include "reach.h"
#include "sink.h"

struct http {
    CURL *curl;
    bool allows_plain;

    /* The rest is the module's own. */
    struct reach *reach; /* NULL if anything may be reached */
    char reason[CURL_ERROR_SIZE];
};

struct http_request {
    const char *url;
    const char *authorization; /* or NULL; it goes only to the scheme, host and port of `url` */
    const char *accept;        /* or NULL */
    struct sink *sink;         /* for the body of a success, from where the sink has got to */
    const char *form;          /* to POST, or NULL; no redirect is followed then */
};

struct http_reply {
    long status;
    bool succeeded;
    bool is_foreign;      /* a redirect led to another server */
    struct buf complaint; /* the body, unless it succeeded */
    char *url;            /* that answered in the end */
};

void http_reply_clear(struct http_reply *reply);

/* Reads FETCH_FD_AUTHORITIES and FETCH_FD_REACH. Requests give up when FETCH_FD_SOCKET closes. */
int http_open(struct http *http, struct err *e);
void http_close(struct http *http);
/* Any status is a success here. A server that is busy is asked again, a few times. */
int http_ask(struct http *http, const struct http_request *request, struct http_reply *reply,
             struct err *e);
/* Of the last reply: the header of that name with that index, or NULL. */
const char *http_header(const struct http *http, const char *name, size_t index);
