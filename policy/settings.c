/* Gathering the daemon's settings from sandboxd.json, the environment and the flags. */
#include "settings.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>

#include "fields.h"
#include "io.h"
#include "text.h"

#define DEFAULT_MAX_SANDBOXES 50
#define DEFAULT_BASE_URL "https://api.anthropic.com"
#define MAX_SANDBOXES 10000
#define MAX_ENVIRONMENTS 64
#define MAX_HEADER_VALUE (4 * KiB)
#define KEY_PREFIX "sk-ant-"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The reader's context. */
struct loading {
    struct settings *settings;
    const char *config_dir;
    const char *default_policy;
};

static char *trimmed(struct span text)
{
    size_t mark = strlen(BYTE_ORDER_MARK);

    if (text.size >= mark && memcmp(text.data, BYTE_ORDER_MARK, mark) == 0)
        text = (struct span){text.data + mark, text.size - mark};
    while (text.size && isspace((unsigned char)*text.data))
        text = (struct span){text.data + 1, text.size - 1};
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return mem_copy(text.data, text.size);
}

/* NULL if the variable is not set, or is blank. */
static char *variable(const char *name)
{
    const char *value = getenv(name);
    char *text = trimmed(span_of(value ? value : ""));

    if (*text)
        return text;
    free(text);
    return NULL;
}

/* For whatever goes into an HTTP request. No message here repeats the text, which may be a key. */
static int check_visible(const char *text, struct err *e)
{
    if (strlen(text) > MAX_HEADER_VALUE)
        return err_set(e, EINVAL, "the value is longer than %llu bytes", MAX_HEADER_VALUE);
    for (size_t i = 0; text[i]; i++)
        if (text[i] <= ' ' || text[i] > '~')
            return err_set(e, EINVAL,
                           "character %zu is a space, a line break or not ASCII; give the value "
                           "alone, in visible ASCII",
                           i + 1);
    return 0;
}

static bool looks_like_key(const char *text)
{
    return strncmp(text, KEY_PREFIX, strlen(KEY_PREFIX)) == 0;
}

/* An id also becomes a segment of a URL's path, and is logged. */
static int check_id(const char *id, struct err *e)
{
    if (looks_like_key(id))
        return err_set(e, EINVAL, "this is a key; give the environment's id, which starts env_");
    if (!name_valid(id))
        return err_set(e, EINVAL, "not an environment's id; write " NAME_RULE);
    return 0;
}

static int add_policy(const struct loading *loading, const char *name, struct err *e)
{
    struct settings *settings = loading->settings;

    if (settings_policy(settings, name))
        return 0;

    struct policy *policy = policy_load(loading->config_dir, name, e);
    if (!policy)
        return -1;
    settings->policies =
        mem_resize(settings->policies, settings->policy_count + 1, sizeof *settings->policies);
    settings->policies[settings->policy_count++] = (struct named_policy){mem_strdup(name), policy};
    return 0;
}

static struct environment *add_environment(const struct loading *loading)
{
    struct settings *settings = loading->settings;
    size_t index = settings->environment_count++;

    settings->environments =
        mem_resize(settings->environments, index + 1, sizeof *settings->environments);
    settings->environments[index] =
        (struct environment){.policy = mem_strdup(loading->default_policy)};
    return &settings->environments[index];
}

static int read_id(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    const struct settings *settings = ((struct loading *)r->context)->settings;

    if (field_text.read(r, field, value, slot) < 0 || check_id(value->valuestring, r->e) < 0)
        return -1;
    for (size_t i = 0; i + 1 < settings->environment_count; i++)
        if (strcmp(settings->environments[i].id, value->valuestring) == 0)
            return err_set(r->e, EINVAL, "environments[%zu] has the same id; list it once", i);
    return 0;
}

