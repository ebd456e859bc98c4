/* Finding a policy, and following what it extends. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "builtin.h"
#include "format.h"

#define MAX_CHAIN 16
#define DEFAULT "default"

/* One document. The policy that was asked for comes first in a chain, then what it extends. */
struct link {
    char *label; /* the file's path, or a built-in policy's description */
    cJSON *document;
    struct stat identity; /* zeros for a built-in policy */
};

struct chain {
    const char *config_dir;
    struct link links[MAX_CHAIN + 1]; /* with the built-in default, which ends every chain */
    size_t count;
};

static void chain_free(struct chain *chain)
{
    for (size_t i = 0; i < chain->count; i++) {
        free(chain->links[i].label);
        cJSON_Delete(chain->links[i].document);
    }
}

#define auto_chain __attribute__((cleanup(chain_free)))

/* ".json" or ".jsonc" at the end of `file`, or NULL. */
static const char *find_suffix(const char *file)
{
    const char *dot = strrchr(file, '.');

    return dot && (strcmp(dot, ".json") == 0 || strcmp(dot, ".jsonc") == 0) ? dot : NULL;
}

bool policy_is_file(const char *reference)
{
    return find_suffix(reference) || !name_valid(reference);
}

int policy_find_file(const char *config_dir, const char *name, char **path, struct err *e)
{
    auto_free char *dir = mem_printf("%s/policies", config_dir);

    return config_find(dir, name, path, e);
}

int policy_names(const char *config_dir, struct strings *names, struct err *e)
{
    auto_free char *path = mem_printf("%s/policies", config_dir);
    auto_strings struct strings files = {0};

    if (io_list_dir(AT_FDCWD, path, &files) < 0 && errno != ENOENT)
        return err_sys(e, "cannot list %s", path);
    for (const struct builtin_policy *builtin = builtin_policies; builtin->name; builtin++)
        strings_add(names, builtin->name);
    for (size_t i = 0; i < files.count; i++) {
        const char *suffix = find_suffix(files.items[i]);
        auto_free char *name =
            suffix ? mem_copy(files.items[i], (size_t)(suffix - files.items[i])) : NULL;

        if (name && !policy_is_file(name))
            strings_add_once(names, name);
    }
    strings_sort(names);
    return 0;
}

static int unknown_name(const char *config_dir, const char *name, struct err *e)
{
    auto_strings struct strings names = {0};

    if (policy_names(config_dir, &names, e) < 0)
        return -1;

    const char *closest = text_closest(name, (const char *const *)names.items, names.count);
    err_set(e, ENOENT, "no policy is named \"%s\"", name);
    if (closest)
        return err_remedy(e, "did you mean \"%s\"?", closest);
    return err_remedy(e, "see `sandboxd policy ls`, or write ./%s for a file", name);
}

/* Where a link came from: the `extends` of the one before, or the caller. */
static int blame_reference(const struct chain *chain, struct err *e)
{
    if (chain->count == 0)
        return -1;

    const struct link *last = &chain->links[chain->count - 1];
    const cJSON *extends = json_get(last->document, "extends");
    return err_wrap(e, "%s:%u: extends", last->label,
                    json_line(extends ? extends : last->document));
}

static int add_builtin(struct chain *chain, const struct builtin_policy *builtin, struct err *e)
{
    struct link *link = &chain->links[chain->count++];

    link->label = mem_printf("(built-in %s)", builtin->name);
    link->document = config_parse(link->label, span_of(builtin->text), e);
    return link->document ? 0 : -1;
}

static const struct link *find_link(const struct chain *chain, const char *path)
{
    struct stat identity;

    if (stat(path, &identity) < 0)
        return NULL;
    for (const struct link *link = chain->links; link < chain->links + chain->count; link++)
        if (link->identity.st_dev == identity.st_dev && link->identity.st_ino == identity.st_ino)
            return link;
    return NULL;
}

static int add_file(struct chain *chain, const char *path, struct err *e)
{
    struct stat identity;

    if (find_link(chain, path)) {
        err_set(e, ELOOP, "a cycle leads back to %s; give the most basic policy \"extends\": null",
                path);
        return blame_reference(chain, e);
    }
    if (stat(path, &identity) < 0) {
        err_sys(e, "cannot read %s", path);
        return blame_reference(chain, e);
    }

    cJSON *document = config_read(path, e);
    chain->links[chain->count++] = (struct link){mem_strdup(path), document, identity};
    return document ? 0 : -1;
}

