/* RUN, with its mounts. */
#include "base/text.h"
#include "base/units.h"
#include "plan.h"

#define SCRIPTS "/dev/pipes/" /* out of the image, as under Docker */

enum option {
    OPTION_TYPE,
    OPTION_TARGET,
    OPTION_SOURCE,
    OPTION_FROM,
    OPTION_ID,
    OPTION_SHARING,
    OPTION_READ_ONLY,
    OPTION_WRITABLE,
    OPTION_MODE,
    OPTION_UID,
    OPTION_GID,
    OPTION_REQUIRED,
    OPTION_VARIABLE,
    OPTION_SIZE,
    OPTION_COUNT,
};

static const char *const option_names[OPTION_COUNT][4] = {
    {"type"},
    {"target", "dst", "destination"},
    {"source", "src"},
    {"from"},
    {"id"},
    {"sharing"},
    {"ro", "readonly"},
    {"rw", "readwrite"},
    {"mode"},
    {"uid"},
    {"gid"},
    {"required"},
    {"env"},
    {"size"},
};

static const char *const kind_names[MOUNT_KIND_COUNT] = {"bind", "cache", "secret", "tmpfs"};

/* The values point into `text`, and are "" where none is given. */
static int read_options(const struct step *step, char *text, const char *values[OPTION_COUNT])
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        values[i] = "";
    for (char *value; (value = strsep(&text, ","));) {
        const char *name = strsep(&value, "=");
        size_t option = 0;

        while (option < OPTION_COUNT && !text_is_among(name, option_names[option]))
            option++;
        if (option == OPTION_COUNT)
            return err_set(step->e, ENOTSUP, "--mount has no option \"%.40s\"", name);
        values[option] = value ?: option == OPTION_VARIABLE ? "=" : "true";
    }
    return 0;
}

static int read_kind(const struct step *step, const char *const values[OPTION_COUNT],
                     struct mount_order *mount)
{
    const char *type = *values[OPTION_TYPE] ? values[OPTION_TYPE] : "bind";

    while (mount->kind < MOUNT_KIND_COUNT && strcasecmp(type, kind_names[mount->kind]) != 0)
        mount->kind++;
    if (mount->kind == MOUNT_KIND_COUNT)
        return err_set(step->e, ENOTSUP,
                       "--mount=type=%.40s is not supported; use bind, cache, secret or tmpfs",
                       type);

    bool is_writable = mount->kind == MOUNT_CACHE || mount->kind == MOUNT_TMPFS,
         is_read_only = false, is_required = false;
    if (step_truth(step, "rw", values[OPTION_WRITABLE], &is_writable) < 0 ||
        step_truth(step, "ro", values[OPTION_READ_ONLY], &is_read_only) < 0 ||
        step_truth(step, "required", values[OPTION_REQUIRED], &is_required) < 0)
        return -1;
    mount->is_writable = *values[OPTION_READ_ONLY] ? !is_read_only : is_writable;
    mount->is_required = is_required;
    if (!text_is_among(values[OPTION_SHARING],
                       (const char *const[]){"", "shared", "private", "locked", NULL}))
        return err_set(step->e, EINVAL, "sharing is shared, private or locked");
    return *values[OPTION_SIZE] ? size_parse(values[OPTION_SIZE], &mount->size, step->e) : 0;
}

/* A secret that names neither a target nor a variable lies in /run/secrets. */
static char *target_of(const struct step *step, const char *const values[OPTION_COUNT],
                       const struct mount_order *mount)
{
    if (*values[OPTION_TARGET])
        return path_clean(step->stage->directory, values[OPTION_TARGET]);
    return mount->kind == MOUNT_SECRET && !*mount->variable && *mount->id
               ? path_clean("/run/secrets", basename(mount->id))
               : mem_strdup("");
}

static int put_mount(const struct step *step, char *text, struct buf *request)
{
    static const char *const modes[MOUNT_KIND_COUNT] = {"", "755", "400", "1777"};
    const char *values[OPTION_COUNT];
    struct mount_order mount = {0};
    auto_file_order struct file_order files = {0};

    if (read_options(step, text, values) < 0 || read_kind(step, values, &mount) < 0)
        return -1;

    bool is_secret = mount.kind == MOUNT_SECRET;
    mount.id = *values[OPTION_ID]       ? values[OPTION_ID]
               : !is_secret             ? ""
               : *values[OPTION_SOURCE] ? values[OPTION_SOURCE]
                                        : basename(values[OPTION_TARGET]);
    mount.variable = !is_secret                                  ? ""
                     : strcmp(values[OPTION_VARIABLE], "=") == 0 ? mount.id
                                                                 : values[OPTION_VARIABLE];

    auto_free char *target = target_of(step, values, &mount);
    auto_free char *owner = mem_printf("%s:%s", *values[OPTION_UID] ? values[OPTION_UID] : "0",
                                       *values[OPTION_GID] ? values[OPTION_GID] : "0");
    if (is_secret ? !*mount.id : !*target)
        return err_set(step->e, EINVAL, "--mount needs %s",
                       is_secret ? "an id or a target" : "a target");
    mount.id = *mount.id ? mount.id : target;
    mount.target = target;
    files.owner = mount.kind == MOUNT_BIND ? "" : owner;
    files.mode = *values[OPTION_MODE] ? values[OPTION_MODE] : modes[mount.kind];
    if (mount.kind == MOUNT_BIND || (mount.kind == MOUNT_CACHE && *values[OPTION_FROM])) {
        strings_add(&files.sources, *values[OPTION_SOURCE] ? values[OPTION_SOURCE] : ".");
        files.owner = files.mode = "";
        if (step_choose_origin(step, values[OPTION_FROM], &files) < 0)
            return -1;
    }
    mount.files = files;
    mount_order_put(request, &mount);
    return 0;
}