static int read_key_file(struct reader *r, const struct field *field, const cJSON *value,
                         void *slot)
{
    auto_buf struct buf text = {0};
    char **key = slot;

    if (!cJSON_IsString(value) || !*value->valuestring)
        return reader_expected(r, "the path of a file that holds the key");
    if (looks_like_key(value->valuestring))
        return err_set(r->e, EINVAL, "this is a key; put it in a file, and write that file's path");

    auto_free char *path = config_beside(r->file, value->valuestring);
    if (io_read_file(AT_FDCWD, path, 2 * MAX_HEADER_VALUE, &text) < 0)
        return err_sys(r->e, "cannot read %s", path);
    if (strlen(buf_text(&text)) != text.size)
        return err_set(r->e, EINVAL, "%s is UTF-16 or not text; save the key as UTF-8", path);
    *key = trimmed(buf_span(&text));
    if (!**key)
        return err_set(r->e, EINVAL, "%s is empty; put the environment's key in it", path);
    return check_visible(*key, r->e) < 0 ? err_wrap(r->e, "%s", path) : 0;
}

static int read_policy(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    char **name = slot;

    if (field_text.read(r, field, value, slot) < 0)
        return -1;
    if (policy_is_file(*name)) {
        free(*name);
        *name = config_beside(r->file, value->valuestring);
    }
    return add_policy(r->context, *name, r->e);
}

static int read_tenant(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    if (cJSON_IsString(value) && strcmp(value->valuestring, "default") == 0)
        return 0;
    return err_set(r->e, ENOTSUP, NOT_SUPPORTED " tenants other than \"default\"; remove the key");
}

static const struct field_type id = {.read = read_id};
static const struct field_type key_file = {.read = read_key_file};
static const struct field_type policy = {.read = read_policy};
static const struct field_type tenant = {.read = read_tenant};

static const struct field environment_fields[] = {
    {"id", &id, .offset = offsetof(struct environment, id)},
    {"key_file", &key_file, .offset = offsetof(struct environment, key)},
    {"policy", &policy, .offset = offsetof(struct environment, policy)},
    {"tenant", .type = &tenant},
    {"webhook_secret_file", .type = NULL},
    {0},
};

static int read_environment(struct reader *r, const cJSON *value, void *state)
{
    const struct loading *loading = r->context;

    if (loading->settings->environment_count == MAX_ENVIRONMENTS)
        return err_set(r->e, E2BIG, "too many environments; list at most %d", MAX_ENVIRONMENTS);

    struct environment *environment = add_environment(loading);
    if (fields_read(r, environment_fields, value, environment) < 0)
        return -1;
    if (!environment->id || !environment->key)
        return err_set(r->e, EINVAL, "\"%s\" is missing; write both \"id\" and \"key_file\"",
                       environment->id ? "key_file" : "id");
    return 0;
}

static int read_environments(struct reader *r, const struct field *field, const cJSON *value,
                             void *slot)
{
    if (!cJSON_IsArray(value))
        return reader_expected(r, "a list of environments, in [ ]");
    return reader_each(r, value, read_environment, NULL);
}

static const struct field_type environments = {.read = read_environments};

static const struct field settings_fields[] = {
    {"$schema", .type = &field_comment},
    {"max_sandboxes", &field_count, .offset = offsetof(struct settings, max_sandboxes), 1,
     MAX_SANDBOXES},
    {"environments", .type = &environments},
    {"listen", .type = NULL},
    {"webhook_listen", .type = NULL},
    {"tls", .type = NULL},
    {"routes", .type = NULL},
    {"tenants", .type = NULL},
    {"gateway", .type = NULL},
    {"store", .type = NULL},
    {"fleet", .type = NULL},
    {0},
};

static int load_file(struct loading *loading, struct err *e)
{
    auto_free char *path = mem_printf("%s/sandboxd.json", loading->config_dir);
    struct reader r = {.file = path, .context = loading, .e = e};

    if (!config_exists(path))
        return 0;

    auto_json cJSON *document = config_read(path, e);
    if (!document)
        return -1;
    return fields_read(&r, settings_fields, document, loading->settings) < 0 ? reader_blame(&r) : 0;
}

