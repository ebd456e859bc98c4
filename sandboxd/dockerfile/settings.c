/* The instructions that change no file. */
#include "base/text.h"
#include "base/units.h"
#include "plan.h"
#include "protocol/fetch.h"

#define MAX_ARGUMENTS (256 * KiB)
#define MAX_VOLUMES 1024
#define MAX_PORTS 4096

static size_t size_of(const struct strings *list)
{
    size_t size = 0;

    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->items[i]) + 1;
    return size;
}

static int assign(const struct step *step, struct strings *list, const char *assignment,
                  size_t most)
{
    strings_set_variable(list, assignment);
    if (size_of(list) <= most)
        return 0;
    return err_set(step->e, EFBIG,
                   "together with the earlier ones, these have more than %s; put some in a file",
                   size_format(most).text);
}

static int declare(const struct step *step, const char *word)
{
    struct plan *plan = step->plan;
    auto_free char *name = mem_copy(word, strcspn(word, "="));
    const char *written = word[strlen(name)] ? word + strlen(name) + 1 : NULL;
    const char *given = variable_find(&plan->given, name);
    auto_free char *fallback =
        written && !given ? word_expand(written, &step->scope, step->e) : NULL;
    const char *value = given ?: fallback ?: variable_find(&plan->globals, name);

    if (!*name)
        return err_set(step->e, EINVAL,
                       "write ARG NAME or ARG NAME=VALUE, with no space around the =");
    if (written && !given && !fallback)
        return -1;

    auto_free char *assignment = mem_printf("%s=%s", name, value ?: "");
    return value ? assign(step, step->stage ? &step->stage->arguments : &plan->globals, assignment,
                          MAX_ARGUMENTS)
                 : 0;
}

int set_argument(const struct step *step)
{
    const char *rest = step->instruction->rest;

    for (char *next; (next = word_next(&rest, step->scope.escape));) {
        auto_free char *word = next;

        if (declare(step, word) < 0)
            return -1;
    }
    return 0;
}

static int add_pair(const struct step *step, const char *key, const char *value,
                    struct strings *pairs, size_t most)
{
    auto_free char *name = word_expand(key, &step->scope, step->e);
    auto_free char *expanded = name ? word_expand(value, &step->scope, step->e) : NULL;

    if (!expanded)
        return -1;
    if (!*name || strchr(name, '='))
        return err_set(step->e, EINVAL, "write NAME=VALUE, with no space around the =");

    auto_free char *pair = mem_printf("%s=%s", name, expanded);
    return assign(step, pairs, pair, most);
}

/* All are expanded before any is set. In the older form, the value is the rest of the line. */
static int set_pairs(const struct step *step, struct strings *list, size_t most)
{
    auto_strings struct strings pairs = {0};
    const char *rest = step->instruction->rest;

    for (char *next; (next = word_next(&rest, step->scope.escape));) {
        auto_free char *word = next;
        char *equals = strchr(word, '=');

        if (!equals && (pairs.count || !*rest))
            return err_set(step->e, EINVAL,
                           "\"%.60s\" has no value; write NAME=VALUE, with quotes around a value "
                           "that has spaces",
                           word);
        if (equals)
            *equals = '\0';
        if (add_pair(step, word, equals ? equals + 1 : rest + strspn(rest, BLANKS), &pairs, most) <
            0)
            return -1;
        if (!equals)
            break;
    }
    for (size_t i = 0; i < pairs.count; i++)
        if (assign(step, list, pairs.items[i], most) < 0)
            return -1;
    return 0;
}

int set_variables(const struct step *step)
{
    return set_pairs(step, &step->stage->env, FETCH_MAX_ENVIRONMENT);
}

int set_labels(const struct step *step)
{
    return set_pairs(step, &step->stage->config.labels, IMAGE_MAX_CONFIG);
}

static void replace_command(const struct step *step, struct strings *argv)
{
    strings_free(argv);
    if (!parse_array(step->instruction->rest, argv))
        step_add_command(step, step->instruction->rest, argv);
}

int set_command(const struct step *step)
{
    replace_command(step, &step->stage->config.command);
    step->stage->has_own_command = true;
    return 0;
}

int set_entrypoint(const struct step *step)
{
    replace_command(step, &step->stage->config.entrypoint);
    if (!step->stage->has_own_command)
        strings_free(&step->stage->config.command);
    return 0;
}

int set_shell(const struct step *step)
{
    struct strings *shell = &step->stage->config.shell;

    strings_free(shell);
    if (parse_array(step->instruction->rest, shell) && shell->count)
        return 0;
    return err_set(step->e, EINVAL, "SHELL takes a JSON array, as in [\"/bin/bash\", \"-c\"]");
}

