#include "credentials.h"

#include <fcntl.h>

#include "base/io.h"
#include "crypto/base64.h"
#include "reference.h"

#define MAX_FILE (1 * MiB)

/* How closely a key, HOST[/NAMESPACE] or the URL of older versions, fits; 0 for not at all. */
static size_t closeness(const char *key, const struct reference *reference)
{
    const char *scheme_end = strstr(key, "://");
    const char *start = scheme_end ? scheme_end + strlen("://") : key;
    auto_free char *host = mem_copy(start, strcspn(start, "/"));
    const char *path = start + strlen(host);

    if (strcasecmp(registry_host(host), reference->host) != 0)
        return 0;
    if (scheme_end || !*path)
        return 1;

    return path_below(path + 1, reference->repository) ? strlen(path) : 0;
}

static const cJSON *closest(const cJSON *entries, const struct reference *reference)
{
    const cJSON *entry, *chosen = NULL;
    size_t best = 0;

    cJSON_ArrayForEach (entry, entries) {
        bool is_filled = cJSON_IsString(entry) || *(json_get_text(entry, "auth") ?: "") ||
                         *(json_get_text(entry, "identitytoken") ?: "");
        size_t fit = entry->string && is_filled ? closeness(entry->string, reference) : 0;

        if (fit > best) {
            best = fit;
            chosen = entry;
        }
    }
    return chosen;
}

static bool is_empty(const struct login *login)
{
    return !login->auth.size && !login->identity.size;
}

/* A store that fails is passed over: it is asked about every registry, and most need no login. */
int credentials_choose(const cJSON *file, const struct reference *reference, struct login *login,
                       struct err *e)
{
    const char *helper = cJSON_GetStringValue(closest(json_get(file, "credHelpers"), reference));
    const char *store = json_get_text(file, "credsStore");
    const cJSON *entry = closest(json_get(file, "auths"), reference);

    if (helper && *helper)
        return credential_helper_ask(helper, reference->host, login, e);
    if (!helper && store && *store)
        credential_helper_ask(store, reference->host, login, &(struct err){0});
    if (is_empty(login)) {
        buf_add_text(&login->auth, json_get_text(entry, "auth") ?: "");
        buf_add_text(&login->identity, json_get_text(entry, "identitytoken") ?: "");
    }
    return 0;
}

void login_set_password(struct login *login, const char *user, struct span password)
{
    auto_buf struct buf pair = {0};

    buf_printf(&pair, "%s:%.*s", user, (int)password.size, password.data);
    base64_encode(buf_span(&pair), &login->auth);
}

void login_free(struct login *login)
{
    buf_free(&login->auth);
    buf_free(&login->identity);
}

static void add_path(struct strings *paths, const char *directory, const char *rest)
{
    if (directory)
        strings_take(paths, mem_printf("%s/%s", directory, rest));
}

/* In the order of containers-auth.json(5). */
static void list_files(struct strings *paths)
{
    if (variable_get("XDG_RUNTIME_DIR"))
        add_path(paths, variable_get("XDG_RUNTIME_DIR"), "containers/auth.json");
    else
        strings_add(paths, "/run/containers/0/auth.json");
    if (variable_get("XDG_CONFIG_HOME"))
        add_path(paths, variable_get("XDG_CONFIG_HOME"), "containers/auth.json");
    else
        add_path(paths, variable_get("HOME"), ".config/containers/auth.json");
    if (variable_get("DOCKER_CONFIG"))
        add_path(paths, variable_get("DOCKER_CONFIG"), "config.json");
    else
        add_path(paths, variable_get("HOME"), ".docker/config.json");
}

static int search_file(const char *path, const struct reference *reference, struct login *login,
                       struct err *e)
{
    auto_buf struct buf text = {0};

    if (io_read_file(AT_FDCWD, path, MAX_FILE, &text) < 0)
        return err_sys(e, "read %s", path);
    if (text.size == 0)
        return 0;

    /* The parser's own message might quote a secret. */
    auto_json cJSON *file = json_parse(buf_span(&text), JSON_FILE, &(struct err){0});
    if (!file)
        return err_set(e, EINVAL, "%s is not JSON; mend or remove it", path);
    return credentials_choose(file, reference, login, e);
}

int login_find(const struct reference *reference, struct login *login, struct err *e)
{
    auto_strings struct strings paths = {0};
    const char *named = variable_get("REGISTRY_AUTH_FILE");

    if (named)
        return search_file(named, reference, login, e);
    list_files(&paths);
    for (size_t i = 0; i < paths.count && is_empty(login); i++)
        if (search_file(paths.items[i], reference, login, e) < 0 && e->code != ENOENT)
            return -1;
    return 0;
}
