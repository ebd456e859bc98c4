#include "rules/inject.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "crypto/base64.h"
#include "match.h"
#include "rules/scrub.h"

#define MAX_INJECTED (64 * KiB)

/* What the rules make of one request. */
struct plan {
    const struct outbound *outbound;
    struct strings *secrets; /* NULL if it only judges */
    struct strings set;      /* a name, its value, the next name, and so on */
    struct strings dropped;  /* names */
};

/* Some servers take '_' for '-'. */
static bool is_same_name(const char *a, const char *b)
{
    for (; *a && *b; a++, b++)
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b) &&
            !(strchr("_-", *a) && strchr("_-", *b)))
            return false;
    return *a == *b;
}

static bool is_credential(const char *name, const char *template)
{
    static const char *const words[] = {"auth", "key", "token", "secret", "password", "cookie"};

    for (size_t i = 0; i < COUNT(words); i++)
        if (strcasestr(name, words[i]))
            return true;
    return template_has_secret(template);
}

static void keep_secret(struct plan *plan, const char *text)
{
    if (strlen(text) >= SCRUB_MIN_SIZE)
        strings_add_once(plan->secrets, text);
}

static int read_and_keep(const char *name, struct buf *value, void *context, struct err *e)
{
    struct plan *plan = context;
    size_t start = value->size;

    if (start > MAX_INJECTED)
        return err_set(e, E2BIG, "its headers would pass %lluKiB", MAX_INJECTED / KiB);
    if (plan->outbound->read_secret(name, value, plan->outbound->context, e) < 0)
        return -1;
    keep_secret(plan, value->data + start);
    return 0;
}

/* A credential that a rule gives as plain text is its last word, as after "Bearer". */
static int expand(struct plan *plan, const char *name, const char *template, struct buf *value,
                  struct err *e)
{
    const char *space = strrchr(template, ' ');

    if (is_credential(name, template) && !template_has_secret(template))
        keep_secret(plan, space ? space + 1 : template);
    return template_expand(template, read_and_keep, plan, value, e);
}

static int set_header(struct plan *plan, const char *name, const char *value, struct err *e)
{
    struct strings *set = &plan->set;
    size_t at = 0, size = 0;

    while (at < set->count && !is_same_name(set->items[at], name))
        at += 2;
    if (at == set->count) {
        strings_add(set, name);
        strings_add(set, "");
        strings_add(&plan->dropped, name);
    }
    mem_replace(&set->items[at + 1], value);
    for (size_t i = 0; i < set->count; i++)
        size += strlen(set->items[i]);
    return size > MAX_INJECTED
               ? err_set(e, E2BIG, "its headers would pass %lluKiB", MAX_INJECTED / KiB)
               : 0;
}

static int set_basic(struct plan *plan, const struct request_rule *rule, struct err *e)
{
    static const char scheme[] = "Basic ";
    auto_buf struct buf login = {0}, value = {0};

    if (expand(plan, "user", rule->user, &login, e) < 0)
        return -1;
    buf_add_text(&login, ":");
    if (expand(plan, "password", rule->password, &login, e) < 0)
        return -1;
    buf_add_text(&value, scheme);
    base64_encode(buf_span(&login), &value);
    keep_secret(plan, value.data + strlen(scheme));
    return set_header(plan, "Authorization", value.data, e);
}

static int apply(struct plan *plan, const struct request_rule *rule, struct err *e)
{
    for (size_t i = 0; i < rule->headers.count; i += 2) {
        const char *name = rule->headers.items[i];
        auto_buf struct buf value = {0};

        if (expand(plan, name, rule->headers.items[i + 1], &value, e) < 0 ||
            set_header(plan, name, buf_text(&value), e) < 0)
            return -1;
    }
    return rule->user ? set_basic(plan, rule, e) : 0;
}

/* Whether the rule matches or not: the host must not be usable with somebody else's account. */
static void drop_own_credentials(struct plan *plan, const struct request_rule *rule)
{
    bool has_one = rule->user != NULL;

    for (size_t i = 0; i < rule->headers.count; i += 2) {
        if (is_credential(rule->headers.items[i], rule->headers.items[i + 1])) {
            strings_add_once(&plan->dropped, rule->headers.items[i]);
            has_one = true;
        }
    }
    if (has_one) {
        strings_add_once(&plan->dropped, "Authorization");
        strings_add_once(&plan->dropped, "X-Api-Key");
    }
}

static bool holds(const struct request_rule *rule, struct candidate *candidate)
{
    if (!candidate_matches(candidate, &rule->match, rule->refuses ? DOUBT_MATCHES : DOUBT_FAILS))
        return false;
    for (size_t i = 0; i < rule->exception_count; i++)
        if (candidate_matches(candidate, &rule->exceptions[i],
                              rule->refuses ? DOUBT_FAILS : DOUBT_MATCHES))
            return false;
    return true;
}

static struct verdict follow_rules(struct plan *plan, struct candidate *candidate)
{
    const struct outbound *outbound = plan->outbound;
    const struct network *network = outbound->network;
    const struct request_rule *rule = NULL;
    auto_buf struct buf applied = {0};
    struct err e = {0};

