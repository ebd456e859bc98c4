/* sandboxd image, and its ls and rm. */
#include <fcntl.h>
#include <limits.h>

#include "base/io.h"
#include "base/units.h"
#include "client.h"
#include "image/sharing.h"
#include "image_commands.h"
#include "settings/settings.h"
#include "state/state.h"
#include "store_images.h"

#define HELP                                                                                 \
    "Usage: sandboxd image pull REF [NAME]\n"                                                \
    "       sandboxd image import NAME DIR|TAR|-\n"                                          \
    "       sandboxd image build NAME DIR|SCRIPT\n"                                          \
    "       sandboxd image inspect NAME\n"                                                   \
    "       sandboxd image prune\n"                                                          \
    "       sandboxd image ls [--json] [--all-tenants]\n"                                    \
    "       sandboxd image rm NAME...\n"                                                     \
    "       sandboxd image share NAME...\n"                                                  \
    "       sandboxd image unshare NAME...\n"                                                \
    "\n"                                                                                     \
    "An image is the set of files that a sandbox starts with. Root needs no daemon for\n"    \
    "these commands. With a key or --tenant they are about that tenant's own images,\n"      \
    "which no other tenant sees.\n"                                                          \
    "\n"                                                                                     \
    "  pull     fetch an image from an OCI registry\n"                                       \
    "  import   make one from a root filesystem, an OCI layout or a `docker save` archive\n" \
    "  build    make one from a Dockerfile, or by running a script on another\n"             \
    "  inspect  show all about one, as JSON\n"                                               \
    "  prune    free the cache of Dockerfiles' steps\n"                                      \
    "  ls       list those that a tenant may use\n"                                          \
    "  rm       delete those that no sandbox or snapshot uses\n"                             \
    "  share    show one of root's to every tenant; a new one is not shared\n"               \
    "  unshare  hide it from those whose policies do not name it\n"                          \
    "\n"                                                                                     \
    "Examples:\n"                                                                            \
    "  sandboxd image pull python:3.13 python\n"                                             \
    "  sandboxd image ls --tenant acme\n"                                                    \
    "  sandboxd image rm python\n"

static void add_text(struct strings *cells, const cJSON *image, const char *key, int width)
{
    const char *text = json_get_text(image, key);

    strings_take(cells, mem_printf("%.*s", width, text ? text : ""));
}

static void print_table(const cJSON *images)
{
    static const char *const headings[] = {"NAME",    "ID",     "DIGEST", "SIZE",
                                           "CREATED", "SHARED", "TENANT"};
    struct strings cells = {0};
    const cJSON *image;

    strings_add_array(&cells, headings, COUNT(headings));
    cJSON_ArrayForEach (image, images) {
        add_text(&cells, image, "name", IMAGE_NAME_MAX_LENGTH);
        add_text(&cells, image, "id", ID_LENGTH);
        add_text(&cells, image, "digest", sizeof "sha256:0123456789ab" - 1);
        strings_add(&cells, size_format_roughly(json_get_count(image, "size", 0)).text);
        add_text(&cells, image, "created_at", sizeof "YYYY-MM-DD" - 1);
        strings_add(&cells, json_is_true(image, "shared") ? "yes" : "no");
        add_text(&cells, image, "tenant", NAME_MAX_LENGTH);
    }
    cli_print_table(&cells, COUNT(headings));
}

/* The settings have the tenant's policies, which may name images that are not shared. */
static cJSON *keep_visible(cJSON *list, const char *tenant, struct err *e)
{
    if (!list || !tenant || strcmp(tenant, DEFAULT_TENANT) == 0)
        return list;

    struct settings *settings =
        settings_load(config_path(), &(struct settings_flags){.needs_no_credentials = true}, e);
    if (!settings) {
        cJSON_Delete(list);
        return NULL;
    }
    image_keep_visible(settings, tenant, list);
    settings_free(settings);
    return list;
}

