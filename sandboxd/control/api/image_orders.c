/* What a caller may ask of a pull, an import or a build. */
#include "api/sandboxes.h"
#include "crypto/base64.h"
#include "images.h"
#include "protocol/build.h"

struct asked {
    struct builder_order order;
    char *policy, *user, *password, *encoding;
    const cJSON *resources, *dockerfile, *ignored, *script, *secrets;
};

#define AT(member) .offset = offsetof(struct asked, member)

static const struct field pull_fields[] = {
    {"reference", &field_text, AT(order.reference)},
    {"username", &field_text, AT(user)},
    {"password", &field_text, AT(password)},
    {"identity_token", &field_text, AT(order.identity)},
    {"ca", &field_text, AT(order.authorities)},
    {"policy", &field_text, AT(policy)},
    {0},
};

#define BUILD_FIELDS                                                               \
    {"policy", &field_text, AT(policy)}, {"resources", &field_any, AT(resources)}, \
        {"timeout", &field_duration, AT(order.timeout_ms), 1, MAX_DURATION_MS},    \
    {                                                                              \
        "encoding", &field_text, AT(encoding)                                      \
    }

static const struct field dockerfile_fields[] = {
    BUILD_FIELDS,
    {"file", &field_text, AT(order.recipe.path)},
    {"dockerfile", &field_any, AT(dockerfile)},
    {"dockerignore", &field_any, AT(ignored)},
    {"args", &field_env, AT(order.arguments)},
    {"target", &field_text, AT(order.target)},
    {"secrets", &field_any, AT(secrets)},
    {"no_cache", &field_flag, AT(order.skips_cache)},
    {0},
};

static const struct field script_fields[] = {
    BUILD_FIELDS,
    {"script", &field_any, AT(script)},
    {"from", &field_image, AT(order.base)},
    {"env", &field_env, AT(order.env)},
    {"workdir", &field_text, AT(order.directory)},
    {0},
};

static void asked_free(struct asked *asked)
{
    builder_order_free(&asked->order);
    free(asked->policy);
    free(asked->user);
    free(asked->password);
    free(asked->encoding);
}

#define auto_asked __attribute__((cleanup(asked_free)))

static int read_request(const cJSON *request, const struct field *fields, struct asked *asked,
                        struct err *e)
{
    struct reader r = {.e = e};

    if (fields_read(&r, fields, request, asked) == 0)
        return 0;
    err_recode(e, EINVAL);
    return reader_blame(&r);
}

/* Its sandboxes may be as large as one that the caller could create. */
static char *complete(const struct exchange *exchange, const cJSON *request, struct asked *asked,
                      struct builder_order *order, struct err *e)
{
    static const char *const choices[] = {"resources"};
    const char *name = asked->policy;
    const struct policy *named = settings_choose_policy(
        exchange->services->settings, exchange->tenant, exchange->is_root, &name, e);
    struct policy *policy = named ? policy_copy(named) : NULL;
    struct image_name image;
    bool is_allowed = policy && image_name_parse(exchange->subject, &image, e) == 0 &&
                      choices_amend(policy, request, choices, COUNT(choices), e) == 0 &&
                      (exchange->is_root || !asked->resources ||
                       choices_check(exchange, request, policy, named, NULL, e) == 0);

    if (is_allowed) {
        *order = asked->order;
        asked->order = (struct builder_order){0};
        order->tenant = mem_strdup(exchange->tenant);
        order->name = mem_strdup(image.text);
        order->is_roots = exchange->is_root && !asked->policy;
        order->millicores = policy->resources.millicores;
        order->pids = policy->resources.pids;
        order->memory = policy->resources.memory;
        order->disk = policy->resources.disk;
    }
    policy_free(policy);
    return is_allowed ? mem_strdup(name) : NULL;
}