/*
 * The operator's file comes before the built-in policy of the same name, except where that file
 * extends its own name, or is the default and is met again by way of what it extends.
 */
static int add_named(struct chain *chain, const char *name, struct err *e)
{
    const struct builtin_policy *builtin = builtin_find(name);
    auto_free char *path = NULL;

    if (policy_find_file(chain->config_dir, name, &path, e) < 0)
        return -1;

    const struct link *met = path ? find_link(chain, path) : NULL;
    bool shadowed = met && (met + 1 == chain->links + chain->count || strcmp(name, DEFAULT) == 0);

    if (builtin && (!path || shadowed))
        return add_builtin(chain, builtin, e);
    if (path)
        return add_file(chain, path, e);
    unknown_name(chain->config_dir, name, e);
    return blame_reference(chain, e);
}

static int add_reference(struct chain *chain, const char *reference, struct err *e)
{
    if (chain->count == MAX_CHAIN) {
        err_set(e, ELOOP, "more than %d policies extend one another; merge some", MAX_CHAIN);
        return blame_reference(chain, e);
    }
    if (!policy_is_file(reference))
        return add_named(chain, reference, e);

    const char *from = chain->count ? chain->links[chain->count - 1].label : "";
    auto_free char *path = config_beside(from, reference);
    return add_file(chain, path, e);
}

/* NULL at the end of a chain. An `extends` of the wrong type is reported when its keys are read. */
static const char *parent_of(const cJSON *document)
{
    const cJSON *extends = json_get(document, "extends");
    const char *parent = extends ? cJSON_GetStringValue(extends) : DEFAULT;

    return parent && *parent ? parent : NULL;
}

static int apply(struct policy *policy, const char *file, const cJSON *document, struct err *e)
{
    struct reader r = {.file = file, .e = e};

    return fields_read(&r, policy_fields, document, policy) < 0 ? reader_blame(&r) : 0;
}

/* Lays each document over those that it extends, and all of them over the built-in default. */
static struct policy *resolve(struct chain *chain, struct err *e)
{
    struct policy *policy = mem_new(struct policy);
    int status = add_builtin(chain, builtin_find(DEFAULT), e);

    for (size_t i = chain->count; status == 0 && i-- > 0;)
        status = apply(policy, chain->links[i].label, chain->links[i].document, e);
    if (status == 0)
        return policy;
    policy_free(policy);
    return NULL;
}

struct policy *policy_load(const char *config_dir, const char *reference, struct err *e)
{
    auto_chain struct chain chain = {.config_dir = config_dir};

    if (!*reference) {
        err_set(e, EINVAL, "the policy is empty text; give a name or a file");
        return NULL;
    }
    for (; reference; reference = parent_of(chain.links[chain.count - 1].document))
        if (add_reference(&chain, reference, e) < 0)
            return NULL;

    struct policy *policy = resolve(&chain, e);
    for (size_t i = 0; policy && i < chain.count; i++) {
        if (strcmp(chain.links[i].label, chain.links[chain.count - 1].label) == 0)
            continue;
        policy->chosen.network |= json_get(chain.links[i].document, "network") != NULL;
        policy->chosen.resources |= json_get(chain.links[i].document, "resources") != NULL;
    }
    return policy;
}

int policy_amend(struct policy *policy, const cJSON *document, struct err *e)
{
    struct reader r = {.context = &policy->requested, .e = e};

    if (json_get(document, "user"))
        policy->requested.user = !cJSON_IsNull(json_get(document, "user"));
    return fields_read(&r, policy_fields, document, policy) < 0 ? reader_blame(&r) : 0;
}

struct policy *policy_from_json(const cJSON *resolved, struct err *e)
{
    auto_chain struct chain chain = {0};
    struct policy *policy = resolve(&chain, e);

    if (!policy || apply(policy, NULL, resolved, e) == 0)
        return policy;
    policy_free(policy);
    return NULL;
}