static cJSON *describe_images(const char *tenant, struct strings *faults, struct err *e)
{
    auto_fd state = cli_need_root("image ls", e) < 0 ? -1 : state_open(false, e);

    if (state < 0)
        return e->code == ENOENT ? cJSON_CreateArray() : NULL;

    auto_fd images = openat(state, STATE_IMAGES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (images < 0) {
        err_sys(e, "open %s/" STATE_IMAGES, state_path());
        return NULL;
    }

    cJSON *list = image_describe_all(images, tenant, faults, e);
    if (list)
        store_images_add(tenant, list);
    return keep_visible(list, tenant, e);
}

static cJSON *ask_daemon(bool all, struct err *e)
{
    if (all) {
        err_set(
            e, EPERM,
            "--all-tenants is for root on the daemon's host; unset SANDBOXD_URL and SANDBOXD_KEY");
        return NULL;
    }

    auto_json cJSON *reply = client_call("GET", "/v1/images", NULL, e);
    cJSON *images = cJSON_DetachItemFromObjectCaseSensitive(reply, "images");
    if (reply && !images)
        err_set(e, EPROTO, "the daemon's answer lists no images");
    return images;
}

static int image_command_ls(int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'}, {"all-tenants", no_argument, NULL, 'a'}, {0}};
    static const struct usage usage = {.command = "image ls", .help = HELP, .options = options};
    auto_strings struct strings faults = {0};
    struct err e = {0};

    cli_parse(argc, argv, 0, 0, &usage);

    const char *tenant = cli_tenant() ? cli_tenant() : DEFAULT_TENANT;
    auto_json cJSON *images = client_is_guest()
                                  ? ask_daemon(cli_flag('a'), &e)
                                  : describe_images(cli_flag('a') ? NULL : tenant, &faults, &e);
    if (!images)
        return cli_fail(&e);
    if (cli_flag('j'))
        cli_print_json(images);
    else
        print_table(images);
    for (size_t i = 0; i < faults.count; i++)
        cli_say("%s", faults.items[i]);
    return faults.count ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int image_command_inspect(int argc, char **argv)
{
    static const struct usage usage = {
        .command = "image inspect", .help = HELP, .options = cli_json_option};
    auto_strings struct strings faults = {0};
    struct err e = {0};

    cli_parse(argc, argv, 1, 1, &usage);

    auto_json cJSON *images =
        client_is_guest() ? NULL : describe_images(cli_tenant() ?: DEFAULT_TENANT, &faults, &e);
    auto_json cJSON *found = client_is_guest()
                                 ? client_call("GET", "/v1/images/*", argv[optind], &e)
                             : images ? image_pick(images, argv[optind], &e)
                                      : NULL;
    if (!found)
        return cli_fail(&e);
    cli_print_json(found);
    return EXIT_SUCCESS;
}

static int remove_image(const char *name, struct err *e)
{
    if (client_is_guest()) {
        auto_json cJSON *reply = client_call("DELETE", "/v1/images/*", name, e);

        return reply ? 0 : -1;
    }
    if (cli_need_root("image rm", e) == 0 && image_remove(cli_tenant(), name, e) == 0)
        return 0;
    if (e->code == ENOENT)
        store_images_explain(cli_tenant(), name, e);
    return -1;
}

static int image_command_rm(int argc, char **argv)
{
    static const struct usage usage = {.command = "image rm", .help = HELP};
    struct err e = {0};
    int status = EXIT_SUCCESS;

    cli_parse(argc, argv, 1, INT_MAX, &usage);
    for (int i = optind; i < argc; i++)
        if (remove_image(argv[i], &e) < 0)
            status = cli_fail(&e);
    return status;
}

int command_image(int argc, char **argv)
{
    static const struct usage usage = {.command = "image", .help = HELP};
    static const struct command commands[] = {
        {"build", image_command_build},     {"import", image_command_import},
        {"pull", image_command_pull},       {"ls", image_command_ls},
        {"rm", image_command_rm},           {"share", image_command_share},
        {"unshare", image_command_unshare}, {"inspect", image_command_inspect},
        {"prune", image_command_prune},
    };

    return cli_dispatch(argc, argv, commands, COUNT(commands), &usage);
}
