#include <microhttpd.h>

#include "exchange.h"

static const struct route routes[] = {
    {"POST", "/webhook", receive_webhook, LISTENER_LOCAL | LISTENER_NETWORK | LISTENER_WEBHOOK},
    {"GET", "/healthz", show_health, LISTENER_LOCAL | LISTENER_NETWORK},
    {"GET", "/metrics", show_metrics, LISTENER_LOCAL | LISTENER_NETWORK},
    {"GET", "/v1/sandboxes", list_sandboxes, LISTENER_LOCAL},
    {"GET", "/v1/sandboxes/*", show_sandbox, LISTENER_LOCAL},
    {"DELETE", "/v1/sandboxes/*", delete_sandbox, LISTENER_LOCAL},
    {"GET", "/v1/sandboxes/*/logs", show_sandbox_log, LISTENER_LOCAL},
    {"GET", "/v1/sessions", list_sessions, LISTENER_LOCAL},
    {"POST", "/v1/sessions/*/stop", stop_session, LISTENER_LOCAL},
    {"POST", "/v1/drain", drain_host, LISTENER_LOCAL},
};

static bool matches(const char *pattern, const char *path, struct span *subject)
{
    *subject = span_of("");
    for (; *pattern; pattern++) {
        if (*pattern == '*') {
            *subject = (struct span){path, strcspn(path, "/")};
            path += subject->size;
            if (subject->size == 0)
                return false;
        } else if (*pattern != *path++) {
            return false;
        }
    }
    return *path == '\0';
}

const struct route *route_find(struct exchange *exchange, const char *method, const char *path)
{
    bool path_known = false;
    struct span subject;

    for (size_t i = 0; i < COUNT(routes); i++) {
        if (!(routes[i].listeners & exchange->listener) || !matches(routes[i].path, path, &subject))
            continue;
        path_known = true;
        if (strcmp(routes[i].method, method) != 0)
            continue;

        exchange->subject = mem_copy(subject.data, subject.size);
        size_t size = MHD_http_unescape(exchange->subject);
        if (size == strlen(exchange->subject))
            return &routes[i];
        exchange_fail(exchange, MHD_HTTP_BAD_REQUEST, "bad_request", "the path holds a NUL");
        return NULL;
    }
    if (path_known)
        exchange_fail(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "method_not_allowed",
                      "%s does not take %s", path, method);
    else if (exchange->listener == LISTENER_NETWORK && strncmp(path, "/v1/", 4) == 0)
        exchange_fail(exchange, MHD_HTTP_UNAUTHORIZED, "unauthorized",
                      "this version serves the API on its local socket alone");
    else
        exchange_fail(exchange, MHD_HTTP_NOT_FOUND, "not_found", "there is no route %s", path);
    return NULL;
}
