/*
 * The flags that choose a sandbox and those that shape a command, for each command
 * that has them.
 */
#pragma once

#include "cli.h"
#include "sandbox/job.h"

enum {
    FLAG_POLICY = 256,
    FLAG_LABEL,
    FLAG_TIMEOUT,
    FLAG_IMAGE, /* from here on, each overrides the policy's key of the same name */
    FLAG_CPU,
    FLAG_MEMORY,
    FLAG_PIDS,
    FLAG_DISK,
    FLAG_FIRST_OWN, /* for a command's further flags */
};

#define SANDBOX_LETTERS "v:"
#define SANDBOX_OPTIONS                                                                         \
    {"policy", required_argument, NULL, FLAG_POLICY},                                           \
        {"image", required_argument, NULL, FLAG_IMAGE},                                         \
        {"cpu", required_argument, NULL, FLAG_CPU},                                             \
        {"memory", required_argument, NULL, FLAG_MEMORY},                                       \
        {"pids", required_argument, NULL, FLAG_PIDS},                                           \
        {"disk", required_argument, NULL, FLAG_DISK}, {"volume", required_argument, NULL, 'v'}, \
    {                                                                                           \
        "label", required_argument, NULL, FLAG_LABEL                                            \
    }
#define VOLUME_HELP "  -v, --volume NAME:PATH[:ro]  mount a volume there; may be repeated\n"
#define SANDBOX_HELP                                              \
    "  --policy NAME|FILE       the policy (default: default)\n"  \
    "  --image NAME             these five override the policy\n" \
    "  --cpu N\n"                                                 \
    "  --memory SIZE\n"                                           \
    "  --pids N\n"                                                \
    "  --disk SIZE\n" VOLUME_HELP                                 \
    "  --label KEY=VALUE        a label to find it by; may be repeated\n"

#define COMMAND_LETTERS "ite:u:w:"
#define COMMAND_OPTIONS                                                                          \
    {"timeout", required_argument, NULL, FLAG_TIMEOUT}, {"interactive", no_argument, NULL, 'i'}, \
        {"tty", no_argument, NULL, 't'}, {"env", required_argument, NULL, 'e'},                  \
        {"user", required_argument, NULL, 'u'},                                                  \
    {                                                                                            \
        "workdir", required_argument, NULL, 'w'                                                  \
    }
#define COMMAND_HELP                                                                     \
    "  -i, --interactive        pass standard input on\n"                                \
    "  -t, --tty                give the command a terminal\n"                           \
    "  -e, --env NAME[=VALUE]   set a variable, or pass one of yours on\n"               \
    "  -u, --user USER          a name or UID, and any :GROUP (default: the policy's)\n" \
    "  -w, --workdir DIR        where it starts (default: the image's, or /workspace)\n" \
    "  --timeout DURATION       end it after, say, 90s or 1h30m\n"
#define STATUS_HELP                                                                         \
    "The exit status is the command's, or 128+N after signal N, 124 on a timeout, 125 if\n" \
    "sandboxd failed, 126 if the command cannot be run and 127 if it was not found.\n"

struct sandbox_flags {
    const char *policy; /* NULL if it was not given */
    const char *overrides[FLAG_FIRST_OWN - FLAG_IMAGE];
    struct strings labels; /* "KEY=VALUE" */
    const char *volumes[LAUNCHER_MAX_VOLUMES];
    size_t volume_count;
};

/* These two take what cli_next_flag() gave, and say whether it was one of theirs. */
bool sandbox_flags_read(struct sandbox_flags *flags, int flag, const struct usage *usage);
bool command_flags_read(struct command_spec *command, int flag, const struct usage *usage);
void flags_add_variable(struct strings *env, const char *word, const struct usage *usage);

/* From this host's files. */
struct policy *sandbox_flags_policy(const struct sandbox_flags *flags, struct err *e);
/* Names the policy in the body of a request, or brings it along. */
int policy_add_to_request(cJSON *request, const char *reference, struct err *e);
/* The body of POST /v1/sandboxes. */
cJSON *sandbox_flags_request(const struct sandbox_flags *flags, struct err *e);
