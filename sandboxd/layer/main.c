/* sandboxd-layer: the only program that reads or writes archives. See layer_tool.h. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "io.h"
#include "layer.h"
#include "layer_tool.h"
#include "mem.h"
#include "skill.h"
#include "store.h"

static int unpack(struct err *e)
{
    static const struct unpack_limits limits = {LAYER_MAX_ENTRIES, LAYER_MAX_BYTES};
    auto_fd root = open(LAYER_TARGET, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (root < 0)
        return err_sys(e, "open %s", LAYER_TARGET);
    umask(0);
    return layer_unpack(STDIN_FILENO, root, &limits, e) < 0 ? -1 : layer_furnish(root, e);
}

static int report(int result, const struct err *e)
{
    if (result == 0)
        return EXIT_SUCCESS;
    fputs(e->text, stderr);
    return e->code == EBADMSG ? LAYER_EXIT_DAMAGED : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct err e = {0};

    if (argc == 5 && strcmp(argv[1], "skill") == 0)
        return report(skill_install(SANDBOX_SKILLS, STDIN_FILENO, argv[2], argv[3],
                                    strcmp(argv[4], "keep") == 0, &e),
                      &e);
    if (argc >= 2 && strcmp(argv[1], "keep-skills") == 0)
        return report(skill_keep_only(SANDBOX_SKILLS, argv + 2, &e), &e);
    if (argc == 2 && strcmp(argv[1], "unpack") == 0) {
        if (unpack(&e) < 0)
            fputs(e.text, stderr);
    } else if (argc == 3 && strcmp(argv[1], "pack") == 0) {
        if (layer_pack(argv[2], STDOUT_FILENO, &e) < 0)
            fprintf(stderr, "%s\n", e.text);
    } else if (argc > 1 && strcmp(argv[1], "store") == 0) {
        return store_main(argc - 2, argv + 2);
    } else {
        fputs("sandboxd-layer is a part of sandboxd; use `sandboxd image import`\n", stderr);
        return 2;
    }
    return e.code ? EXIT_FAILURE : EXIT_SUCCESS;
}
