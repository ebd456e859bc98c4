/* Files' contents. An upload is one file as the body, or any number as the parts of a form. */
#include "../files/file_call.h"
#include "e2b.h"
#include "rpc.h"

#define MAX_PARTS 10000
#define TYPE_FORM "multipart/form-data"

struct place {
    char *path, *user;
};

struct part {
    char *name; /* as it was sent; NULL for a whole body */
    struct buf unsent;
    bool is_whole;
    TAILQ_ENTRY(part) link;
};

/* The parts are written one after another, and the body waits for any that is behind. */
struct upload {
    struct exchange *exchange;
    struct place place;
    struct MHD_PostProcessor *form;
    TAILQ_HEAD(parts, part) parts;
    size_t count;
    uint64_t last_size;
    struct file_operation operation;
    enum {
        WRITER_NONE,
        WRITER_BUSY,
        WRITER_READY,
        WRITER_FINISHING,
    } writer;
    bool is_complete;
    cJSON *written;
    struct err failure;
};

static void place_free(struct place *place)
{
    free(place->path);
    free(place->user);
}

static struct sandbox *read_place(struct exchange *exchange, struct place *place)
{
    static const struct field fields[] = {
        {"path", &field_e2b_path, .offset = offsetof(struct place, path)},
        {"username", &field_user, .offset = offsetof(struct place, user)},
        {0},
    };

    return exchange_read_query(exchange, fields, place) == 0 ? e2b_use_sandbox(exchange) : NULL;
}

void e2b_download(struct exchange *exchange)
{
    struct place place = {0};
    struct sandbox *sandbox = read_place(exchange, &place);

    if (sandbox)
        file_call_start(exchange, sandbox, place.user,
                        &(struct files_request){.verb = FILES_READ,
                                                .path = e2b_path(place.path),
                                                .flags = FILES_FROM_HOME});
    place_free(&place);
}

static void drop_part(struct upload *upload)
{
    struct part *part = TAILQ_FIRST(&upload->parts);

    TAILQ_REMOVE(&upload->parts, part, link);
    buf_free(&part->unsent);
    free(part->name);
    free(part);
}

static void upload_free(void *owner)
{
    struct upload *upload = owner;

    if (upload->form)
        MHD_destroy_post_processor(upload->form);
    file_operation_close(&upload->operation);
    while (!TAILQ_EMPTY(&upload->parts))
        drop_part(upload);
    place_free(&upload->place);
    cJSON_Delete(upload->written);
    free(upload);
}

static void fail(struct upload *upload, const struct err *why)
{
    exchange_fail_with(upload->exchange, why);
    upload_free(upload);
}

/* A form escapes just these three, and not the percent sign. */
static char *path_of(const struct upload *upload, const struct part *part)
{
    static const char *const escapes[] = {"%22\"", "%0D\r", "%0A\n"};
    struct buf path = {0};

    if (upload->place.path || !part->name)
        return mem_strdup(upload->place.path ?: "");
    buf_add_text(&path, "");
    for (const char *at = part->name; *at;) {
        size_t i = 0;

        while (i < COUNT(escapes) && strncmp(at, escapes[i], 3) != 0)
            i++;
        buf_add(&path, i < COUNT(escapes) ? escapes[i] + 3 : at, 1);
        at += i < COUNT(escapes) ? 3 : 1;
    }
    return path.data;
}

static void advance(struct upload *upload);

static void on_entry(struct file_operation *operation, const struct files_entry *entry)
{
    auto_free char *name = files_last_name(entry->path);
    cJSON *json = cJSON_CreateObject();

    json_set_text(json, "name", name);
    json_set_text(json, "path", entry->path);
    json_set_text(json, "type", "file");
    cJSON_AddItemToArray(CONTAINER_OF(operation, struct upload, operation)->written, json);
}

static void on_wants_input(struct file_operation *operation)
{
    struct upload *upload = CONTAINER_OF(operation, struct upload, operation);

    if (upload->writer == WRITER_BUSY) {
        upload->writer = WRITER_READY;
        advance(upload);
    }
}

static void on_done(struct file_operation *operation, const struct err *failure)
{
    struct upload *upload = CONTAINER_OF(operation, struct upload, operation);

    if (!failure && upload->writer != WRITER_FINISHING)
        err_set(&upload->failure, EBUSY, "the write ended early; the sandbox has tampered with it");
    if (failure || upload->failure.code) {
        fail(upload, failure ?: &upload->failure);
        return;
    }
    file_operation_close(operation);
    upload->writer = WRITER_NONE;
    drop_part(upload);
    advance(upload);
}

