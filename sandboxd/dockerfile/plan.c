/* Stages: only those that the target needs are built, each when it is first needed. */
#include "plan.h"

#include <ctype.h>

#include "base/text.h"
#include "image/platform.h"
#include "protocol/runner.h"

#define MAX_STAGES 500
#define MAX_TITLE 100

static int ignore(const struct step *step)
{
    return 0;
}

static const struct {
    int (*run)(const struct step *step);
    bool sends_step;
} actions[KEYWORD_COUNT] = {
    [KEYWORD_ADD] = {step_copy, true},
    [KEYWORD_ARG] = {set_argument, false},
    [KEYWORD_CMD] = {set_command, false},
    [KEYWORD_COPY] = {step_copy, true},
    [KEYWORD_ENTRYPOINT] = {set_entrypoint, false},
    [KEYWORD_ENV] = {set_variables, false},
    [KEYWORD_EXPOSE] = {set_ports, false},
    [KEYWORD_HEALTHCHECK] = {set_health_check, false},
    [KEYWORD_LABEL] = {set_labels, false},
    [KEYWORD_MAINTAINER] = {ignore, false},
    [KEYWORD_ONBUILD] = {set_trigger, false},
    [KEYWORD_RUN] = {step_run, true},
    [KEYWORD_SHELL] = {set_shell, false},
    [KEYWORD_STOPSIGNAL] = {set_stop_signal, false},
    [KEYWORD_USER] = {set_user, false},
    [KEYWORD_VOLUME] = {set_volumes, false},
    [KEYWORD_WORKDIR] = {step_work_directory, true},
};

static int build_stage(struct plan *plan, struct stage *stage, struct err *e);

static int note(const struct step *step)
{
    auto_buf struct buf request = {0};

    step_begin(step, BUILD_NOTE, &request);
    return step_send(step, &request);
}

/* Fills in a stage's first state. */
static int load_image(const struct step *step, const char *name, struct stage *stage)
{
    auto_buf struct buf request = {0};
    auto_buf struct buf storage = {0};
    struct wire_frame answer;

    step_begin(step, BUILD_FROM, &request);
    wire_put_text(&request, name);
    wire_end(&request, 0);
    if (step->plan->ask(buf_span(&request), &storage, &answer, step->e) < 0)
        return -1;
    stage->tree = wire_get_u32(&answer);
    wire_get_strings(&answer, &stage->env);
    mem_replace(&stage->directory, wire_get_text(&answer));
    image_config_get(&answer, &stage->config);
    return 0;
}

static void stage_free(struct stage *stage)
{
    free(stage->name);
    strings_free(&stage->env);
    strings_free(&stage->arguments);
    free(stage->directory);
    image_config_free(&stage->config);
}

static struct stage *find_stage(const struct plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->stage_count; i++)
        if (plan->stages[i].name && strcasecmp(plan->stages[i].name, name) == 0)
            return &plan->stages[i];
    return NULL;
}

static int build_earlier(const struct step *step, struct stage *earlier)
{
    if (build_stage(step->plan, earlier, step->e) < 0)
        return -1;
    step->plan->file.line = step->line;
    return 0;
}

int plan_find_tree(const struct step *step, const char *name, uint32_t *tree)
{
    struct plan *plan = step->plan;
    bool is_number = !name[strspn(name, "0123456789")];
    size_t number = strtoul(name, NULL, 10);
    struct stage *found = !is_number                   ? find_stage(plan, name)
                          : number < plan->stage_count ? &plan->stages[number]
                                                       : NULL;
    __attribute__((cleanup(stage_free))) struct stage image = {0};

    if (found ? found >= step->stage : is_number)
        return err_set(step->e, EINVAL, "no stage \"%.100s\" comes before this one; move it up",
                       name);
    if (found ? build_earlier(step, found) < 0
              : strcmp(name, "scratch") != 0 && load_image(step, name, &image) < 0)
        return -1;
    *tree = found ? found->tree : image.tree;
    return 0;
}

static int check_platform(const struct step *step)
{
    auto_free char *platform = step_flag(step, "platform");

    if (!platform || !*platform ||
        text_is_among(platform,
                      (const char *const[]){"linux", PLATFORM, PLATFORM "/" BASE_VARIANT,
                                            "linux/" KERNEL_ARCHITECTURE, ARCHITECTURE, NULL}))
        return platform ? 0 : -1;
    return err_set(step->e, ENOTSUP,
                   "the platform \"%.40s\" is not supported; this host builds for " PLATFORM,
                   platform);
}

