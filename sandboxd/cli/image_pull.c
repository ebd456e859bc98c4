/* sandboxd image pull and import, with their progress bars. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/secret_text.h"
#include "base/units.h"
#include "client.h"
#include "crypto/digest.h"
#include "image_commands.h"
#include "state/cgroup_home.h"
#include "state/state.h"

#define MAX_PASSWORD (16 * KiB)
#define MAX_AUTHORITIES (16 * MiB)
#define CLEAR_LINE "\r\033[K"
#define BAR_WIDTH 30
#define BESIDE_BAR 48

static const struct usage pull_usage = {
    .command = "image pull",
    .help =
        "Usage: sandboxd image pull [FLAGS] REF [NAME]\n"
        "\n"
        "Fetches an image from an OCI registry, and prints its name. REF is\n"
        "[HOST[:PORT]/]REPOSITORY[:TAG][@DIGEST]; start it with http:// for a registry with no "
        "TLS.\n"
        "NAME defaults to the repository's last part, with -TAG unless that is latest.\n"
        "\n"
        "  -u, --username USER   log in, with the password on standard input (default: what\n"
        "                        `docker login`, `podman login` or `skopeo login` has saved)\n"
        "  --ca-file FILE        trust these certificates in place of the system's\n"
        "  --policy NAME         the policy whose network the registry must be within (default:\n"
        "                        with a key, the tenant's; for root, none)\n"
        "\n"
        "Examples:\n"
        "  sandboxd image pull python:3.13 python\n"
        "  sandboxd image pull -u ci registry.example.com/team/app:1.4 < password.txt\n",
    .letters = "u:",
    .options = (const struct option[]){{"username", required_argument, NULL, 'u'},
                                       {"ca-file", required_argument, NULL, 'c'},
                                       {"policy", required_argument, NULL, 'p'},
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
                                .note = say_note};
}

int image_prepare_here(const char *command, struct err *e)
{
    if (cli_need_root(command, e) < 0)
        return err_remedy(e, "or set SANDBOXD_URL and SANDBOXD_KEY");
    return cgroup_home_claim(e);
}

static int fail(const struct image_order *order, const struct err *e)
{
    if (order->progress)
        fputs(CLEAR_LINE, stderr);
    return cli_fail(e);
}

static int read_password(const char *user, struct login *login, struct err *e)
{
    auto_buf struct buf password = {0};

    if (isatty(STDIN_FILENO))
        return err_set(e, EINVAL,
                       "--username takes the password from standard input, which is a "
                       "terminal; pipe it in");
    if (io_read_all(STDIN_FILENO, MAX_PASSWORD, &password) < 0)
        return err_sys(e, "read the password");

    struct span text = secret_text_trim(buf_span(&password));
    if (text.size == 0)
        return err_set(e, EINVAL, "--username needs a password on standard input");
    if (secret_text_check(text, e) < 0)
        return err_wrap(e, "the password");
    login_set_password(login, user, text);
    return 0;
}

static int pull_here(struct image_order order, const struct pull *pull, struct err *e)
{
    struct policy *policy = cli_flag('p') ? policy_load(config_path(), cli_flag('p'), e) : NULL;

    order.network = policy ? &policy->network : NULL;

    int result = cli_flag('p') && !policy ? -1 : image_pull(&order, pull, e);
    policy_free(policy);
    return result;
}

int image_command_pull(int argc, char **argv)
{
    __attribute__((cleanup(login_free))) struct login login = {0};
    auto_buf struct buf authorities = {0};
    struct pull pull = {0};
    struct err e = {0};

    cli_parse(argc, argv, 1, 2, &pull_usage);

    const char *user = cli_flag('u'), *ca_file = cli_flag('c');
    if (user && (!*user || strchr(user, ':')))
        cli_misuse(&pull_usage,
                   "--username takes a name alone; the password comes on standard input");
    if (reference_parse(argv[optind], &pull.reference, &e) < 0 ||
        (!client_is_guest() && image_prepare_here(pull_usage.command, &e) < 0) ||
        (user ? read_password(user, &login, &e) : login_find(&pull.reference, &login, &e)) < 0 ||
        (ca_file && io_read_file(AT_FDCWD, ca_file, MAX_AUTHORITIES, &authorities) < 0 &&
         err_sys(&e, "cannot read %s", ca_file)))
        return cli_fail(&e);

    struct image_order order =
        image_command_order(optind + 1 < argc ? argv[optind + 1] : pull.reference.name);
    order.login = &login;
    pull.authorities = buf_span(&authorities);
    if ((client_is_guest() ? remote_pull(&order, argv[optind], pull.authorities, cli_flag('p'), &e)
                           : pull_here(order, &pull, &e)) < 0)
        return fail(&order, &e);
    puts(order.name);
    return EXIT_SUCCESS;
}

int image_command_import(int argc, char **argv)
{
    struct err e = {0};

    cli_parse(argc, argv, 2, 2, &import_usage);

    const struct image_order order = image_command_order(argv[optind]);
    const char *source = argv[optind + 1];
    if (strcmp(source, "-") == 0 && isatty(STDIN_FILENO))
        err_set(&e, EINVAL, "standard input is a terminal; pipe a tar archive into it");
    else if (strcmp(source, "-") != 0 && access(source, F_OK) < 0 &&
             err_sys(&e, "cannot import %s", source))
        err_remedy(&e, "name a directory or a tar file");
    else if ((client_is_guest() ? remote_import(&order, source, cli_flag('t'), &e)
                                : image_prepare_here(import_usage.command, &e)
                                      ?: image_import(&order, source, cli_flag('t'), &e)) == 0)
        return EXIT_SUCCESS;
    return fail(&order, &e);
}