    while ((
        rule = network_next_rule(network, rule, outbound->host, outbound->names, outbound->port))) {
        size_t index = (size_t)(rule - network->rules);
        bool has_scheme = outbound->is_granted || rule->is_for_http != outbound->is_tls;

        drop_own_credentials(plan, rule);
        if (!(rule->refuses || has_scheme) || !holds(rule, candidate))
            continue;
        if (rule->refuses && outbound->is_granted)
            return verdict_of(false, "a worker may use only the routes of its own session");
        if (rule->refuses)
            return verdict_of(false, "the policy's inject[%zu] refuses it", index);
        if (plan->secrets && apply(plan, rule, &e) < 0)
            return verdict_of(false, "inject[%zu]: %s", index, e.text);
        buf_printf(&applied, "%sinject[%zu]", applied.size ? ", " : "", index);
    }
    return verdict_of(true, "%s", applied.size ? applied.data : "no rule matches");
}

static struct verdict make_plan(struct plan *plan)
{
    static const char *const forbidden[] = {"TRACE", "TRACK", "CONNECT"};
    struct candidate candidate = {.request = plan->outbound->request};

    for (size_t i = 0; i < COUNT(forbidden); i++)
        if (strcasecmp(candidate.request->method, forbidden[i]) == 0)
            return verdict_of(false, "%s is never sent to a host that has rules", forbidden[i]);

    struct verdict verdict = follow_rules(plan, &candidate);
    if (candidate.trouble)
        verdict = verdict_of(false, "%s", candidate.trouble);
    candidate_free(&candidate);
    return verdict;
}

static void plan_free(struct plan *plan)
{
    strings_free(&plan->set);
    strings_free(&plan->dropped);
}

struct verdict inject_judge(const struct outbound *outbound)
{
    struct plan plan = {.outbound = outbound};
    const struct verdict verdict = make_plan(&plan);

    plan_free(&plan);
    return verdict;
}

static bool is_passed_on(const struct plan *plan, const char *name)
{
    /* The last three would have the server act on another method than the rules saw. */
    static const char *const never[] = {"Content-Length",         "Transfer-Encoding",
                                        "Proxy-Authorization",    "X-HTTP-Method",
                                        "X-HTTP-Method-Override", "X-Method-Override"};

    for (size_t i = 0; i < COUNT(never); i++)
        if (is_same_name(name, never[i]))
            return false;
    for (size_t i = 0; i < plan->dropped.count; i++)
        if (is_same_name(name, plan->dropped.items[i]))
            return false;
    return !header_is_for_connection(name);
}

static void write_head(const struct plan *plan, bool upgrades, struct buf *head)
{
    const struct outbound *outbound = plan->outbound;
    const struct http_request *request = outbound->request;
    const struct strings *own = &request->headers;
    bool is_usual_port = outbound->port == (outbound->is_tls ? 443 : 80);
    auto_free char *host = host_authority(outbound->host, is_usual_port ? 0 : outbound->port);

    buf_printf(head, "%s %s%s HTTP/1.%d\r\nHost: %s\r\n", request->method, outbound->base_path,
               request->target, !request->is_old, host);
    for (size_t i = 0; i < own->count; i += 2)
        if (is_passed_on(plan, own->items[i]))
            buf_printf(head, "%s: %s\r\n", own->items[i], own->items[i + 1]);
    for (size_t i = 0; i < plan->set.count; i += 2)
        buf_printf(head, "%s: %s\r\n", plan->set.items[i], plan->set.items[i + 1]);
    if (request->framing == HTTP_LENGTH)
        buf_printf(head, "Content-Length: %" PRIu64 "\r\n", request->length);
    if (request->framing == HTTP_CHUNKED)
        buf_add_text(head, "Transfer-Encoding: chunked\r\n");
    if (upgrades)
        buf_add_text(head, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    else if (request->is_last)
        buf_add_text(head, "Connection: close\r\n");
    buf_add_text(head, "\r\n");
}

void inject(const struct outbound *outbound, struct injection *injection)
{
    const struct http_request *request = outbound->request;
    struct plan plan = {.outbound = outbound, .secrets = &injection->secrets};

    injection->verdict = make_plan(&plan);
    /* Any other protocol, such as HTTP/2, could carry requests that no rule sees. */
    injection->may_upgrade = request->wants_upgrade && !request->length &&
                             request->framing != HTTP_CHUNKED &&
                             http_header_lists(&request->headers, "Upgrade", "websocket");
    /* A compressed reply could not be scrubbed. */
    if (injection->secrets.count) {
        set_header(&plan, "Accept-Encoding", "identity", &(struct err){0});
        strings_add(&plan.dropped, "Sec-WebSocket-Extensions");
    }
    if (injection->verdict.allowed)
        write_head(&plan, injection->may_upgrade, &injection->head);
    plan_free(&plan);
}

void injection_free(struct injection *injection)
{
    buf_free(&injection->head);
    strings_free(&injection->secrets);
    *injection = (struct injection){0};
}
