/* sandboxd image share, and unshare. */
#include <fcntl.h>
#include <limits.h>

#include "base/io.h"
#include "client.h"
#include "image/sharing.h"
#include "image_commands.h"
#include "state/state.h"

#define HELP                                                                                     \
    "Usage: sandboxd image share NAME...\n"                                                      \
    "       sandboxd image unshare NAME...\n"                                                    \
    "\n"                                                                                         \
    "Shows an image of root's to every tenant, with its files and its variables, or hides it "   \
    "again.\n"                                                                                   \
    "One that is not shared is for the tenant \"default\", and for tenants whose policies name " \
    "it.\n"                                                                                      \
    "Sandboxes and snapshots that are on it already keep it.\n"                                  \
    "\n"                                                                                         \
    "Examples:\n"                                                                                \
    "  sandboxd image share python\n"                                                            \
    "  sandboxd image unshare debian tools\n"

static int open_images(const char *command, struct err *e)
{
    if (client_url())
        return err_set(e, EPERM,
                       "`sandboxd %s` changes this host's images, not those at SANDBOXD_URL; "
                       "run it on the daemon's host, or unset that",
                       command);
    if (cli_need_root(command, e) < 0)
        return -1;
    if (cli_tenant())
        return err_set(e, EINVAL,
                       "only root's own images can be shared, and with all tenants at once; leave "
                       "out --tenant, or name the image in one of that tenant's policies");

    auto_fd state = state_open(false, e);
    if (state < 0)
        return -1;

    int images = openat(state, STATE_IMAGES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return images < 0 ? err_sys(e, "open %s/" STATE_IMAGES, state_path()) : images;
}

static int share_each(int argc, char **argv, const struct usage *usage, bool is_shared)
{
    int status = EXIT_SUCCESS;
    struct err e = {0};

    cli_parse(argc, argv, 1, INT_MAX, usage);

    auto_fd images = open_images(usage->command, &e);
    if (images < 0)
        return cli_fail(&e);
    for (int i = optind; i < argc; i++)
        if (image_share(images, argv[i], is_shared, &e) < 0)
            status = cli_fail(&e);
    return status;
}

int image_command_share(int argc, char **argv)
{
    return share_each(argc, argv, &(struct usage){.command = "image share", .help = HELP}, true);
}

int image_command_unshare(int argc, char **argv)
{
    return share_each(argc, argv, &(struct usage){.command = "image unshare", .help = HELP}, false);
}