static int take_base(const struct step *step)
{
    struct stage *stage = step->stage;
    auto_free char *word = mem_copy(stage->from->rest, strcspn(stage->from->rest, BLANKS));
    auto_free char *name = word_expand(word, &step->scope, step->e);

    if (!name || check_platform(step) < 0)
        return -1;
    if (!*name)
        return err_set(
            step->e, EINVAL,
            "%.100s is empty; declare it with ARG before the first FROM, and give it a value",
            word);

    struct stage *base = find_stage(step->plan, name);
    if (strcmp(name, "scratch") == 0)
        return note(step);
    if (!base || base >= stage)
        return load_image(step, name, stage);
    if (build_earlier(step, base) < 0)
        return -1;
    stage->tree = base->tree;
    strings_add_all(&stage->env, &base->env);
    strings_add_all(&stage->arguments, &base->arguments);
    mem_replace(&stage->directory, base->directory);
    image_config_copy(&base->config, &stage->config);
    return note(step);
}

static char *title_of(const struct plan *plan, const struct instruction *place,
                      const struct instruction *instruction)
{
    size_t length = strcspn(instruction->text, "\n");
    struct buf title = {0};

    buf_printf(&title, "[%td/%zu] %s", place - plan->file.instructions + 1, plan->file.count,
               place == instruction ? "" : "ONBUILD ");
    for (size_t i = 0; i < length && title.size < MAX_TITLE; i++)
        if (!i || !strchr(BLANKS, instruction->text[i]) ||
            !strchr(BLANKS, instruction->text[i - 1]))
            buf_add(&title, strchr(BLANKS, instruction->text[i]) ? " " : &instruction->text[i], 1);
    buf_add_text(&title, title.size < MAX_TITLE ? "" : "...");
    return title.data;
}

/* A base's trigger has the `place` of the FROM that brought it. */
static int perform(struct plan *plan, struct stage *stage, const struct instruction *place,
                   const struct instruction *instruction, struct err *e)
{
    auto_free char *title = title_of(plan, place, instruction);
    bool is_global = !stage || instruction->keyword == KEYWORD_FROM;
    const struct step step = {plan,
                              stage,
                              instruction,
                              title,
                              place->line,
                              {plan->file.escape, is_global ? &plan->globals : &stage->env,
                               is_global ? NULL : &stage->arguments},
                              e};

    plan->file.line = place->line;
    if (stage && instruction->keyword == KEYWORD_FROM)
        return take_base(&step);
    if (actions[instruction->keyword].run(&step) < 0)
        return -1;
    return !stage || actions[instruction->keyword].sends_step ? 0 : note(&step);
}

static int pull_triggers(struct plan *plan, struct stage *stage, struct err *e)
{
    auto_strings struct strings triggers = stage->config.on_build;

    stage->config.on_build = (struct strings){0};
    for (size_t i = 0; i < triggers.count; i++) {
        auto_dockerfile struct dockerfile trigger = {0};
        int result = dockerfile_parse(span_of(triggers.items[i]), &trigger, e);

        if (result == 0 && (trigger.count != 1 || trigger.instructions->keyword == KEYWORD_FROM))
            result = err_set(e, EINVAL, "it must be one instruction, and no FROM");
        if (result < 0 || perform(plan, stage, stage->from, trigger.instructions, e) < 0)
            return err_wrap(e, "the base's ONBUILD %.60s", triggers.items[i]);
    }
    return 0;
}

static int build_stage(struct plan *plan, struct stage *stage, struct err *e)
{
    if (stage->is_built)
        return 0;
    if (perform(plan, stage, stage->from, stage->from, e) < 0)
        return -1;
    if (!stage->directory || !*stage->directory)
        mem_replace(&stage->directory, "/");
    if (!stage->config.user)
        mem_replace(&stage->config.user, "root");
    if (!variable_find(&stage->env, "PATH"))
        strings_add(&stage->env, "PATH=" RUNNER_DEFAULT_PATH);
    if (pull_triggers(plan, stage, e) < 0)
        return -1;
    for (size_t i = 1; i < stage->length; i++)
        if (perform(plan, stage, stage->from + i, stage->from + i, e) < 0)
            return -1;
    stage->is_built = true;
    return 0;
}

