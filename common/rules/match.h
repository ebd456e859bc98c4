/* Whether a request meets a rule's conditions, however a server may read it. No I/O. */
#pragma once

#include "http/http.h"
#include "policy/request_rules.h"

/* Start it as {0} but for the request. */
struct candidate {
    const struct http_request *request;
    const char *trouble; /* why a condition could not be judged; then no answer counts */

    char *paths[2];
    struct strings query; /* decoded: a key, its value, the next key, and so on */
    uint64_t regex_ns;
};

/* Where a request can be read in two ways, doubt must never widen what it gets. */
enum doubt {
    DOUBT_MATCHES,
    DOUBT_FAILS,
};

bool candidate_matches(struct candidate *candidate, const struct request_match *match,
                       enum doubt doubt);
void candidate_free(struct candidate *candidate);
