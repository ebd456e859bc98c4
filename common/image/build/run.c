/*
 * A step that runs a command. Its *props* are a layer that lies beneath it only while it runs, with
 * its mount points and the files that name the host.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "builder.h"
#include "protocol/exit_status.h"

struct running {
    struct step_command command;
    struct strings unkeyed;
    struct step_mount mounts[BUILD_MAX_MOUNTS];
    size_t mount_count;
    struct policy_mount volumes[BUILD_MAX_MOUNTS];
    struct tool_run props;
};

static int by_target(const void *a, const void *b)
{
    return strcmp(((const struct policy_mount *)a)->target,
                  ((const struct policy_mount *)b)->target);
}

static int add_volumes(struct step *step, struct running *job)
{
    struct wire_frame answer = {.rest = {job->props.answer, job->props.answer_size}};
    size_t count = 0;

    for (struct step_mount *it = job->mounts; it < job->mounts + job->mount_count; it++) {
        if (!*it->disk)
            continue;
        job->volumes[count] =
            (struct policy_mount){it->disk, (char *)wire_get_text(&answer), it->order.is_writable};
        if (answer.bad || strlen(job->volumes[count].target) >= LAUNCHER_MAX_PATH ||
            strlen(job->volumes[count++].target) < 2)
            return err_set(step->e, EINVAL,
                           "nothing can be mounted at \"%.100s\"; choose a directory beneath /, "
                           "with a path of up to %d bytes",
                           it->order.target, LAUNCHER_MAX_PATH - 1);
    }
    qsort(job->volumes, count, sizeof *job->volumes, by_target);
    job->command.volumes = job->volumes;
    job->command.volume_count = count;
    return 0;
}

/* Steps with no mounts share theirs, for as long as they lie on the same layers. */
static int add_props(struct step *step, struct running *job)
{
    struct builder *builder = step->builder;
    const char *top = step->beneath.count ? step->beneath.items[step->beneath.count - 1] : step->seed ?: "";
    auto_buf struct buf points = {0};

    for (const struct step_mount *it = job->mounts; it < job->mounts + job->mount_count; it++) {
        if (*it->disk) {
            wire_put_text(&points, it->order.target);
            wire_put_u32(&points, it->supply.is_dir || it->order.kind == MOUNT_CACHE);
        }
    }
    if (!points.size && step->tree->is_furnished)
        return 0;
    if (!points.size && *builder->plain_props && strcmp(builder->plain_props_on, top) == 0) {
        strings_add(&job->command.image.layers, builder->plain_props);
        return 0;
    }

    auto_fd input = io_memory_file(buf_span(&points));
    const struct tool_order order = {"prepare", input,
                                     points.size ? &step->tree->layers : &step->beneath,
                                     .disk = builder->disk};
    if (draft_run_tool(&builder->draft, &order, &job->props, step->e) < 0)
        return -1;
    strings_add(&job->command.image.layers, job->props.layer);
    if (!points.size) {
        snprintf(builder->plain_props, sizeof builder->plain_props, "%s", job->props.layer);
        snprintf(builder->plain_props_on, sizeof builder->plain_props_on, "%s", top);
    }
    return add_volumes(step, job);
}

static int run_command(struct step *step, struct step_command *command)
{
    struct builder *builder = step->builder;
    pid_t parent = getpid(), child = fork();
    int status = 0;

    if (child == 0)
        _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent
                  ? EXIT_OWN_FAILURE
                  : builder->build->run(builder->build, command, builder->draft.launcher.socket));
    if (child < 0)
        return err_sys(step->e, "run it");

    auto_fd process = pidfd_open(child, 0);
    int result =
        process < 0 ? err_sys(step->e, "run it") : draft_await(&builder->draft, process, step->e);
    if (result < 0)
        kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    if (result == 0 && status != 0)
        return err_set(step->e, PROGRAM_FAILED, "the command ended with status %d",
                       EXIT_OF_WAIT(status));
    return result;
}

