/* A build from a Dockerfile. */
#include <stdio.h>

#include "crypto/base64.h"
#include "image_build.h"

struct steps {
    struct dockerfile_build build;
    const struct build_job *job;
};

static const char *find_volume(const struct sandbox *sandbox, const char *id)
{
    return id;
}

static int run_step(struct dockerfile_build *build, struct step_command *step, int launcher)
{
    const struct build_job *job = CONTAINER_OF(build, struct steps, build)->job;
    struct sandbox_host host = {.runs_steps = true, .find_volume = find_volume};
    struct command_spec command = {step->argv, step->env, step->user, step->directory,
                                   .timeout_ms = job->asked->timeout_ms};

    job->policy->volumes = step->volumes;
    job->policy->volume_count = step->volume_count;
    if (step->is_offline)
        job->policy->network = (struct network){0};
    return build_supervise(job, &host, &step->image, &command, launcher, step->sandbox);
}

static void tell(enum step_news news, const char *title, uint64_t milliseconds)
{
    static bool has_begun;
    auto_buf struct buf line = {0};

    /* After a command's output, its number is enough. */
    text_add_printable(&line,
                       (struct span){title, has_begun ? strcspn(title, " ") : strlen(title)});
    if (news == STEP_DONE)
        buf_printf(&line, has_begun ? " done in %.2fs" : "  (%.2fs)", (double)milliseconds / 1000);
    fprintf(stderr, "%s%s\n", buf_text(&line), news == STEP_CACHED ? "  (cached)" : "");
    has_begun = news == STEP_RUNS;
}

int build_dockerfile(const struct build_job *job, struct err *e)
{
    const struct builder_order *asked = job->asked;
    size_t count = asked->secrets.count / 2;
    auto_free struct build_secret *secrets = mem_zeroed((count + 1) * sizeof *secrets);
    auto_free struct launcher_request *permits = launch_request(LAUNCHER_DELETE, "");
    struct steps steps = {{.recipe = &job->asked->recipe,
                           .context = job->context,
                           .arguments = asked->arguments,
                           .target = asked->target,
                           .skips_cache = asked->skips_cache,
                           .secrets = secrets,
                           .secret_count = count,
                           .policy = job->policy,
                           .permits = permits,
                           .find_base = job->find_base,
                           .run = run_step,
                           .tell = tell},
                          job};

    for (size_t i = 0; i < count; i++) {
        secrets[i].id = asked->secrets.items[2 * i];
        base64_decode(asked->secrets.items[2 * i + 1], &secrets[i].value);
    }
    build_strip_policy(job->policy);
    launch_set_policy(permits, job->policy);

    int result = image_build_dockerfile(&job->order, &steps.build, e);
    for (size_t i = 0; i < count; i++)
        buf_free(&secrets[i].value);
    return result;
}
