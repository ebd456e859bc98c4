/* Making an image from one in a registry. */
#include "intake.h"
#include "reference.h"

static int pull_into(struct draft *draft, const struct pull *pull, struct err *e)
{
    const struct reference *reference = &pull->reference;
    struct fetcher fetcher = {.files = -1,
                              .authorities = pull->authorities,
                              .network = draft->order->network,
                              .uses_proxy = !registry_is_loopback(reference->host)};
    __attribute__((cleanup(login_free))) struct login saved = {0};
    const struct login *login = draft->order->login ?: &saved;

    if (login == &saved && login_find(reference, &saved, e) < 0)
        return -1;
    mem_replace(&draft->image.source, *reference->full.text ? reference->full.text : NULL);
    wire_begin(&fetcher.request, FETCH_FROM_REGISTRY);
    wire_put_text(&fetcher.request, reference->host);
    wire_put_text(&fetcher.request, reference->repository);
    wire_put_text(&fetcher.request, reference->version);
    wire_put_u32(&fetcher.request, reference->transport);
    wire_put_text(&fetcher.request, buf_text(&login->auth));
    wire_put_text(&fetcher.request, buf_text(&login->identity));
    return intake_run(draft, &fetcher, e);
}

int image_pull(const struct image_order *order, const struct pull *pull, struct err *e)
{
    const struct reference *reference = &pull->reference;
    struct draft draft;

    if (draft_open(&draft, order, e) < 0)
        return -1;

    int result = pull_into(&draft, pull, e);
    draft_close(&draft);
    if (result < 0)
        return err_wrap(e, "cannot pull %s/%s%c%s", reference->host, reference->repository,
                        digest_valid(reference->version) ? '@' : ':', reference->version);
    return 0;
}