static int make(struct step *step, void *context)
{
    struct running *job = context;
    struct image *image = &job->command.image;
    char sandbox[ID_LENGTH + 1];

    id_generate(sandbox);
    job->command.sandbox = sandbox;
    strings_add_all(&image->layers, &step->beneath);
    if (mounts_make(step, job->mounts, job->mount_count) < 0 || add_props(step, job) < 0)
        return -1;
    if (step->seed)
        strings_add(&image->layers, step->seed);
    image->top_is_seed = step->seed != NULL;
    image->snapshot_layers = image->top_is_seed;
    strings_set_variables(&job->command.env, &job->unkeyed);
    for (const struct step_mount *it = job->mounts; it < job->mounts + job->mount_count; it++) {
        auto_free char *assignment =
            it->secret && *it->order.variable
                ? mem_printf("%s=%s", it->order.variable, buf_text(&it->secret->value))
                : NULL;

        if (assignment)
            strings_set_variable(&job->command.env, assignment);
    }
    step->builder->build->tell(STEP_RUNS, step->title, 0);
    if (run_command(step, &job->command) == 0)
        return draft_keep_disk(&step->builder->draft, sandbox, step->layer, step->e);
    draft_delete(&step->builder->draft, sandbox, &(struct err){0});
    return -1;
}

static bool are_assignments(const struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (!strchr(list->items[i], '='))
            return false;
    return true;
}

/* The policy's variables, mounts and `sudo` can change what a command does. */
static void depend_on_command(struct step *step, const struct step_command *command)
{
    const struct policy *policy = step->builder->build->policy;
    auto_buf struct buf inputs = {0};

    wire_put_strings(&inputs, &command->argv);
    wire_put_strings(&inputs, &command->env);
    wire_put_text(&inputs, command->user);
    wire_put_text(&inputs, command->directory);
    wire_put_u32(&inputs, command->is_offline);
    wire_put_strings(&inputs, &policy->env);
    wire_put_u32(&inputs, policy->sudo);
    for (size_t i = 0; i < policy->mount_count; i++) {
        wire_put_text(&inputs, policy->mounts[i].source);
        wire_put_text(&inputs, policy->mounts[i].target);
    }
    step_depend(step, buf_span(&inputs));
}

static int read_step(struct step *step, struct wire_frame *frame, struct running *job)
{
    struct step_command *command = &job->command;

    wire_get_strings(frame, &command->argv);
    wire_get_strings(frame, &command->env);
    wire_get_strings(frame, &job->unkeyed);
    command->user = wire_get_text(frame);
    command->directory = wire_get_text(frame);
    command->is_offline = wire_get_u32(frame);

    uint32_t count = wire_get_u32(frame);
    frame->bad |= count > BUILD_MAX_MOUNTS || !command->argv.count ||
                  !are_assignments(&command->env) || !are_assignments(&job->unkeyed);
    depend_on_command(step, command);
    /* A directory that was new in the layer beneath would hide the mount points in it. */
    step->stands_alone = count > 0;
    while (!frame->bad && job->mount_count < count) {
        struct step_mount *mount = &job->mounts[job->mount_count++];

        *mount = (struct step_mount){.supply.given = -1, .kept.file = -1};
        mount_order_get(frame, &mount->order);
        if (mount_open(step, mount) < 0)
            return -1;
    }
    return frame->bad ? err_set(step->e, EPROTO, "the step is malformed") : 0;
}

int step_execute(struct step *step, struct wire_frame *frame)
{
    auto_free struct running *job = mem_new(struct running);
    int result = read_step(step, frame, job) ?: step_obtain(step, make, job);

    for (size_t i = 0; i < job->mount_count; i++)
        mount_close(step, &job->mounts[i]);
    image_free(&job->command.image);
    strings_free(&job->command.argv);
    strings_free(&job->command.env);
    strings_free(&job->unkeyed);
    return result;
}