static int add_stage(struct plan *plan, const struct instruction *from, struct err *e)
{
    const char *rest = from->rest + strcspn(from->rest, BLANKS);
    auto_free char *as = word_next(&rest, '\0');
    auto_free char *name = word_next(&rest, '\0');

    if (as && (strcasecmp(as, "AS") != 0 || !name || *rest))
        return err_set(
            e, EINVAL,
            "write FROM IMAGE, or FROM IMAGE AS NAME; a comment needs a line of its own");
    if (name && (!isalpha((unsigned char)*name) || !name_valid(name)))
        return err_set(e, EINVAL,
                       "\"%.100s\" cannot be a stage's name; start with a letter, and go on with "
                       "letters, digits, '.', '_' or '-'",
                       name);
    if (name && find_stage(plan, name))
        return err_set(e, EINVAL, "an earlier stage is called \"%s\"; choose another name", name);
    if (plan->stage_count == MAX_STAGES)
        return err_set(e, EFBIG, "a Dockerfile may have %d stages at most", MAX_STAGES);
    plan->stages[plan->stage_count++] =
        (struct stage){.name = name ? mem_strdup(name) : NULL, .from = from};
    return 0;
}

static void add_platform(struct plan *plan, const char *target)
{
    static const char *const sides[] = {"BUILD", "TARGET"};

    for (size_t i = 0; i < COUNT(sides); i++) {
        strings_take(&plan->globals, mem_printf("%sPLATFORM=" PLATFORM, sides[i]));
        strings_take(&plan->globals, mem_printf("%sOS=linux", sides[i]));
        strings_take(&plan->globals, mem_printf("%sARCH=" ARCHITECTURE, sides[i]));
        strings_take(&plan->globals, mem_printf("%sVARIANT=", sides[i]));
    }
    strings_take(&plan->globals, mem_printf("TARGETSTAGE=%s", *target ? target : "default"));
}

static int divide(struct plan *plan, struct err *e)
{
    plan->stages = mem_zeroed(MAX_STAGES * sizeof *plan->stages);
    for (size_t i = 0; i < plan->file.count; i++) {
        const struct instruction *instruction = &plan->file.instructions[i];

        plan->file.line = instruction->line;
        if (instruction->keyword == KEYWORD_FROM && add_stage(plan, instruction, e) < 0)
            return -1;
        if (plan->stage_count)
            plan->stages[plan->stage_count - 1].length++;
        else if (instruction->keyword != KEYWORD_ARG)
            return err_set(e, EINVAL,
                           "only ARG can come before the first FROM; start with FROM IMAGE");
        else if (perform(plan, NULL, instruction, instruction, e) < 0)
            return -1;
    }
    plan->file.line = 0;
    return plan->stage_count ? 0
                             : err_set(e, EINVAL, "it has no instructions; start with FROM IMAGE");
}

static struct stage *build_target(struct plan *plan, struct wire_frame *order, struct err *e)
{
    const struct span text = wire_get_bytes(order), ignored = wire_get_bytes(order);

    wire_get_strings(order, &plan->given);

    const char *target = wire_get_text(order);
    add_platform(plan, target);
    if (ignored_parse(ignored, &plan->ignored, e) < 0 ||
        dockerfile_parse(text, &plan->file, e) < 0 || divide(plan, e) < 0)
        return NULL;

    struct stage *stage = *target ? find_stage(plan, target) : &plan->stages[plan->stage_count - 1];
    if (!stage)
        (void)err_set(
            e, ENOENT,
            "no stage is called \"%.100s\"; --target takes the NAME of a FROM IMAGE AS NAME",
            target);
    return stage && build_stage(plan, stage, e) == 0 ? stage : NULL;
}

void plan_run(struct plan *plan, struct wire_frame *order, struct buf *result)
{
    struct err e = {0};
    const struct stage *stage = build_target(plan, order, &e);

    wire_begin(result, stage ? BUILD_DONE : BUILD_FAILED);
    wire_put_u32(result, stage ? stage->tree : plan->file.line);
    if (stage) {
        wire_put_strings(result, &stage->env);
        wire_put_text(result, stage->directory);
        image_config_put(result, &stage->config);
    } else {
        wire_put_text(result, e.text);
    }
    wire_end(result, 0);
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->stage_count; i++)
        stage_free(&plan->stages[i]);
    free(plan->stages);
    strings_free(&plan->given);
    strings_free(&plan->ignored);
    strings_free(&plan->globals);
    dockerfile_free(&plan->file);
}