/* The sandbox is looked up for each part: between two, nothing holds it. */
static bool start_writer(struct upload *upload, const struct part *part)
{
    static const struct file_handlers handlers = {
        .entry = on_entry, .wants_input = on_wants_input, .done = on_done};
    struct sandbox *sandbox = e2b_use_sandbox(upload->exchange);
    auto_free char *path = path_of(upload, part);

    upload->writer = WRITER_BUSY;
    if (sandbox)
        file_operation_start(&upload->operation, &handlers, sandbox, upload->place.user,
                             &(struct files_request){.verb = FILES_WRITE,
                                                     .path = e2b_path(path),
                                                     .flags = FILES_FROM_HOME});
    return sandbox != NULL;
}

static void advance(struct upload *upload)
{
    struct part *part = TAILQ_FIRST(&upload->parts);

    if (!part && upload->is_complete) {
        exchange_reply(upload->exchange, MHD_HTTP_OK, cJSON_Duplicate(upload->written, true));
        upload_free(upload);
        return;
    }
    if (part && upload->writer == WRITER_NONE && !start_writer(upload, part)) {
        upload_free(upload);
        return;
    }
    if (part && upload->writer == WRITER_READY) {
        if (!file_operation_send(&upload->operation, buf_span(&part->unsent)))
            upload->writer = WRITER_BUSY;
        buf_resize(&part->unsent, 0);
        if (part->is_whole) {
            upload->writer = WRITER_FINISHING;
            file_operation_end_input(&upload->operation);
        }
    }
    exchange_pause_body(upload->exchange, part && upload->writer != WRITER_READY);
}

static void end_last_part(struct upload *upload)
{
    struct part *last = TAILQ_LAST(&upload->parts, parts);

    if (last)
        last->is_whole = true;
}

static struct part *add_part(struct upload *upload, const char *name)
{
    struct part *part = mem_new(struct part);

    end_last_part(upload);
    part->name = name ? mem_strdup(name) : NULL;
    TAILQ_INSERT_TAIL(&upload->parts, part, link);
    upload->count++;
    return part;
}

/* The library may begin a part with no bytes, and then give offset 0 a second time. */
static enum MHD_Result on_form_data(void *owner, enum MHD_ValueKind kind, const char *key,
                                    const char *name, const char *type, const char *encoding,
                                    const char *data, uint64_t offset, size_t size)
{
    struct upload *upload = owner;
    struct part *part = TAILQ_LAST(&upload->parts, parts);

    name = name ?: "";
    if (!part || (offset == 0 && (upload->last_size || strcmp(part->name, name) != 0)))
        part = add_part(upload, name);
    if (upload->count > (upload->place.path ? 1 : MAX_PARTS)) {
        err_set(&upload->failure, E2BIG, "an upload has %d files at most, and with \"path\" one",
                MAX_PARTS);
        return MHD_NO;
    }
    buf_add(&part->unsent, data, size);
    upload->last_size = offset + size;
    return MHD_YES;
}

static void refuse_form(struct upload *upload)
{
    if (!upload->failure.code)
        err_set(&upload->failure, EINVAL, "the form is malformed or cut short; send it again");
    fail(upload, &upload->failure);
}

static void on_body(void *owner, struct span bytes)
{
    struct upload *upload = owner;

    if (!upload->form)
        buf_add(&TAILQ_FIRST(&upload->parts)->unsent, bytes.data, bytes.size);
    if (upload->form && MHD_post_process(upload->form, bytes.data, bytes.size) != MHD_YES)
        refuse_form(upload);
    else
        advance(upload);
}

static void on_body_ended(void *owner)
{
    struct upload *upload = owner;
    bool is_sound = !upload->form || MHD_destroy_post_processor(upload->form) == MHD_YES;

    upload->form = NULL;
    upload->is_complete = true;
    end_last_part(upload);
    if (is_sound)
        advance(upload);
    else
        refuse_form(upload);
}

void e2b_upload(struct exchange *exchange)
{
    static const struct exchange_hooks hooks = {
        .gone = upload_free, .body = on_body, .body_ended = on_body_ended};
    const char *type = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_TYPE) ?: "";
    const char *encoding = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_ENCODING);
    struct upload *upload = mem_new(struct upload);

    *upload = (struct upload){.exchange = exchange, .written = cJSON_CreateArray()};
    TAILQ_INIT(&upload->parts);
    if (!read_place(exchange, &upload->place)) {
        upload_free(upload);
        return;
    }
    if (encoding)
        err_set(&upload->failure, EINVAL,
                "sandboxd does not support uploads in %.20s; leave that option out", encoding);
    else if (strncasecmp(type, TYPE_FORM, strlen(TYPE_FORM)) != 0)
        add_part(upload, NULL);
    else
        upload->form = exchange_open_form(exchange, on_form_data, upload);
    if (upload->form || upload->count)
        exchange_bind(exchange, &hooks, upload);
    else
        refuse_form(upload);
}
