/* sandboxd image pull and import, with their progress bars. */
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/units.h"
#include "crypto/digest.h"
#include "image_commands.h"

#define CLEAR_LINE "\r\033[K"
#define BAR_WIDTH 30
#define BESIDE_BAR 48

static const struct usage pull_usage = {
    .command = "image pull",
    .help = "Usage: sandboxd image pull [FLAGS] REF [NAME]\n"
            "\n"
            "Fetches an image from an OCI registry, and prints its name. REF is\n"
            "[HOST[:PORT]/]REPOSITORY[:TAG][@DIGEST]; start it with http:// for a registry with no "
            "TLS.\n"
            "NAME defaults to the repository's last part, with -TAG unless that is latest.\n"
            "\n"
            "  -u, --username USER   log in, with the password on standard input (default: what\n"
            "                        `docker login`, `podman login` or `skopeo login` has saved)\n"
            "  --ca-file FILE        trust these certificates in place of the system's\n"
            "\n"
            "Examples:\n"
            "  sandboxd image pull python:3.13 python\n"
            "  sandboxd image pull -u ci registry.example.com/team/app:1.4 < password.txt\n",
    .letters = "u:",
    .options = (const struct option[]){{"username", required_argument, NULL, 'u'},
                                       {"ca-file", required_argument, NULL, 'c'},
                                       {0}},
};

static const struct usage import_usage = {
    .command = "image import",
    .help = "Usage: sandboxd image import [--tag TAG] NAME DIR|TAR|-\n"
            "\n"
            "Makes an image from a directory or a tar archive (plain or compressed; - is standard\n"
            "input) that holds a root filesystem, an OCI layout or the work of `docker save`. It\n"
            "replaces an image of the same name, and sandboxes that exist keep the old one.\n"
            "\n"
            "  --tag TAG   which image to take, where there are several\n"
            "\n"
            "Examples:\n"
            "  sandboxd image import mine rootfs.tar.gz\n"
            "  docker save app:1.4 | sandboxd image import app -\n"
            "  sandboxd image import --tag 1.4 app ./layout\n",
    .options = (const struct option[]){{"tag", required_argument, NULL, 't'}, {0}},
};

/* A line that wrapped could not be drawn over. */
static int bar_width(void)
{
    struct winsize size = {0};

    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return size.ws_col ? MAX(0, MIN(BAR_WIDTH, size.ws_col - BESIDE_BAR)) : BAR_WIDTH;
}

static void draw_progress(const struct layer_progress *layer)
{
    auto_buf struct buf line = {0};

    buf_printf(&line, CLEAR_LINE "%zu/%zu  %.12s  ", layer->index + 1, layer->count,
               digest_digits(layer->diff_id));
    if (layer->stage == LAYER_SHARED) {
        buf_add_text(&line, "already here\n");
    } else {
        double share = (double)layer->bytes / (double)MAX(layer->total_bytes, 1);
        int width = bar_width();

        buf_add_text(&line, "[");
        for (int i = 0; i < width; i++)
            buf_add_text(&line, i + 1 <= share * width ? "=" : " ");
        buf_printf(&line, "] %s of %s%s", size_format_roughly(layer->bytes).text,
                   size_format_roughly(layer->total_bytes).text,
                   layer->stage == LAYER_DONE ? "\n" : "");
    }
    io_write_all(STDERR_FILENO, line.data, line.size);
}

static void say_note(const char *text)
{
    cli_say("%s", text);
}

struct image_order image_command_order(const char *name)
{
    return (struct image_order){cli_tenant(), name, isatty(STDERR_FILENO) ? draw_progress : NULL,
                                say_note};
}

static int fail(const struct image_order *order, const struct err *e)
{
    if (order->progress)
        fputs(CLEAR_LINE, stderr);
    return cli_fail(e);
}

int image_command_pull(int argc, char **argv)
{
    struct err e = {0};

    cli_parse(argc, argv, 1, 2, &pull_usage);

    struct pull pull = {.user = cli_flag('u'), .ca_file = cli_flag('c')};
    if (pull.user && (!*pull.user || strchr(pull.user, ':')))
        cli_misuse(&pull_usage,
                   "--username takes a name alone; the password comes on standard input");
    if (reference_parse(argv[optind], &pull.reference, &e) < 0 ||
        image_need_local_root(pull_usage.command, &e) < 0)
        return cli_fail(&e);

    const struct image_order order =
        image_command_order(optind + 1 < argc ? argv[optind + 1] : pull.reference.name);
    if (image_pull(&order, &pull, &e) < 0)
        return fail(&order, &e);
    puts(order.name);
    return EXIT_SUCCESS;
}

int image_command_import(int argc, char **argv)
{
    struct err e = {0};

    cli_parse(argc, argv, 2, 2, &import_usage);

    const struct image_order order = image_command_order(argv[optind]);
    if (image_need_local_root(import_usage.command, &e) < 0 ||
        image_import(&order, argv[optind + 1], cli_flag('t'), &e) < 0)
        return fail(&order, &e);
    return EXIT_SUCCESS;
}
