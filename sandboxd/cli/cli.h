/* What the commands of `sandboxd` share. */
#pragma once

#include <getopt.h>
#include <stdbool.h>

#include "base/json.h"
#include "base/mem.h"

#define EXIT_USAGE 2

/* Each command gets its own name as argv[0], and returns the exit status. */
struct command {
    const char *name;
    int (*run)(int argc, char **argv);
};

int command_attach(int argc, char **argv);
int command_cp(int argc, char **argv);
int command_create(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_drain(int argc, char **argv);
int command_events(int argc, char **argv);
int command_exec(int argc, char **argv);
int command_fork(int argc, char **argv);
int command_forward(int argc, char **argv);
int command_hold(int argc, char **argv);
int command_hosts(int argc, char **argv);
int command_image(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_key(int argc, char **argv);
int command_kill(int argc, char **argv);
int command_logs(int argc, char **argv);
int command_ls(int argc, char **argv);
int command_migrate(int argc, char **argv);
int command_pause(int argc, char **argv);
int command_policy(int argc, char **argv);
int command_preview(int argc, char **argv);
int command_ps(int argc, char **argv);
int command_services(int argc, char **argv);
int command_restore(int argc, char **argv);
int command_rm(int argc, char **argv);
int command_run(int argc, char **argv);
int command_secret(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_sessions(int argc, char **argv);
int command_snapshot(int argc, char **argv);
int command_ssh_config(int argc, char **argv);
int command_ssh_proxy(int argc, char **argv);
int command_start(int argc, char **argv);
int command_stats(int argc, char **argv);
int command_stop(int argc, char **argv);
int command_store(int argc, char **argv);
int command_tenant(int argc, char **argv);
int command_update(int argc, char **argv);
int command_usage(int argc, char **argv);
int command_volume(int argc, char **argv);
/* See protocol/builder.h. */
int builder_main(void);

/* How a command is called. */
struct usage {
    const char *command; /* "image import" */
    const char *help;    /* the whole text of --help */
    const char *letters; /* for getopt_long(), without h */
    const struct option *options;
    int failure; /* the exit status for a wrong call; 0 stands for EXIT_USAGE */
    bool stop_at_operand;
};

/* The next flag, or -1 at the end. It deals with --help, --tenant and wrong flags itself. */
int cli_next_flag(int argc, char **argv, const struct usage *usage);
/* What --tenant gave, or NULL. */
const char *cli_tenant(void);
/* For the builder, which has no flags. The name must last. */
void cli_set_tenant(const char *name);
/* Reads all the flags, for cli_flag(), and then does as cli_expect_operands(). */
void cli_parse(int argc, char **argv, int least, int most, const struct usage *usage);
/* The last value that a flag was given, or "" if it takes none; NULL if it was not given. */
const char *cli_flag(int flag);
/* The options of a command that has only --json. Its flag is 'j' everywhere. */
extern const struct option cli_json_option[];
/* Exits unless the flags were followed by `least` to `most` operands. */
void cli_expect_operands(int argc, char **argv, int least, int most, const struct usage *usage);
__attribute__((noreturn, format(printf, 2, 3))) void cli_misuse(const struct usage *usage,
                                                                const char *fmt, ...);
/* Runs the command that argv[1] names. */
int cli_dispatch(int argc, char **argv, const struct command *commands, size_t count,
                 const struct usage *usage);

/* A line "sandboxd: ..." on standard error. */
__attribute__((format(printf, 1, 2))) void cli_say(const char *fmt, ...);
/* Says the error and returns EXIT_FAILURE. */
int cli_fail(const struct err *e);
/* Fails with the remedy unless the caller is root. */
int cli_need_root(const char *command, struct err *e);

/* Text from the daemon, on a line of its own. NULL is an empty one. */
void cli_print_line(const char *text);
void cli_print_json(const cJSON *value);
/* Prints `cells`, headings first, in aligned rows of `columns`, and frees them. */
void cli_print_table(struct strings *cells, size_t columns);

struct column {
    const char *heading;
    const char *key;
    enum {
        CELL_TEXT,
        CELL_COUNT,
        CELL_SIZE,
        CELL_DURATION
    } kind;
};

/* Prints the value with --json, and otherwise its member `key`. Fails with `e` if it is NULL. */
int cli_show(const cJSON *value, const char *key, const struct err *e);
/* Prints an array of objects as --json or --quiet ask, or else as a table; with no `columns`, as
 * ids. */
int cli_show_rows(const cJSON *rows, const struct column *columns, size_t count);
/* Prints an array of objects as a table. */
void cli_print_rows(const cJSON *rows, const struct column *columns, size_t count);