static int read_pull(const cJSON *request, struct asked *asked, struct err *e)
{
    struct login login = {0};

    if (read_request(request, pull_fields, asked, e) < 0)
        return -1;
    if (!asked->order.reference)
        return err_set(e, EINVAL, "give a \"reference\", such as \"python:3.13\"");
    if (!asked->user != !asked->password || strchr(asked->user ?: "", ':'))
        return err_set(e, EINVAL, "give a \"username\" with no colon, along with a \"password\"");
    if (asked->user)
        login_set_password(&login, asked->user, span_of(asked->password));
    asked->order.auth = login.auth.data;
    return reference_parse(asked->order.reference, &(struct reference){0}, e);
}

char *order_pull(const struct exchange *exchange, const cJSON *request, struct builder_order *order,
                 struct err *e)
{
    auto_asked struct asked asked = {.order.verb = BUILDER_PULL};

    return read_pull(request, &asked, e) < 0 ? NULL : complete(exchange, request, &asked, order, e);
}

char *order_import(const struct exchange *exchange, struct builder_order *order, struct err *e)
{
    auto_asked struct asked asked = {.order.verb = BUILDER_IMPORT};

    return complete(exchange, NULL, &asked, order, e);
}

/* `value` may be NULL. */
static int read_bytes(const struct asked *asked, const cJSON *value, struct buf *bytes,
                      struct err *e)
{
    if (!value)
        return 0;
    if (!cJSON_IsString(value) || (asked->encoding && base64_decode(value->valuestring, bytes) < 0))
        return err_set(e, EINVAL, "\"%.100s\" must be text%s", value->string,
                       asked->encoding ? " in base64, as \"encoding\" says" : "");
    if (!asked->encoding)
        buf_add_text(bytes, value->valuestring);
    if (bytes->size > BUILD_MAX_DOCKERFILE)
        return err_set(e, E2BIG, "\"%.100s\" has more than 1MiB; put data in the context",
                       value->string);
    return 0;
}

static int read_secrets(struct asked *asked, struct err *e)
{
    const cJSON *secret;

    if (asked->secrets && !cJSON_IsObject(asked->secrets))
        return err_set(e, EINVAL, "\"secrets\" must be an object, of each id and its value");
    cJSON_ArrayForEach (secret, asked->secrets) {
        auto_buf struct buf value = {0};
        auto_buf struct buf encoded = {0};

        if (read_bytes(asked, secret, &value, e) < 0)
            return -1;
        base64_encode(buf_span(&value), &encoded);
        strings_add(&asked->order.secrets, secret->string);
        strings_add(&asked->order.secrets, buf_text(&encoded));
    }
    return 0;
}

static int read_build(const cJSON *request, struct asked *asked, struct err *e)
{
    struct builder_order *order = &asked->order;

    order->verb = json_get(request, "script") ? BUILDER_SCRIPT : BUILDER_DOCKERFILE;
    if (read_request(request, order->verb == BUILDER_SCRIPT ? script_fields : dockerfile_fields,
                     asked, e) < 0)
        return -1;
    if (asked->encoding && strcmp(asked->encoding, "base64") != 0)
        return err_set(e, EINVAL, "\"encoding\" can only be \"base64\"; leave it out for text");
    if (order->directory && *order->directory != '/')
        return err_set(e, EINVAL, "\"workdir\" needs a path that starts with /");
    order->recipe.has_dockerfile = asked->dockerfile != NULL;
    order->recipe.has_ignored = asked->ignored != NULL;
    if (read_bytes(asked, asked->dockerfile, &order->recipe.dockerfile, e) < 0 ||
        read_bytes(asked, asked->ignored, &order->recipe.ignored, e) < 0 ||
        read_bytes(asked, asked->script, &order->script, e) < 0)
        return -1;
    return read_secrets(asked, e);
}

char *order_build(const struct exchange *exchange, const cJSON *request,
                  struct builder_order *order, struct err *e)
{
    auto_asked struct asked asked = {0};

    return read_build(request, &asked, e) < 0 ? NULL
                                              : complete(exchange, request, &asked, order, e);
}
