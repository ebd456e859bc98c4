/* sandboxd-layer: the only program that reads or writes archives. See layer_tool.h. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "files/files.h"
#include "image_words.h"
#include "layer.h"
#include "memory.h"
#include "protocol/layer_tool.h"
#include "selection.h"
#include "skill.h"
#include "snapshot_words.h"
#include "step_words.h"
#include "trust.h"

static const struct unpack_limits limits = {LAYER_MAX_ENTRIES, LAYER_MAX_BYTES};

static int apply(int root, struct err *e)
{
    return layer_apply(STDIN_FILENO, root, &limits, e);
}

/* The words for LAUNCHER_MAKE_LAYER. Each is given LAYER_TARGET. */
static const struct layer_word {
    const char *name;
    int (*run)(int root, struct err *e);
} layer_words[] = {
    {"unpack", word_unpack},
    {"stack", word_stack},
    {"furnish", word_furnish},
    {"apply", apply},
    {"carry", word_carry},
    {"export", word_export},
    {"diff", word_diff},
    {"diff-archive", word_diff_archive},
    {"finish", word_finish},
    {"digest-changes", word_digest_changes},
    {"place", word_place},
    {"prepare", word_prepare},
    {"context", word_context},
    {"recipe", word_recipe},
    {"fingerprint", word_fingerprint},
};

static int make_layer(const struct layer_word *word, struct err *e)
{
    auto_fd root = open(LAYER_TARGET, O_PATH | O_DIRECTORY | O_CLOEXEC);

    umask(0);
    return root < 0 ? err_sys(e, "open %s", LAYER_TARGET) : word->run(root, e);
}

static int trust(struct err *e)
{
    auto_buf struct buf certificate = {0};

    if (io_read_all(STDIN_FILENO, MiB, &certificate) < 0)
        return err_sys(e, "read the certificate");
    return trust_install(buf_text(&certificate), e);
}

static int report(int result, const struct err *e)
{
    if (result == 0)
        return EXIT_SUCCESS;
    fputs(e->text, stderr);
    if (e->code == ENOSPC)
        return LAYER_EXIT_NO_SPACE;
    return e->code == EBADMSG ? LAYER_EXIT_DAMAGED : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct err e = {0};

    io_allow_all_descriptors(); /* a walk holds one or two for each level */
    if (argc == 5 && strcmp(argv[1], "skill") == 0)
        return report(skill_install(SANDBOX_SKILLS, STDIN_FILENO, argv[2], argv[3],
                                    strcmp(argv[4], "keep") == 0, &e),
                      &e);
    if (argc >= 2 && strcmp(argv[1], "keep-skills") == 0)
        return report(skill_keep_only(SANDBOX_SKILLS, argv + 2, &e), &e);
    if (argc == 2 && strcmp(argv[1], "trust") == 0)
        return report(trust(&e), &e);
    if (argc == 3 && (strcmp(argv[1], "select") == 0 || strcmp(argv[1], "fingerprint") == 0))
        return report(selection_from_host(argv[2], *argv[1] == 's', &e), &e);
    if (argc == 3 && strcmp(argv[1], "pack-context") == 0)
        return report(context_pack(argv[2], &e), &e);
    if (argc >= 2 && strcmp(argv[1], "files") == 0)
        return files_main(argc - 2, argv + 2);
    for (size_t i = 0; argc == 2 && i < COUNT(layer_words); i++)
        if (strcmp(argv[1], layer_words[i].name) == 0)
            return report(make_layer(&layer_words[i], &e), &e);
    if (argc == 3 && strcmp(argv[1], "pack") == 0) {
        if (layer_pack(argv[2], STDOUT_FILENO, &e) < 0)
            fprintf(stderr, "%s\n", e.text);
    } else if (argc > 1 && strcmp(argv[1], "store") == 0) {
        return memory_main(argc - 2, argv + 2);
    } else {
        fputs("sandboxd-layer is a part of sandboxd; use `sandboxd image import`\n", stderr);
        return 2;
    }
    return e.code ? EXIT_FAILURE : EXIT_SUCCESS;
}
