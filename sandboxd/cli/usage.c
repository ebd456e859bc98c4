/* Reading a command line, and saying what is wrong with one. */
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "cli.h"

#define MAX_OPTIONS 48
#define FLAG_TENANT 1000
#define TENANT_OPTION "--tenant"

const struct option cli_json_option[] = {{"json", no_argument, NULL, 'j'}, {0}};

static const char *tenant;
static const char *given[FLAG_TENANT];

const char *cli_tenant(void)
{
    return tenant;
}

void cli_set_tenant(const char *name)
{
    tenant = name;
}

static void set_tenant(const char *name, const struct usage *usage)
{
    if (!name_valid(name))
        cli_misuse(usage, "\"%.70s\" cannot be a tenant's name; write " NAME_RULE, name);
    tenant = name;
}

__attribute__((noreturn)) static void show_help(const struct usage *usage)
{
    fputs(usage->help, stdout);
    exit(EXIT_SUCCESS);
}

void cli_misuse(const struct usage *usage, const char *fmt, ...)
{
    char text[512];
    va_list args;

    va_start(args, fmt);
    vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    cli_say("%s; see `sandboxd %s%s--help`", text, usage->command, *usage->command ? " " : "");
    exit(usage->failure ? usage->failure : EXIT_USAGE);
}

__attribute__((noreturn)) static void refuse_flag(const struct usage *usage, const char *word,
                                                  const struct option *options)
{
    const char *names[MAX_OPTIONS];
    size_t count = 0;

    if (strncmp(word, "--", 2) != 0)
        cli_misuse(usage, "unknown flag -%c", optopt);
    for (; options[count].name; count++)
        names[count] = options[count].name;

    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 2, "="), word + 2);
    const char *closest = text_closest(name, names, count);
    if (closest && strcmp(closest, name) == 0)
        cli_misuse(usage, "--%s takes no value", name);
    if (closest)
        cli_misuse(usage, "unknown flag --%s (did you mean --%s?)", name, closest);
    cli_misuse(usage, "unknown flag --%s", name);
}

int cli_next_flag(int argc, char **argv, const struct usage *usage)
{
    struct option options[MAX_OPTIONS] = {{"help", no_argument, NULL, 'h'},
                                          {"tenant", required_argument, NULL, FLAG_TENANT}};
    char letters[64];

    for (size_t i = 0; usage->options && usage->options[i].name && i + 3 < MAX_OPTIONS; i++)
        options[i + 2] = usage->options[i];
    snprintf(letters, sizeof letters, "%s:h%s", usage->stop_at_operand ? "+" : "",
             usage->letters ? usage->letters : "");

    int flag;
    while ((flag = getopt_long(argc, argv, letters, options, NULL)) == FLAG_TENANT)
        set_tenant(optarg, usage);
    if (flag == 'h')
        show_help(usage);
    if (flag == ':')
        cli_misuse(usage, "%s needs a value", argv[optind - 1]);
    if (flag == '?')
        refuse_flag(usage, argv[optind - 1], options);
    if (flag >= 0)
        given[flag] = optarg ?: "";
    return flag;
}

const char *cli_flag(int flag)
{
    return given[flag];
}

void cli_parse(int argc, char **argv, int least, int most, const struct usage *usage)
{
    while (cli_next_flag(argc, argv, usage) != -1)
        continue;
    cli_expect_operands(argc, argv, least, most, usage);
}

void cli_expect_operands(int argc, char **argv, int least, int most, const struct usage *usage)
{
    if (argc - optind < least)
        cli_misuse(usage, "%s needs more arguments", usage->command);
    if (argc - optind > most)
        cli_misuse(usage, "unexpected argument \"%s\"", argv[optind + most]);
}

/* Suggests our command for another tool's, where the spelling gives no hint. */
static const char *in_own_words(const char *word)
{
    static const struct {
        const char *theirs, *ours;
    } words[] = {{"list", "ls"}, {"remove", "rm"}, {"delete", "rm"}, {"copy", "cp"}};

    for (size_t i = 0; i < COUNT(words); i++)
        if (strcmp(word, words[i].theirs) == 0)
            return words[i].ours;
    return word;
}

int cli_dispatch(int argc, char **argv, const struct command *commands, size_t count,
                 const struct usage *usage)
{
    const char *names[MAX_OPTIONS];

    if (argc > 2 && strcmp(argv[1], TENANT_OPTION) == 0) {
        set_tenant(argv[2], usage);
        argc -= 2, argv += 2;
    } else if (argc > 1 && text_starts_with(argv[1], TENANT_OPTION "=")) {
        set_tenant(argv[1] + strlen(TENANT_OPTION "="), usage);
        argc--, argv++;
    }
    if (argc < 2) {
        fputs(usage->help, stderr);
        return EXIT_USAGE;
    }
    if (argc > 2 && strcmp(argv[1], "help") == 0)
        argv[1] = argv[2], argv[2] = "--help", argc = 3;
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
        show_help(usage);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
        names[i] = commands[i].name;
    }

    const char *closest = text_closest(in_own_words(argv[1]), names, count);
    if (closest)
        cli_misuse(usage, "unknown command \"%s\" (did you mean \"%s\"?)", argv[1], closest);
    cli_misuse(usage, "unknown command \"%s\"", argv[1]);
}
