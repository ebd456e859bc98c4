#include "protocol/recipe.h"

#include "base/io.h"
#include "base/text.h"
#include "protocol/build.h"

/* Gives 1 if there is no such file. */
static int read_part(int (*open_file)(const char *path), const char *path, struct buf *text,
                     struct err *e)
{
    auto_fd file = open_file(path);

    if (file < 0 && errno == ENOENT)
        return 1;
    if (file >= 0 && io_read_all(file, BUILD_MAX_DOCKERFILE, text) == 0)
        return 0;
    if (errno == EFBIG)
        return err_set(e, EFBIG, "%.200s has more than 1MiB; bring data in with COPY", path);
    return err_sys(e, "cannot read %.200s", path);
}

static char *in_context(const char *context, const char *name)
{
    return strcmp(context, ".") == 0 ? mem_strdup(name) : mem_printf("%s/%s", context, name);
}

static int find_dockerfile(struct recipe *recipe, const char *context,
                           int (*open_file)(const char *path), struct err *e)
{
    static const char *const names[] = {"Dockerfile", "Containerfile", "dockerfile"};
    int result = 1;

    if (recipe->path) {
        result = read_part(open_file, recipe->path, &recipe->dockerfile, e);
        return result > 0 ? err_set(e, ENOENT, "there is no file %.200s", recipe->path) : result;
    }
    for (size_t i = 0; result > 0 && i < COUNT(names); i++) {
        free(recipe->path);
        recipe->path = in_context(context, names[i]);
        result = read_part(open_file, recipe->path, &recipe->dockerfile, e);
    }
    return result > 0 ? err_set(e, ENOENT, "%s has no Dockerfile; name one with -f",
                                strcmp(context, ".") == 0 ? "the context" : context)
                      : result;
}

int recipe_complete(struct recipe *recipe, const char *context, int (*open_file)(const char *path),
                    struct err *e)
{
    auto_strings struct strings paths = {0};
    int result = !recipe->has_ignored;

    if (!recipe->has_dockerfile && find_dockerfile(recipe, context, open_file, e) < 0)
        return -1;
    if (!recipe->has_dockerfile)
        strings_take(&paths, mem_printf("%s.dockerignore", recipe->path));
    strings_take(&paths, in_context(context, ".containerignore"));
    strings_take(&paths, in_context(context, ".dockerignore"));
    for (size_t i = 0; result > 0 && i < paths.count; i++)
        result = read_part(open_file, paths.items[i], &recipe->ignored, e);
    recipe->has_dockerfile = recipe->has_ignored = true;
    return result < 0 ? -1 : 0;
}

void recipe_put(struct buf *out, const struct recipe *recipe)
{
    wire_put_text(out, recipe->path ?: "");
    wire_put_u32(out, recipe->has_dockerfile);
    wire_put_bytes(out, buf_span(&recipe->dockerfile));
    wire_put_u32(out, recipe->has_ignored);
    wire_put_bytes(out, buf_span(&recipe->ignored));
}

static void get_part(struct wire_frame *frame, bool *is_given, struct buf *text)
{
    *is_given = wire_get_u32(frame);

    const struct span bytes = wire_get_bytes(frame);
    frame->bad |= bytes.size > BUILD_MAX_DOCKERFILE;
    buf_resize(text, 0);
    buf_add(text, bytes.data, bytes.size);
}

void recipe_get(struct wire_frame *frame, struct recipe *recipe)
{
    const char *path = wire_get_text(frame);

    mem_replace(&recipe->path, *path ? path : NULL);
    get_part(frame, &recipe->has_dockerfile, &recipe->dockerfile);
    get_part(frame, &recipe->has_ignored, &recipe->ignored);
}

void recipe_free(struct recipe *recipe)
{
    mem_replace(&recipe->path, NULL);
    buf_free(&recipe->dockerfile);
    buf_free(&recipe->ignored);
}

char *plain_text(struct span text, struct err *e)
{
    auto_buf struct buf plain = {0};

    text = text_without_byte_order_mark(text);
    if (memchr(text.data, '\0', text.size)) {
        (void)err_set(e, EINVAL, "it is UTF-16 or not text; save it as UTF-8");
        return NULL;
    }
    text_add_with_plain_line_ends(&plain, text);
    return mem_strdup(buf_text(&plain));
}

char *path_clean(const char *directory, const char *path)
{
    auto_free char *whole = mem_printf("%s/%s", *path == '/' ? "" : directory, path);
    struct buf joined = {0};
    bool is_directory = false;

    for (char *rest = whole, *name; (name = strsep(&rest, "/"));) {
        bool is_up = strcmp(name, "..") == 0;

        is_directory = is_up || !*name || strcmp(name, ".") == 0;
        if (is_up && joined.size)
            buf_resize(&joined,
                       (size_t)((char *)memrchr(joined.data, '/', joined.size) - joined.data));
        else if (!is_directory)
            buf_printf(&joined, "/%s", name);
    }
    buf_add_text(&joined, is_directory ? "/" : "");
    return joined.data;
}

void ignored_add(struct strings *patterns, const char *line)
{
    const char *start = line + strspn(line, BLANKS);
    bool is_exception = *start == '!';
    auto_free char *text = mem_strdup(start + is_exception + strspn(start + is_exception, BLANKS));
    struct buf pattern = {0};

    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
        text[--length] = '\0';
    if (*line == '#' || !*text)
        return;

    auto_free char *path = path_clean("", text);
    buf_add_text(&pattern, is_exception ? "!" : "");
    /* Two stars reach through directories even where more follows them in the same name. */
    for (char *rest = path + 1, *name; (name = strsep(&rest, "/")) && *name;)
        buf_printf(&pattern, "/%s%s", text_starts_with(name, "**") && name[2] ? "**/" : "", name);
    strings_take(patterns, pattern.data);
}

int ignored_parse(struct span text, struct strings *patterns, struct err *e)
{
    auto_free char *plain = plain_text(text, e);

    for (char *rest = plain, *line; (line = strsep(&rest, "\n"));)
        ignored_add(patterns, line);
    return plain ? 0 : err_wrap(e, "its .dockerignore");
}