static int load_environment(const struct loading *loading, struct err *e)
{
    static const char id_name[] = "ANTHROPIC_ENVIRONMENT_ID";
    static const char key_name[] = "ANTHROPIC_ENVIRONMENT_KEY";
    auto_free char *given_id = variable(id_name);
    auto_free char *given_key = variable(key_name);

    if (!given_id && !given_key)
        return 0;
    if (!given_id || !given_key)
        return err_set(e, EINVAL, "%s is set but %s is not; set both, or neither",
                       given_id ? id_name : key_name, given_id ? key_name : id_name);
    if (check_id(given_id, e) < 0)
        return err_wrap(e, "%s", id_name);
    if (check_visible(given_key, e) < 0)
        return err_wrap(e, "%s", key_name);

    struct environment *environment = add_environment(loading);
    environment->id = mem_strdup(given_id);
    environment->key = mem_strdup(given_key);
    return 0;
}

/* Paths are appended to it and it is logged, so it can have neither a query nor a password. */
static bool base_url_valid(const char *url)
{
    if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
        return false;

    const char *host = strchr(url, '/') + 2;
    return strcspn(host, ":/") > 0 && !strpbrk(host, "?#@");
}

static int load_base_url(struct settings *settings, struct err *e)
{
    char *url = variable("ANTHROPIC_BASE_URL");

    settings->base_url = url = url ? url : mem_strdup(DEFAULT_BASE_URL);
    if (check_visible(url, e) < 0)
        return err_wrap(e, "ANTHROPIC_BASE_URL");
    if (!base_url_valid(url))
        return err_set(e, EINVAL,
                       "ANTHROPIC_BASE_URL: not an http or https URL with no user, query or "
                       "fragment; write it like " DEFAULT_BASE_URL);
    for (size_t length = strlen(url); url[length - 1] == '/'; length--)
        url[length - 1] = '\0';
    return 0;
}

static int load_worker_id(struct settings *settings, struct err *e)
{
    char host[HOST_NAME_MAX + 1] = "", random[ID_LENGTH + 1];

    settings->worker_id = variable("ANTHROPIC_WORKER_ID");
    if (settings->worker_id)
        return check_visible(settings->worker_id, e) < 0 ? err_wrap(e, "ANTHROPIC_WORKER_ID") : 0;
    if (gethostname(host, sizeof host) < 0)
        return err_sys(e, "cannot get the host's name");
    id_generate(random);
    settings->worker_id = mem_printf("%s-%.8s", name_valid(host) ? host : "sandboxd", random);
    return 0;
}

struct settings *settings_load(const char *config_dir, const struct settings_flags *flags,
                               struct err *e)
{
    struct settings *settings = mem_new(struct settings);
    struct loading loading = {settings, config_dir, flags->policy ? flags->policy : "default"};

    settings->max_sandboxes = DEFAULT_MAX_SANDBOXES;
    settings->max_idle_ms = flags->max_idle_ms;
    if (add_policy(&loading, loading.default_policy, e) < 0 || load_file(&loading, e) < 0 ||
        (settings->environment_count == 0 && load_environment(&loading, e) < 0) ||
        load_base_url(settings, e) < 0 || load_worker_id(settings, e) < 0) {
        settings_free(settings);
        return NULL;
    }
    return settings;
}

const struct policy *settings_policy(const struct settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->policy_count; i++)
        if (strcmp(settings->policies[i].name, name) == 0)
            return settings->policies[i].policy;
    return NULL;
}

void settings_free(struct settings *settings)
{
    if (!settings)
        return;
    for (size_t i = 0; i < settings->environment_count; i++) {
        free(settings->environments[i].id);
        free(settings->environments[i].key);
        free(settings->environments[i].policy);
    }
    for (size_t i = 0; i < settings->policy_count; i++) {
        free(settings->policies[i].name);
        policy_free(settings->policies[i].policy);
    }
    free(settings->environments);
    free(settings->policies);
    free(settings->base_url);
    free(settings->worker_id);
    free(settings);
}
