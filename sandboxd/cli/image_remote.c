/* Having a daemon pull, import or build an image. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/units.h"
#include "client.h"
#include "crypto/base64.h"
#include "image_commands.h"
#include "state/programs.h"

#define JSON_LINES "application/x-ndjson"

static void show_layer(const struct image_order *order, const cJSON *event)
{
    if (order->progress)
        order->progress(&(struct layer_progress){
            json_text_is(event, "state", "shared") ? LAYER_SHARED
            : json_text_is(event, "state", "done") ? LAYER_DONE
                                                   : LAYER_COMING,
            json_get_count(event, "index", 0), json_get_count(event, "count", 0),
            json_get_text(event, "digest") ?: "sha256:", json_get_count(event, "bytes", 0),
            json_get_count(event, "total_bytes", 0)});
}

static int follow(struct client *client, const struct image_order *order, struct err *e)
{
    if (client_await(client, e) < 0)
        return -1;
    for (;;) {
        auto_json cJSON *event = client_read_line(client, e);

        if (!event)
            return e->code ? -1 : err_set(e, EPROTO, "the daemon's answer has no end; try again");
        if (json_text_is(event, "type", "image"))
            return 0;
        if (json_text_is(event, "type", "error"))
            return err_set(e, CLIENT_REFUSED, "%s",
                           json_get_text(json_get(event, "error"), "message") ?: "");
        if (json_text_is(event, "type", "layer"))
            show_layer(order, event);
        else if (json_text_is(event, "type", "output"))
            fputs(json_get_text(event, "text") ?: "", stderr);
    }
}

static void set_given(cJSON *object, const char *key, const char *text)
{
    if (text && *text)
        json_set_text(object, key, text);
}

int remote_pull(const struct image_order *order, const char *reference, struct span authorities,
                const char *policy, struct err *e)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *pem = mem_copy(authorities.data, authorities.size);
    auto_json cJSON *body = cJSON_CreateObject();
    auto_buf struct buf pair = {0};

    base64_decode(buf_text(&order->login->auth), &pair);

    char *password = pair.data;
    const char *user = strsep(&password, ":");
    json_set_text(body, "reference", reference);
    set_given(body, "username", password && *password ? user : NULL);
    set_given(body, "password", password);
    set_given(body, "identity_token", order->login->identity.data);
    set_given(body, "ca", pem);
    set_given(body, "policy", policy);
    return client_open(&client,
                       &(struct client_request){"POST", "/v1/images/*/pull", order->name,
                                                .body = body, .accept = JSON_LINES},
                       e)
               ?: follow(&client, order, e);
}

/* After a failure the body is left with no end, so that half of it cannot pass for the whole. */
static int send_directory(struct client *client, const char *word, const char *directory,
                          struct span ignored, struct err *e)
{
    auto_fd input = io_memory_file(ignored);
    auto_fd report = io_memory_file(span_of(""));
    auto_buf struct buf reason = {0};
    int ends[2], status = 0;

    if (input < 0 || report < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "make a pipe");

    pid_t packer =
        layer_tool_start((char *[]){PROGRAM_LAYER, (char *)word, (char *)directory, NULL}, input,
                         ends[1], report, e);
    close(ends[1]);

    int result = packer < 0 ? -1 : client_send_file(client, ends[0], directory, e);
    close(ends[0]);
    if (packer > 0)
        TEMP_FAILURE_RETRY(waitpid(packer, &status, 0));
    if (status == 0 || result < 0 || e->code == EPIPE)
        return result;
    lseek(report, 0, SEEK_SET);
    io_read_all(report, KiB, &reason);
    return err_set(e, EIO, "cannot read %s: %.*s", directory, (int)strcspn(buf_text(&reason), "\n"),
                   buf_text(&reason));
}

static int end_and_follow(struct client *client, const struct image_order *order, struct err *e)
{
    return client_end_body(client, e) < 0 && e->code != EPIPE ? -1 : follow(client, order, e);
}

int remote_import(const struct image_order *order, const char *source, const char *tag,
                  struct err *e)
{
    auto_fd input = strcmp(source, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                             : open(source, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    auto_client struct client client = CLIENT_CLOSED;
    auto_buf struct buf query = {0};
    struct stat status;

    if (input < 0 || fstat(input, &status) < 0)
        return err_sys(e, "cannot read %s", source);
    client_add_query(&query, "tag", tag);

    const struct client_request request = {
        "PUT",           "/v1/images/*",       order->name,
        .query = &query, .streams_body = true, .accept = JSON_LINES};
    if (client_open(&client, &request, e) < 0 ||
        (S_ISDIR(status.st_mode) ? send_directory(&client, "pack", source, span_of(""), e)
                                 : client_send_file(&client, input, source, e)) < 0)
        return -1;
    return end_and_follow(&client, order, e);
}

static void set_bytes(cJSON *object, const char *key, const struct buf *bytes)
{
    auto_buf struct buf encoded = {0};

    base64_encode(buf_span(bytes), &encoded);
    json_set_text(object, key, buf_text(&encoded));
}

static cJSON *describe_build(const struct builder_order *order, const struct sandbox_flags *flags,
                             struct err *e)
{
    cJSON *json = sandbox_flags_request(flags, e);

    if (!json)
        return NULL;
    cJSON_DeleteItemFromObjectCaseSensitive(json, "labels");
    cJSON_DeleteItemFromObjectCaseSensitive(json, "image");
    json_set_text(json, "encoding", "base64");
    set_given(json, "timeout", order->timeout_ms ? duration_format(order->timeout_ms).text : NULL);
    if (order->verb == BUILDER_SCRIPT) {
        set_bytes(json, "script", &order->script);
        set_given(json, "from", order->base);
        set_given(json, "workdir", order->directory);
        cJSON_AddItemToObject(json, "env", json_from_variables(&order->env));
        return json;
    }

    cJSON *secrets = cJSON_AddObjectToObject(json, "secrets");
    for (size_t i = 0; i < order->secrets.count; i += 2)
        json_replace(secrets, order->secrets.items[i],
                     cJSON_CreateString(order->secrets.items[i + 1]));
    set_given(json, "file", order->recipe.path);
    set_bytes(json, "dockerfile", &order->recipe.dockerfile);
    set_bytes(json, "dockerignore", &order->recipe.ignored);
    set_given(json, "target", order->target);
    cJSON_AddItemToObject(json, "args", json_from_variables(&order->arguments));
    cJSON_AddBoolToObject(json, "no_cache", order->skips_cache);
    return json;
}

int remote_build(const struct builder_order *order, const struct sandbox_flags *flags,
                 const char *context, struct err *e)
{
    const struct client_request request = {"POST", "/v1/images/*/build", order->name,
                                           .streams_body = true, .accept = JSON_LINES};
    const struct image_order shown = image_command_order(order->name);
    auto_client struct client client = CLIENT_CLOSED;
    auto_json cJSON *json = describe_build(order, flags, e);
    auto_buf struct buf line = {0};

    if (!json || client_open(&client, &request, e) < 0)
        return -1;
    json_print(&line, json, false);
    buf_add_text(&line, "\n");
    if ((client_write(&client, buf_span(&line), e) < 0 && e->code != EPIPE) ||
        (order->verb == BUILDER_DOCKERFILE &&
         send_directory(&client, "pack-context", context, buf_span(&order->recipe.ignored), e) < 0))
        return -1;
    return end_and_follow(&client, &shown, e);
}