static int check_flags(const struct step *step, bool *is_offline)
{
    auto_free char *network = step_flag(step, "network");
    auto_free char *security = step_flag(step, "security");

    if (!network || !security)
        return -1;
    *is_offline = strcmp(network, "none") == 0;
    if (*network && !*is_offline && strcmp(network, "default") != 0)
        return err_set(
            step->e, ENOTSUP,
            "RUN --network=%.40s is not supported; a step has the policy's network, or none",
            network);
    if (*security && strcmp(security, "sandbox") != 0)
        return err_set(step->e, ENOTSUP,
                       "RUN --security=%.40s is not supported; every step runs in a sandbox",
                       security);
    return 0;
}

/* The text of a here-document that is the whole command, or NULL. */
static char *lone_document(const struct instruction *instruction)
{
    const char *rest = instruction->rest;

    if (instruction->document_count != 1 || !text_starts_with(rest, "<<"))
        return NULL;
    rest += strspn(rest, "<-" BLANKS);
    return strpbrk(rest, BLANKS) ? NULL : here_document_text(instruction->documents);
}

static int put_command(const struct step *step, const char *script, struct buf *request)
{
    const struct instruction *instruction = step->instruction;
    auto_strings struct strings argv = {0};
    auto_free char *text =
        mem_printf("%s%s", instruction->rest, strchrnul(instruction->text, '\n'));

    if (script && text_starts_with(script, "#!"))
        strings_add(&argv, SCRIPTS "script");
    else if (!parse_array(text, &argv))
        step_add_command(step, script ?: text, &argv);
    wire_put_strings(request, &argv);
    return argv.count ? 0 : err_set(step->e, EINVAL, "the command is empty");
}

/* Proxy settings need no ARG, and differ between hosts without changing what a step makes. */
static void put_variables(const struct step *step, struct buf *request)
{
    static const char *const proxies[] = {"http_proxy", "https_proxy", "ftp_proxy",
                                          "no_proxy",   "all_proxy",   NULL};
    const struct strings *given = &step->plan->given;
    auto_strings struct strings env = {0};
    auto_strings struct strings unkeyed = {0};

    strings_add_all(&env, &step->stage->arguments);
    strings_set_variables(&env, &step->stage->env);
    for (size_t i = 0; i < given->count; i++) {
        auto_free char *name = mem_copy(given->items[i], strcspn(given->items[i], "="));

        if (text_is_among(name, proxies) && !variable_find(&env, name))
            strings_add(&unkeyed, given->items[i]);
    }
    wire_put_strings(request, &env);
    wire_put_strings(request, &unkeyed);
}

int step_run(const struct step *step)
{
    auto_strings struct strings mounts = {0};
    auto_buf struct buf request = {0};
    auto_free char *script = lone_document(step->instruction);
    bool is_program = script && text_starts_with(script, "#!"), is_offline;

    step_begin(step, BUILD_RUN, &request);
    if (check_flags(step, &is_offline) < 0 || step_flags(step, "mount", &mounts) < 0 ||
        put_command(step, script, &request) < 0)
        return -1;
    if (mounts.count + is_program > BUILD_MAX_MOUNTS)
        return err_set(step->e, EFBIG, "a RUN may have %d mounts at most", BUILD_MAX_MOUNTS);
    put_variables(step, &request);
    wire_put_text(&request, step->stage->config.user);
    wire_put_text(&request, step->stage->directory);
    wire_put_u32(&request, is_offline);
    wire_put_u32(&request, (uint32_t)mounts.count + is_program);
    for (size_t i = 0; i < mounts.count; i++)
        if (put_mount(step, mounts.items[i], &request) < 0)
            return -1;
    if (is_program)
        mount_order_put(&request, &(struct mount_order){
                                      MOUNT_BIND, .target = SCRIPTS "script",
                                      .files = {FILES_TEXT, .sources = {(char *[]){"script"}, 1},
                                                .text = span_of(script), .mode = "755"}});
    return step_send(step, &request);
}
