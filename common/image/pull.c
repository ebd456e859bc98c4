/* Making an image from one in a registry. */
#include "base/secret_text.h"
#include "credentials.h"
#include "intake.h"
#include "reference.h"

#define MAX_PASSWORD (16 * KiB)

static int read_password(const char *user, struct buf *pair, struct err *e)
{
    auto_buf struct buf password = {0};

    if (isatty(STDIN_FILENO))
        return err_set(e, EINVAL,
                       "--username takes the password from standard input, which is a "
                       "terminal; pipe it in");
    if (io_read_all(STDIN_FILENO, MAX_PASSWORD, &password) < 0)
        return err_sys(e, "read the password");

    struct span text = secret_text_trim(buf_span(&password));
    if (text.size == 0)
        return err_set(e, EINVAL, "--username needs a password on standard input");
    if (secret_text_check(text, e) < 0)
        return err_wrap(e, "the password");
    buf_printf(pair, "%s:%.*s", user, (int)text.size, text.data);
    return 0;
}

static int pull_into(struct draft *draft, const struct pull *pull, struct err *e)
{
    const struct reference *reference = &pull->reference;
    struct fetcher fetcher = {.files = -1,
                              .ca_file = pull->ca_file,
                              .uses_proxy = !registry_is_loopback(reference->host)};
    auto_buf struct buf pair = {0};
    auto_buf struct buf encoded = {0};

    if ((pull->user ? read_password(pull->user, &pair, e)
                    : credentials_find(reference, &encoded, e)) < 0)
        return -1;
    mem_replace(&draft->image.source, *reference->full.text ? reference->full.text : NULL);
    wire_begin(&fetcher.request, FETCH_FROM_REGISTRY);
    wire_put_text(&fetcher.request, reference->host);
    wire_put_text(&fetcher.request, reference->repository);
    wire_put_text(&fetcher.request, reference->version);
    wire_put_u32(&fetcher.request, reference->transport);
    wire_put_text(&fetcher.request, buf_text(&pair));
    wire_put_text(&fetcher.request, buf_text(&encoded));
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
