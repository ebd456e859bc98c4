#include "image/config.h"

#include <signal.h>

#define AT(member) offsetof(struct image_config, member)

static const struct member {
    const char *key;
    size_t offset;
    enum {
        TEXT,
        LIST,
        PAIRS,
        NUMBER
    } kind;
    bool is_health;
} members[] = {
    {"user", AT(user), TEXT, false},
    {"entrypoint", AT(entrypoint), LIST, false},
    {"command", AT(command), LIST, false},
    {"stop_signal", AT(stop_signal), TEXT, false},
    {"labels", AT(labels), PAIRS, false},
    {"ports", AT(ports), LIST, false},
    {"volumes", AT(volumes), LIST, false},
    {"shell", AT(shell), LIST, false},
    {"on_build", AT(on_build), LIST, false},
    {"test", AT(health.test), LIST, true},
    {"interval_ms", AT(health.interval_ms), NUMBER, true},
    {"timeout_ms", AT(health.timeout_ms), NUMBER, true},
    {"start_period_ms", AT(health.start_period_ms), NUMBER, true},
    {"start_interval_ms", AT(health.start_interval_ms), NUMBER, true},
    {"retries", AT(health.retries), NUMBER, true},
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration. */
#define EACH_MEMBER(it) for (const struct member *it = members; it < members + COUNT(members); it++)

static void *slot_of(const struct image_config *config, const struct member *member)
{
    return (char *)config + member->offset;
}

void image_config_free(struct image_config *config)
{
    EACH_MEMBER(it)
    {
        if (it->kind == TEXT)
            free(*(char **)slot_of(config, it));
        else if (it->kind != NUMBER)
            strings_free(slot_of(config, it));
    }
    *config = (struct image_config){0};
}

void image_config_put(struct buf *out, const struct image_config *config)
{
    EACH_MEMBER(it)
    {
        if (it->kind == TEXT)
            wire_put_text(out, *(char **)slot_of(config, it) ?: "");
        else if (it->kind == NUMBER)
            wire_put_u64(out, *(uint64_t *)slot_of(config, it));
        else
            wire_put_strings(out, slot_of(config, it));
    }
}

void image_config_get(struct wire_frame *frame, struct image_config *config)
{
    size_t before = frame->rest.size;

    EACH_MEMBER(it)
    {
        if (it->kind == TEXT) {
            const char *text = wire_get_text(frame);

            mem_replace(slot_of(config, it), *text ? text : NULL);
        } else if (it->kind == NUMBER) {
            *(uint64_t *)slot_of(config, it) = wire_get_u64(frame) % (1ULL << 53);
        } else {
            wire_get_strings(frame, slot_of(config, it));
        }
    }
    for (size_t i = 0; i < config->labels.count; i++)
        frame->bad |= !strchr(config->labels.items[i], '=');
    frame->bad |= before - frame->rest.size > IMAGE_MAX_CONFIG;
}

void image_config_copy(const struct image_config *from, struct image_config *to)
{
    auto_buf struct buf bytes = {0};

    *to = (struct image_config){0};
    image_config_put(&bytes, from);
    image_config_get(&(struct wire_frame){.rest = buf_span(&bytes)}, to);
}

bool image_config_equal(const struct image_config *a, const struct image_config *b)
{
    auto_buf struct buf first = {0};
    auto_buf struct buf second = {0};

    image_config_put(&first, a);
    image_config_put(&second, b);
    return first.size == second.size && memcmp(first.data, second.data, first.size) == 0;
}

void image_config_to_json(const struct image_config *config, cJSON *object)
{
    cJSON *health =
        config->health.test.count ? cJSON_AddObjectToObject(object, "healthcheck") : NULL;

    if (!health)
        cJSON_AddNullToObject(object, "healthcheck");
    EACH_MEMBER(it)
    {
        cJSON *parent = it->is_health ? health : object;
        const void *slot = slot_of(config, it);

        if (!parent)
            continue;
        if (it->kind == TEXT)
            json_set_text(parent, it->key, *(char *const *)slot);
        else if (it->kind == NUMBER)
            json_set_count(parent, it->key, *(const uint64_t *)slot);
        else
            cJSON_AddItemToObject(parent, it->key,
                                  it->kind == LIST ? json_from_texts(slot)
                                                   : json_from_variables(slot));
    }
}

static void add_pairs(struct strings *list, const cJSON *object)
{
    const cJSON *item;

    cJSON_ArrayForEach (item, object)
        if (item->string && cJSON_IsString(item))
            strings_take(list, mem_printf("%s=%s", item->string, item->valuestring));
}

void image_config_from_json(const cJSON *object, struct image_config *config)
{
    EACH_MEMBER(it)
    {
        const cJSON *parent = it->is_health ? json_get(object, "healthcheck") : object;
        void *slot = slot_of(config, it);

        if (it->kind == TEXT)
            mem_replace(slot, json_text_or(parent, it->key, NULL));
        else if (it->kind == NUMBER)
            *(uint64_t *)slot = json_get_count(parent, it->key, 0);
        else if (it->kind == LIST)
            json_add_texts_to(slot, json_get(parent, it->key));
        else
            add_pairs(slot, json_get(parent, it->key));
    }
}

int image_parse_signal(const char *text)
{
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    bool is_low = strncasecmp(name, "RTMIN", 5) == 0, is_high = strncasecmp(name, "RTMAX", 5) == 0;
    char *end;

    for (int number = 1; number < SIGRTMIN; number++)
        if (sigabbrev_np(number) && strcasecmp(sigabbrev_np(number), name) == 0)
            return number;

    long number = strtol(is_low || is_high ? name + 5 : text, &end, 10);
    if (*end || labs(number) >= NSIG)
        return 0;
    number += is_low ? SIGRTMIN : is_high ? SIGRTMAX : 0;
    return number > 0 && number < NSIG ? (int)number : 0;
}
