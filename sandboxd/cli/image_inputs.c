/* Reading what `sandboxd image build` is given on the caller's host. */
#include <fcntl.h>

#include "crypto/base64.h"
#include "image_build.h"
#include "protocol/build.h"

int build_read_script(const char *file, struct builder_order *order, struct err *e)
{
    if ((file ? io_read_file(AT_FDCWD, file, BUILD_MAX_DOCKERFILE, &order->script)
              : io_read_all(STDIN_FILENO, BUILD_MAX_DOCKERFILE, &order->script)) < 0 &&
        errno != EFBIG)
        return err_sys(e, "cannot read %s", file ?: "the script");
    /* One that is too long is refused with the others. */
    return 0;
}

static int open_file(const char *path)
{
    return open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
}

int build_read_recipe(const char *context, const char *file, struct builder_order *order,
                      struct err *e)
{
    struct recipe *recipe = &order->recipe;

    recipe->has_dockerfile = file && strcmp(file, "-") == 0;
    if (!recipe->has_dockerfile)
        mem_replace(&recipe->path, file);
    else if (io_read_all(STDIN_FILENO, BUILD_MAX_DOCKERFILE, &recipe->dockerfile) < 0)
        return err_sys(e, "cannot read a Dockerfile of up to 1MiB from standard input");
    return recipe_complete(recipe, context, open_file, e);
}

/* `flag` is cut up, and keeps the id. */
static int read_secret(char *flag, struct build_secret *secret, struct err *e)
{
    const char *file = NULL, *variable = NULL;
    bool is_variable = false;

    for (char *value; (value = strsep(&flag, ","));) {
        const char *key = strsep(&value, "=");

        if (!value ||
            !text_is_among(key, (const char *const[]){"id", "src", "source", "env", "type", NULL}))
            return err_set(e, EINVAL, "--secret takes id=ID,src=FILE or id=ID,env=NAME");
        if (strcasecmp(key, "type") == 0)
            is_variable = strcmp(value, "env") == 0;
        else
            *(strcasecmp(key, "id") == 0    ? &secret->id
              : strcasecmp(key, "env") == 0 ? &variable
                                            : &file) = value;
    }
    if (!secret->id)
        return err_set(e, EINVAL, "--secret needs id=ID, as the Dockerfile's mount names it");
    if (file && !is_variable)
        return io_read_file(AT_FDCWD, file, BUILD_MAX_SECRET, &secret->value) < 0
                   ? err_sys(e, "cannot read the secret \"%s\", of up to 1MiB, from %s", secret->id,
                             file)
                   : 0;
    variable = variable ?: file ?: secret->id;
    if (!getenv(variable))
        return err_set(e, ENOENT,
                       "the secret \"%s\" needs src=FILE, or the variable %s; sudo passes that on "
                       "only with -E",
                       secret->id, variable);
    buf_add_text(&secret->value, getenv(variable));
    return 0;
}

int build_read_secret(const char *flag, struct builder_order *order, struct err *e)
{
    auto_free char *words = mem_strdup(flag);
    auto_buf struct buf encoded = {0};
    struct build_secret secret = {0};
    int result = read_secret(words, &secret, e);

    base64_encode(buf_span(&secret.value), &encoded);
    buf_free(&secret.value);
    if (result < 0)
        return -1;
    strings_add(&order->secrets, secret.id);
    strings_add(&order->secrets, buf_text(&encoded));
    return 0;
}
