/* `sandboxd image build` with a Dockerfile. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/param.h>

#include "image_build.h"
#include "protocol/build.h"
#include "protocol/layer_tool.h"
#include "store_images.h"

#define MAX_SECRET (1 * MiB)
#define BUILD_PIDS 16384

struct build_job {
    struct dockerfile_build build;
    struct build_flags *flags;
    struct policy *policy;
};

static int read_text(const char *path, struct buf *text, struct err *e)
{
    if ((strcmp(path, "-") == 0 ? io_read_all(STDIN_FILENO, BUILD_MAX_DOCKERFILE, text)
                                : io_read_file(AT_FDCWD, path, BUILD_MAX_DOCKERFILE, text)) == 0)
        return 0;
    if (errno == EFBIG)
        return err_set(e, EFBIG, "%s has more than 1MiB; bring data in with COPY", path);
    return err_sys(e, "cannot read %s", path);
}

static char *find_dockerfile(const struct build_flags *flags)
{
    static const char *const names[] = {"Dockerfile", "Containerfile", "dockerfile"};

    for (size_t i = 0; !flags->dockerfile && i < COUNT(names); i++) {
        char *path = mem_printf("%s/%s", flags->source, names[i]);

        if (access(path, F_OK) == 0)
            return path;
        free(path);
    }
    return flags->dockerfile ? mem_strdup(flags->dockerfile) : NULL;
}

static int read_ignored(const char *context, const char *dockerfile, struct buf *text,
                        struct err *e)
{
    auto_strings struct strings paths = {0};

    strings_take(&paths, mem_printf("%s.dockerignore", dockerfile));
    strings_take(&paths, mem_printf("%s/.containerignore", context));
    strings_take(&paths, mem_printf("%s/.dockerignore", context));
    for (size_t i = 0; i < paths.count; i++)
        if (access(paths.items[i], F_OK) == 0)
            return read_text(paths.items[i], text, e);
    return 0;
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
        return io_read_file(AT_FDCWD, file, MAX_SECRET, &secret->value) < 0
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

/* Where no policy has chosen, a step gets about what Docker would give it. */
static void widen(struct policy *policy, const struct sandbox_flags *flags)
{
    const char *const *given = flags->overrides;
    cpu_set_t cores;

    if (!policy->chosen.network)
        policy->network.mode = NETWORK_PUBLIC;
    if (policy->chosen.resources)
        return;
    if (!given[FLAG_CPU - FLAG_IMAGE] && sched_getaffinity(0, sizeof cores, &cores) == 0)
        policy->resources.millicores =
            (uint32_t)MIN(CPU_COUNT(&cores) * 1000, LIMIT_MAX_MILLICORES);
    if (!given[FLAG_MEMORY - FLAG_IMAGE])
        policy->resources.memory =
            MAX(GiB, (uint64_t)(sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE)) / GiB * GiB);
    if (!given[FLAG_PIDS - FLAG_IMAGE])
        policy->resources.pids = BUILD_PIDS;
    if (!given[FLAG_DISK - FLAG_IMAGE])
        policy->resources.disk = LAYER_DISK_SIZE;
}

static const char *find_volume(const struct sandbox *sandbox, const char *id)
{
    return id;
}

static int run_step(struct dockerfile_build *build, struct step_command *step, int launcher)
{
    struct build_job *job = CONTAINER_OF(build, struct build_job, build);
    struct sandbox_host host = {.runs_steps = true, .find_volume = find_volume};
    struct command_spec command = {step->argv, step->env, step->user, step->directory,
                                   .timeout_ms = job->flags->command.timeout_ms};

    job->policy->volumes = step->volumes;
    job->policy->volume_count = step->volume_count;
    if (step->is_offline)
        job->policy->network = (struct network){0};
    return build_supervise(&host, job->policy, &step->image, &command, launcher, step->sandbox);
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

static int build_with(struct build_job *job, const char *path, struct err *e)
{
    struct dockerfile_build *build = &job->build;
    auto_free struct launcher_request *permits = launch_request(LAUNCHER_DELETE, "");
    auto_buf struct buf dockerfile = {0};
    auto_buf struct buf ignored = {0};

    if (read_text(path, &dockerfile, e) < 0 || read_ignored(build->context, path, &ignored, e) < 0)
        return -1;
    for (size_t i = 0; i < build->secret_count; i++)
        if (read_secret(job->flags->secrets.items[i], &build->secrets[i], e) < 0)
            return -1;
    widen(job->policy, &job->flags->sandbox);
    launch_set_policy(permits, job->policy);
    build->label =
        strcmp(path, "-") == 0 ? "Dockerfile" : path + (text_starts_with(path, "./") ? 2 : 0);
    build->dockerfile = buf_span(&dockerfile);
    build->ignored = buf_span(&ignored);
    build->policy = job->policy;
    build->permits = permits;
    return image_build_dockerfile(&job->flags->order, build, e);
}

int build_dockerfile(struct build_flags *flags, struct err *e)
{
    auto_free char *path = find_dockerfile(flags);
    auto_free struct build_secret *secrets =
        mem_zeroed((flags->secrets.count + 1) * sizeof *secrets);
    struct build_job job = {{.context = flags->source,
                       .arguments = flags->arguments,
                       .target = flags->target,
                       .skips_cache = flags->skips_cache,
                       .secrets = secrets,
                       .secret_count = flags->secrets.count,
                       .find_base = store_images_find,
                       .run = run_step,
                       .tell = tell},
                      .flags = flags};

    if (!path)
        return err_set(e, ENOENT, "%s has no Dockerfile; name one with -f", flags->source);
    if (!(job.policy = build_policy(flags, e)))
        return -1;

    int result = build_with(&job, path, e);
    for (size_t i = 0; i < flags->secrets.count; i++)
        buf_free(&secrets[i].value);
    policy_free(job.policy);
    return result;
}