static int set_word(const struct step *step, char **slot)
{
    char *word = word_expand(step->instruction->rest, &step->scope, step->e);

    if (!word)
        return -1;
    free(*slot);
    *slot = word;
    if (!*word || strpbrk(word, BLANKS))
        return err_set(step->e, EINVAL,
                       "it takes one word, not \"%.60s\"; a comment needs a line of its own", word);
    return 0;
}

int set_user(const struct step *step)
{
    return set_word(step, &step->stage->config.user);
}

int set_stop_signal(const struct step *step)
{
    char **signal = &step->stage->config.stop_signal;

    if (set_word(step, signal) < 0)
        return -1;
    return image_parse_signal(*signal)
               ? 0
               : err_set(step->e, EINVAL, "\"%.40s\" is no signal; write one like SIGQUIT or 3",
                         *signal);
}

/* PORT or FIRST-LAST, and perhaps /PROTOCOL. What comes before a colon is the host's side, which
 * means nothing here. */
static int add_ports(const struct step *step, const char *word)
{
    const char *start = strrchr(word, ':') ? strrchr(word, ':') + 1 : word;
    struct strings *ports = &step->stage->config.ports;
    char *end;
    unsigned long first = strtoul(start, &end, 10),
                  last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
    static const char *const protocols[] = {"/tcp", "/udp", "/sctp"};
    size_t protocol = 0;

    while (*end && protocol < COUNT(protocols) && strcasecmp(end, protocols[protocol]) != 0)
        protocol++;
    if (!first || last < first || last > UINT16_MAX || protocol == COUNT(protocols))
        return err_set(step->e, EINVAL,
                       "\"%.40s\" is no port; write one like 80, 53/udp or 8000-8010", word);
    if (ports->count + last - first >= MAX_PORTS)
        return err_set(step->e, EFBIG, "an image may name %d ports at most", MAX_PORTS);
    for (unsigned long port = first; port <= last; port++) {
        auto_free char *text = mem_printf("%lu%s", port, protocols[protocol]);

        strings_add_once(ports, text);
    }
    return 0;
}

int set_ports(const struct step *step)
{
    auto_free char *words = word_expand(step->instruction->rest, &step->scope, step->e);

    for (char *rest = words, *word; (word = strsep(&rest, BLANKS));)
        if (*word && add_ports(step, word) < 0)
            return -1;
    return words ? 0 : -1;
}

int set_volumes(const struct step *step)
{
    struct strings *volumes = &step->stage->config.volumes;
    auto_strings struct strings words = {0};

    if (step_words(step, &words) < 0)
        return -1;
    for (size_t i = 0; i < words.count; i++) {
        if (!*words.items[i] || volumes->count == MAX_VOLUMES)
            return err_set(step->e, EINVAL,
                           "an image may name %d volumes at most, and none can be empty",
                           MAX_VOLUMES);
        strings_add_once(volumes, words.items[i]);
    }
    return 0;
}

static int read_duration(const struct step *step, const char *name, uint64_t *milliseconds)
{
    auto_free char *value = step_flag(step, name);

    *milliseconds = 0;
    if (!value || !*value || strcmp(value, "0") == 0 || strcmp(value, "0s") == 0)
        return value ? 0 : -1;
    return duration_parse(value, milliseconds, step->e) < 0 ? err_wrap(step->e, "--%s", name) : 0;
}

int set_health_check(const struct step *step)
{
    const char *rest = step->instruction->rest;
    auto_free char *kind = word_next(&rest, '\0');
    auto_free char *retries = step_flag(step, "retries");
    auto_strings struct strings words = {0};
    typeof(step->stage->config.health) *health = &step->stage->config.health;

    rest += strspn(rest, BLANKS);
    if (strcasecmp(kind, *rest ? "CMD" : "NONE") != 0)
        return err_set(step->e, EINVAL,
                       "write HEALTHCHECK NONE, or HEALTHCHECK [FLAGS] CMD COMMAND");
    if (!retries || read_duration(step, "interval", &health->interval_ms) < 0 ||
        read_duration(step, "timeout", &health->timeout_ms) < 0 ||
        read_duration(step, "start-period", &health->start_period_ms) < 0 ||
        read_duration(step, "start-interval", &health->start_interval_ms) < 0)
        return -1;
    if (retries[strspn(retries, "0123456789")] || strlen(retries) > 9)
        return err_set(step->e, EINVAL, "--retries takes a whole number, not \"%.40s\"", retries);
    health->retries = strtoul(retries, NULL, 10);
    strings_free(&health->test);
    strings_add(&health->test, !*rest ? "NONE" : parse_array(rest, &words) ? "CMD" : "CMD-SHELL");
    if (strcmp(health->test.items[0], "CMD-SHELL") == 0)
        strings_add(&words, rest);
    strings_add_all(&health->test, &words);
    return 0;
}

int set_trigger(const struct step *step)
{
    const char *text = step->instruction->text + strlen("ONBUILD");

    strings_add(&step->stage->config.on_build, text + strspn(text, BLANKS));
    return 0;
}
