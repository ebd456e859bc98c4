/* The instructions that bring files or make directories. */
#include "base/text.h"
#include "crypto/digest.h"
#include "plan.h"

static int send_order(const struct step *step, const struct file_order *order)
{
    auto_buf struct buf request = {0};

    step_begin(step, BUILD_FILES, &request);
    file_order_put(&request, order);
    return step_send(step, &request);
}

int step_choose_origin(const struct step *step, const char *from, struct file_order *order)
{
    order->origin = *from ? FILES_TREE : FILES_CONTEXT;
    if (!*from)
        strings_add_all(&order->ignored, &step->plan->ignored);
    return *from ? plan_find_tree(step, from, &order->tree) : 0;
}

static int send_document(const struct step *step, const struct here_document *document,
                         struct file_order order)
{
    auto_free char *written = here_document_text(document);
    auto_free char *text =
        document->expands ? document_expand(written, &step->scope, step->e) : mem_strdup(written);

    if (!text)
        return -1;
    order.origin = FILES_TEXT;
    order.flags = 0;
    order.sources = (struct strings){.items = (char *[]){document->name}, .count = 1};
    order.text = span_of(text);
    return send_order(step, &order);
}

static bool is_git(const char *source)
{
    const char *end = source + strcspn(source, "#?");

    return text_starts_with(source, "git@") || text_starts_with(source, "git://") ||
           text_starts_with(source, "ssh://") ||
           (strstr(source, "://") && end - source > 4 && text_starts_with(end - 4, ".git"));
}

static bool is_url(const char *source)
{
    return text_starts_with(source, "http://") || text_starts_with(source, "https://") ||
           is_git(source);
}

static int send_url(const struct step *step, const char *url, struct file_order order)
{
    auto_free char *path = mem_copy(url, strcspn(url, "#?"));
    auto_free char *unpack = step_flag(step, "unpack");
    bool unpacks = false;

    if (step->instruction->keyword != KEYWORD_ADD)
        return err_set(step->e, EINVAL, "COPY takes no URL; use ADD");
    if (is_git(url))
        return err_set(step->e, ENOTSUP,
                       "ADD of a git repository is not supported; use RUN git clone");
    if (step_truth(step, "--unpack", unpack, &unpacks) < 0)
        return -1;

    char *name = strchr(strstr(path, "://") + 3, '/') ? strrchr(path, '/') + 1 : "";
    order.origin = FILES_URL;
    order.flags = unpacks ? FILES_UNPACK : 0;
    order.sources = (struct strings){.items = (char *[]){*name ? name : "__unnamed__"}, .count = 1};
    order.text = span_of(url);
    order.mode = *order.mode || unpacks ? order.mode : "600";
    return send_order(step, &order);
}

static int read_options(const struct step *step, struct file_order *order)
{
    auto_strings struct strings excluded = {0};
    auto_free char *parents = step_flag(step, "parents");
    auto_free char *unpack = step_flag(step, "unpack");
    bool keeps_parents = false, unpacks = step->instruction->keyword == KEYWORD_ADD;

    if (step_truth(step, "--parents", parents, &keeps_parents) < 0 ||
        step_truth(step, "--unpack", unpack, &unpacks) < 0 ||
        step_flags(step, "exclude", &excluded) < 0)
        return -1;
    order->flags = (keeps_parents ? FILES_PARENTS : 0) | (unpacks ? FILES_UNPACK : 0);
    for (size_t i = 0; i < excluded.count; i++)
        ignored_add(&order->excluded, excluded.items[i]);
    if (*order->checksum && !digest_valid(order->checksum))
        return err_set(step->e, EINVAL, "--checksum takes sha256: and 64 lower-case hex digits");
    return 0;
}

/* Files that lie somewhere go as one step, after each URL and here-document as one of its own. */
static int send_sources(const struct step *step, const struct strings *words, const char *from,
                        struct file_order *order)
{
    const struct instruction *instruction = step->instruction;
    size_t documents = 0;

    for (size_t i = 0; i + 1 < words->count; i++) {
        const char *word = words->items[i];
        int result = 0;

        if (text_starts_with(word, "<<") && documents < instruction->document_count) {
            result = send_document(step, &instruction->documents[documents++], *order);
            i += !word[2 + (word[2] == '-')];
        } else if (is_url(word)) {
            result = send_url(step, word, *order);
        } else {
            strings_add(&order->sources, word);
        }
        if (result < 0)
            return -1;
    }
    if (order->sources.count && *order->checksum)
        return err_set(step->e, EINVAL, "--checksum is only for a URL");
    return order->sources.count ? step_choose_origin(step, from, order) ?: send_order(step, order)
                                : 0;
}

int step_copy(const struct step *step)
{
    auto_strings struct strings words = {0};
    auto_free char *from = step_flag(step, "from");
    auto_free char *owner = step_flag(step, "chown");
    auto_free char *mode = step_flag(step, "chmod");
    auto_free char *checksum = step_flag(step, "checksum");
    auto_file_order struct file_order order = {.owner = owner, .mode = mode, .checksum = checksum};

    if (!from || !owner || !mode || !checksum || step_words(step, &words) < 0 ||
        read_options(step, &order) < 0)
        return -1;
    if (words.count < 2)
        return err_set(step->e, EINVAL, "it needs a source and a destination");

    auto_free char *destination = path_clean(step->stage->directory, words.items[words.count - 1]);
    order.destination = destination;
    return send_sources(step, &words, from, &order);
}

static void drop_last_slash(char *path)
{
    if (path[1] && path[strlen(path) - 1] == '/')
        path[strlen(path) - 1] = '\0';
}

int step_work_directory(const struct step *step)
{
    auto_free char *path = word_expand(step->instruction->rest, &step->scope, step->e);
    struct stage *stage = step->stage;

    if (!path)
        return -1;

    char *directory = path_clean(stage->directory, path);
    drop_last_slash(directory);
    free(stage->directory);
    stage->directory = directory;
    return send_order(step,
                      &(struct file_order){.destination = directory, .owner = stage->config.user});
}
