/* Taking an OCI image from sandboxd-fetch, layer by layer. */
#pragma once

#include "draft.h"

struct fetcher {
    struct buf request;            /* the first of protocol/fetch.h; it is freed */
    int files;                     /* to go with that, or -1 */
    struct span authorities;       /* may be empty */
    const struct network *network; /* what it may reach; NULL for anything */
    bool uses_proxy;               /* the one that the environment names, if it has no `network` */
};

/* Fills an empty draft and publishes it, unless the image of its name is that one already. */
int intake_run(struct draft *draft, struct fetcher *fetcher, struct err *e);
/* For FETCH_FILE. */
int intake_download(struct draft *draft, struct fetcher *fetcher, struct digest *digest,
                    struct err *e);
