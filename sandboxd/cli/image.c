/* sandboxd image import|ls|rm */
#include "image.h"

#include <fcntl.h>
#include <limits.h>

#include "cli.h"
#include "io.h"
#include "state.h"
#include "units.h"

#define HELP                                                                                  \
    "Usage: sandboxd image import NAME DIR|TAR|-\n"                                           \
    "       sandboxd image ls [--json]\n"                                                     \
    "       sandboxd image rm NAME...\n"                                                      \
    "\n"                                                                                      \
    "An image is the set of files that a sandbox starts with. These commands need root,\n"    \
    "and no daemon.\n"                                                                        \
    "\n"                                                                                      \
    "  import   make an image from a root directory, or from a tar archive of one (plain,\n"  \
    "           gzip or zstd; - is standard input). It replaces an image of the same name,\n" \
    "           and sandboxes that exist keep the old one.\n"                                 \
    "  ls       list the images\n"                                                            \
    "  rm       delete images that no sandbox uses\n"

static int image_command_import(int argc, char **argv)
{
    static const struct usage usage = {.command = "image import", .help = HELP};
    struct err e = {0};

    cli_next_flag(argc, argv, &usage);
    cli_expect_operands(argc, argv, 2, 2, &usage);
    if (cli_need_root(usage.command, &e) < 0 ||
        image_import(argv[optind], argv[optind + 1], &e) < 0)
        return cli_fail(&e);
    return EXIT_SUCCESS;
}

static void add_object(cJSON *list, const struct image *image)
{
    cJSON *object = cJSON_CreateObject();

    json_set_text(object, "name", image->name);
    json_set_text(object, "id", image->id);
    cJSON_AddNumberToObject(object, "size", (double)image->size);
    json_set_text(object, "created_at", time_format(image->created_ms).text);
    cJSON_AddItemToArray(list, object);
}

static void add_row(struct strings *cells, const char *name, const char *id, const char *size,
                    const char *age)
{
    strings_add(cells, name);
    strings_add(cells, id);
    strings_add(cells, size);
    strings_add(cells, age);
}

/* One image that cannot be read does not hide the others. */
static int print_images(int images, const struct strings *names, bool json)
{
    auto_json cJSON *list = cJSON_CreateArray();
    auto_strings struct strings cells = {0};
    uint64_t now = clock_wall_ms();
    int status = EXIT_SUCCESS;

    add_row(&cells, "NAME", "ID", "SIZE", "AGE");
    for (size_t i = 0; i < names->count; i++) {
        struct image image;
        struct err e = {0};

        if (image_load(images, NULL, names->items[i], &image, &e) < 0) {
            if (e.code != ENOENT)
                status = cli_fail(&e);
            continue;
        }
        add_object(list, &image);
        add_row(&cells, image.name, image.id, size_format_roughly(image.size).text,
                duration_format_roughly(now > image.created_ms ? now - image.created_ms : 0).text);
        image_free(&image);
    }
    if (json)
        cli_print_json(list);
    else
        cli_print_table(&cells, 4);
    return status;
}

static int image_command_ls(int argc, char **argv)
{
    bool json = cli_json_flag(argc, argv, "image ls", HELP);
    auto_strings struct strings names = {0};
    struct err e = {0};

    if (cli_need_root("image ls", &e) < 0)
        return cli_fail(&e);

    auto_fd state = state_open(false, &e);
    if (state < 0)
        return e.code == ENOENT ? print_images(-1, &names, json) : cli_fail(&e);

    auto_fd images = openat(state, STATE_IMAGES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (images < 0)
        err_sys(&e, "open %s/" STATE_IMAGES, state_path());
    if (images < 0 || image_list(images, &names, &e) < 0)
        return cli_fail(&e);
    return print_images(images, &names, json);
}

static int image_command_rm(int argc, char **argv)
{
    static const struct usage usage = {.command = "image rm", .help = HELP};
    struct err e = {0};
    int status = EXIT_SUCCESS;

    cli_next_flag(argc, argv, &usage);
    cli_expect_operands(argc, argv, 1, INT_MAX, &usage);
    if (cli_need_root(usage.command, &e) < 0)
        return cli_fail(&e);
    for (int i = optind; i < argc; i++)
        if (image_remove(argv[i], &e) < 0)
            status = cli_fail(&e);
    return status;
}

int command_image(int argc, char **argv)
{
    static const struct usage usage = {.command = "image", .help = HELP};
    static const struct command commands[] = {
        {"import", image_command_import},
        {"ls", image_command_ls},
        {"rm", image_command_rm},
    };

    return cli_dispatch(argc, argv, commands, COUNT(commands), &usage);
}
