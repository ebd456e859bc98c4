/* How failures look to a caller. */
#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>

#include "api/exchange.h"

static const struct kind {
    int cause;
    unsigned status;
    const char *code;
} kinds[] = {
    {EINVAL, MHD_HTTP_BAD_REQUEST, "bad_request"},
    {EPERM, MHD_HTTP_FORBIDDEN, "forbidden"},
    {EACCES, MHD_HTTP_FORBIDDEN, "forbidden"},
    {ENOENT, MHD_HTTP_NOT_FOUND, "not_found"},
    {FILE_NOT_FOUND, MHD_HTTP_NOT_FOUND, "file_not_found"},
    {FILE_WRONG_TYPE, MHD_HTTP_CONFLICT, "wrong_file_type"},
    {EEXIST, MHD_HTTP_CONFLICT, "exists"},
    {EBUSY, MHD_HTTP_CONFLICT, "conflict"},
    {SANDBOX_BUDGET_SPENT, MHD_HTTP_CONFLICT, "budget_spent"},
    {SANDBOX_ASKED_TO_STOP, MHD_HTTP_CONFLICT, "sandbox_gone"},
    {SANDBOX_DIED, MHD_HTTP_CONFLICT, "sandbox_gone"},
    {SANDBOX_NOT_RUNNING, MHD_HTTP_CONFLICT, "sandbox_gone"},
    {E2BIG, MHD_HTTP_CONTENT_TOO_LARGE, "too_large"},
    {SANDBOX_HOOK_FAILED, MHD_HTTP_UNPROCESSABLE_CONTENT, "startup_failed"},
    {SANDBOX_FINISH_FAILED, MHD_HTTP_UNPROCESSABLE_CONTENT, "finish_failed"},
    {IMAGE_FAILED, MHD_HTTP_UNPROCESSABLE_CONTENT, "image_failed"},
    {TENANT_FULL, MHD_HTTP_TOO_MANY_REQUESTS, "tenant_limit"},
    {PORT_CLOSED, MHD_HTTP_BAD_GATEWAY, "port_closed"},
    {HOST_FULL, MHD_HTTP_SERVICE_UNAVAILABLE, "host_full"},
    {FLEET_UNAVAILABLE, MHD_HTTP_SERVICE_UNAVAILABLE, "unavailable"},
    {STORE_UNAVAILABLE, MHD_HTTP_SERVICE_UNAVAILABLE, "unavailable"},
    {FLEET_HOST_DOWN, MHD_HTTP_SERVICE_UNAVAILABLE, "host_down"},
    {ETIME, MHD_HTTP_GATEWAY_TIMEOUT, "timeout"},
    {ENOSPC, MHD_HTTP_INSUFFICIENT_STORAGE, "no_space"},
    {0, MHD_HTTP_INTERNAL_SERVER_ERROR, "internal"},
};

static const struct kind *kind_of(const struct err *e)
{
    const struct kind *kind = kinds;

    while (kind->cause && kind->cause != err_for_caller(e))
        kind++;
    return kind;
}

static cJSON *describe(const char *code, const char *message)
{
    cJSON *error = cJSON_CreateObject();

    json_set_text(error, "code", code);
    json_set_text(error, "message", message);
    return error;
}

cJSON *error_to_json(const struct err *e)
{
    return describe(kind_of(e)->code, e->text);
}

static void refuse(struct exchange *exchange, unsigned status, const char *code,
                   const char *message)
{
    exchange_reply(exchange, status, json_wrap("error", describe(code, message)));
}

void exchange_fail(struct exchange *exchange, unsigned status, const char *code, const char *fmt,
                   ...)
{
    char message[1024];
    va_list args;

    va_start(args, fmt);
    vsnprintf(message, sizeof message, fmt, args);
    va_end(args);
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        exchange_add_header(exchange, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    (exchange->refuse ?: refuse)(exchange, status, code, message);
}

void exchange_fail_with(struct exchange *exchange, const struct err *e)
{
    exchange_fail(exchange, kind_of(e)->status, kind_of(e)->code, "%s", e->text);
}

void exchange_finish(struct exchange *exchange, unsigned status, cJSON *json,
                     const struct err *failure)
{
    if (failure) {
        cJSON_Delete(json);
        exchange_fail_with(exchange, failure);
    } else {
        exchange_reply(exchange, status, json);
    }
}
