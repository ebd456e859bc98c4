/* What a real launcher process makes of bad requests. Its sandboxes run nothing but the runner. */
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "state/cgroup_home.h"
#include "state/layers.h"
#include "state/permits.h"
#include "state/programs.h"
#include "state/state.h"
#include "tests/unit/unit.h"

/* Not constants, as a cgroup is named after each, and two runs may overlap. */
static char layer_id[ID_LENGTH + 1], sandbox_id[ID_LENGTH + 1];
#define PATIENCE_MS 60000
#define NO_REPLY "the launcher ended before it replied"

struct fixture {
    char path[32];
    int state;
    struct private_launcher launcher;
    size_t descriptors; /* that the launcher holds at rest */
};

static struct private_launcher start_launcher(int state, const char *argument)
{
    auto_free char *self = realpath("/proc/self/exe", NULL);
    auto_free char *path = mem_printf("%s/../../../libexec/sandboxd", dirname(self));
    auto_fd programs = open(path, O_PATH | O_CLOEXEC);
    int pair[2];

    assert_return_code(programs, errno);
    assert_return_code(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), errno);
    auto_fd theirs = pair[1];
    auto_fd null = open("/dev/null", O_RDWR | O_CLOEXEC);
    pid_t pid = fork();
    if (pid == 0) {
        struct io_fds fds = {{null, null, STDERR_FILENO, theirs, state, programs}, 6};

        if (io_fds_install(&fds, NULL, 0) == 0)
            execveat(LAUNCHER_FD_PROGRAMS, PROGRAM_LAUNCHER,
                     (char *[]){PROGRAM_LAUNCHER, (char *)argument, NULL}, (char *[]){NULL}, 0);
        _exit(EXIT_FAILURE);
    }
    assert_return_code(pid, errno);
    return (struct private_launcher){pair[0], pid};
}

static struct launcher_request sound(uint32_t verb)
{
    struct launcher_request request = {.version = LAUNCHER_VERSION,
                                       .verb = verb,
                                       .millicores = 1000,
                                       .pids = LIMIT_MIN_PIDS,
                                       .memory = 256 * MiB,
                                       .disk = LIMIT_MIN_DISK,
                                       .layer_count = verb != LAUNCHER_MAKE_LAYER,
                                       .tool = "unpack"};

    memcpy(request.id, sandbox_id, ID_LENGTH);
    memcpy(request.layers[0], layer_id, ID_LENGTH);
    return request;
}

/* Sends any bytes, with a reply socket and `extra` more descriptors. */
static struct err answer(const struct fixture *f, const void *message, size_t size, size_t extra)
{
    struct launcher_reply reply;
    struct io_fds fds = {0};
    struct err e = {0};
    int pair[2];

    assert_return_code(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), errno);
    auto_fd ours = pair[0];
    while (fds.count <= extra)
        fds.items[fds.count++] = pair[1];
    assert_int_equal(io_send(f->launcher.socket, message, size, &fds), size);
    close(pair[1]);
    assert_int_equal(poll(&(struct pollfd){ours, POLLIN, 0}, 1, PATIENCE_MS), 1);
    if (launcher_receive(ours, &reply, &fds, &e) == 0)
        io_fds_close(&fds);
    return e;
}

static struct err ask(const struct fixture *f, uint32_t verb)
{
    struct launcher_request request = sound(verb);

    return answer(f, &request, sizeof request, 0);
}

/* An oversized request is answered by closing its socket, so by then the launcher is at rest. */
static size_t count_descriptors(const struct fixture *f)
{
    auto_free char *path = mem_printf("/proc/%d/fd", f->launcher.pid);
    static const char oversized[sizeof(struct launcher_request) + 1];
    auto_strings struct strings names = {0};

    assert_string_equal(answer(f, oversized, sizeof oversized, 0).text, NO_REPLY);
    assert_return_code(io_list_dir(AT_FDCWD, path, &names), errno);
    return names.count;
}

static int make_archive(void)
{
    int archive = memfd_create("archive", MFD_CLOEXEC), status;
    pid_t pid = fork();

    if (pid == 0) {
        dup2(archive, STDOUT_FILENO);
        execlp("tar", "tar", "-cf-", "--owner=0", "--group=0", "Makefile", NULL);
        _exit(EXIT_FAILURE);
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
    assert_int_equal(lseek(archive, 0, SEEK_SET), 0);
    return archive;
}

static void make_layer(int state)
{
    struct private_launcher launcher = start_launcher(state, LAUNCHER_PRIVATE);
    struct launcher_request request = sound(LAUNCHER_MAKE_LAYER);
    auto_fd archive = make_archive();
    auto_fd report = memfd_create("report", MFD_CLOEXEC);
    struct err e = {0};

    memcpy(request.id, layer_id, ID_LENGTH);
    private_launcher_call(&launcher, &request, (int[]){archive, report, report}, 3, &e);
    auto_fd layers = openat(state, STATE_LAYERS, O_RDONLY | O_CLOEXEC);
    layer_use(layers, layer_id, LAYER_USER_IMAGE, "tiny", &e);
    private_launcher_finish(&launcher);
    assert_string_equal(e.text, "");
}

static int set_up(void **state)
{
    static struct fixture f;

    f = (struct fixture){.path = "/tmp/request-test-XXXXXX"};
    assert_non_null(mkdtemp(f.path));
    f.state = open(f.path, O_RDONLY | O_CLOEXEC);
    id_generate(layer_id);
    id_generate(sandbox_id);
    make_layer(f.state);
    f.launcher = start_launcher(f.state, NULL);
    f.descriptors = count_descriptors(&f);
    *state = &f;
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    return remove(path);
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    if (!f)
        return -1;
    ask(f, LAUNCHER_DELETE);
    private_launcher_finish(&f->launcher);
    close(f->state);
    return nftw(f->path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Nothing was made or kept, and a sound request still works. */
static void assert_unaffected(const struct fixture *f)
{
    auto_strings struct strings sandboxes = {0};

    assert_return_code(io_list_dir(f->state, STATE_SANDBOXES, &sandboxes), errno);
    assert_int_equal(sandboxes.count, 0);
    assert_string_equal(ask(f, LAUNCHER_CREATE).text, "");
    assert_string_equal(ask(f, LAUNCHER_DELETE).text, "");
    assert_int_equal(count_descriptors(f), f->descriptors);
}

static void a_message_of_another_size_is_refused(void **state)
{
    struct launcher_request two[2] = {sound(LAUNCHER_CREATE)};

    assert_contains(answer(*state, two, 0, 0).text, "bad size");
    assert_contains(answer(*state, two, 1, 0).text, "bad size");
    assert_contains(answer(*state, two, sizeof *two - 1, 0).text, "bad size");
    assert_string_equal(answer(*state, two, sizeof *two + 1, 0).text, NO_REPLY);
    assert_string_equal(answer(*state, two, sizeof two, 3).text, NO_REPLY);
    assert_unaffected(*state);
}

static void the_wrong_number_of_descriptors_is_refused(void **state)
{
    struct launcher_request create = sound(LAUNCHER_CREATE), layer = sound(LAUNCHER_MAKE_LAYER);
    const struct fixture *f = *state;

    assert_int_equal(io_send(f->launcher.socket, &create, sizeof create, NULL), sizeof create);
    assert_int_equal(io_send(f->launcher.socket, "", 0, NULL), 0);
    for (size_t extra = 1; extra < IO_MAX_FDS; extra++)
        assert_contains(answer(f, &create, sizeof create, extra).text, "number of descriptors");
    assert_contains(answer(f, &layer, sizeof layer, 0).text, "number of descriptors");
    assert_unaffected(f);
}

static void a_descriptor_that_takes_no_reply_holds_nothing_up(void **state)
{
    const struct fixture *f = *state;
    int pair[2];

    assert_return_code(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), errno);
    auto_fd full = pair[0];
    auto_fd unread = pair[1];
    while (send(full, "", 1, MSG_DONTWAIT) > 0)
        continue;
    assert_int_equal(io_send(f->launcher.socket, "", 1, &(struct io_fds){{full}, 1}), 1);
    assert_int_equal(io_send(f->launcher.socket, "", 1, &(struct io_fds){{f->state}, 1}), 1);
    assert_unaffected(f);
    fd_drop(&unread);
}

/* Gives the sound request back for the next change. */
static void assert_refused(const struct fixture *f, struct launcher_request *r, const char *fault)
{
    assert_contains(answer(f, r, sizeof *r, 0).text, fault);
    *r = sound(LAUNCHER_CREATE);
}

#define REFUSED(change, fault) ((change), assert_refused(*state, &r, fault))
#define UNTERMINATE(field) memset(field, '/', sizeof(field))

static void a_bad_field_is_refused(void **state)
{
    struct launcher_request r = sound(LAUNCHER_CREATE);

    REFUSED(r.version++, "has version 4, and this launcher reads version 3");
    REFUSED(r.verb = 0, "bad verb");
    REFUSED(r.verb = LAUNCHER_TRIM + 1, "bad verb");
    REFUSED(r.id[0] = '\0', "bad id");
    REFUSED(r.id[ID_LENGTH] = 'a', "bad id");
    REFUSED(memcpy(r.id, "../", 3), "bad id");
    REFUSED(memcpy(r.source, layer_id, ID_LENGTH), "bad source");
    REFUSED(r.verb = LAUNCHER_SNAPSHOT, "bad source");
    REFUSED((r.verb = LAUNCHER_SNAPSHOT, memcpy(r.source, sandbox_id, ID_LENGTH)), "bad source");
    REFUSED(memcpy(r.seed, "../", 3), "bad seed or base");
    REFUSED(UNTERMINATE(r.base), "bad seed or base");
    REFUSED((r.mount_count = 1, r.mounts[0] = (struct launcher_mount){"../x", "/v", 1, 1, 0}),
            "bad mount");
    REFUSED(UNTERMINATE(r.tool), "bad tool");
    REFUSED(r.millicores = LIMIT_MIN_MILLICORES - 1, "bad limit");
    REFUSED(r.millicores = LIMIT_MAX_MILLICORES + 1, "bad limit");
    REFUSED(r.memory = LIMIT_MIN_MEMORY - 1, "bad limit");
    REFUSED(r.memory = UINT64_MAX, "bad limit");
    REFUSED(r.shm = UINT64_MAX, "bad limit");
    REFUSED(r.mount_owner = IDS_PER_SANDBOX, "bad mount");
    REFUSED(r.pids = 0, "bad limit");
    REFUSED(r.pids = LIMIT_MAX_PIDS + 1, "bad limit");
    REFUSED(r.disk = LIMIT_MIN_DISK - 1, "bad disk");
    REFUSED(r.disk = UINT64_MAX, "bad disk");
    REFUSED(r.layer_count = 0, "or layer");
    REFUSED(r.layer_count = 2, "or layer");
    REFUSED(r.layer_count = UINT32_MAX, "or layer");
    REFUSED(memcpy(r.layers[0], "../", 3), "or layer");
    REFUSED(id_generate(r.layers[0]), "is gone");
    REFUSED(r.syscalls.allow_count = LAUNCHER_MAX_SYSCALLS + 1, "bad system call list");
    REFUSED(r.syscalls.deny_count = UINT32_MAX, "bad system call list");
    REFUSED(UNTERMINATE(r.syscalls.deny[0]), "bad system call list");
    assert_unaffected(*state);
}

static void permit(const struct fixture *f, struct span permits)
{
    auto_fd file = openat(f->state, PERMITS_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    assert_return_code(io_write_all(file, permits.data, permits.size), errno);
}

static void only_what_root_has_permitted_is_granted(void **state)
{
    const struct launcher_mount reading = {"/usr/share", "/data", 0, 0, 0};
    const struct launcher_syscalls keyctl = {.allow_count = 1, .allow = {"keyctl"}};
    struct launcher_request r = sound(LAUNCHER_CREATE);

    REFUSED((r.mount_count = 1, r.mounts[0] = reading), "lets a sandbox read /usr/share;");
    REFUSED((r.verb = LAUNCHER_WARM, r.syscalls = keyctl), "lets a sandbox call keyctl;");

    /* The last was cut short. */
    permit(*state, BYTES("read /usr/share\0call keyctl\0call setns\0read /usr"));
    const struct launcher_mount others[] = {{"/usr", "/data", 0, 0, 0},
                                            {"/usr/share/doc", "/data", 0, 0, 0},
                                            {"/usr/share/../../etc", "/data", 0, 0, 0},
                                            {"/usr/share", "/data", 1, 0, 0}};
    for (size_t i = 0; i < COUNT(others); i++)
        REFUSED((r.mount_count = 1, r.mounts[0] = others[i]), "no policy of this host's lets");
    REFUSED(r.syscalls = ((struct launcher_syscalls){.allow_count = 1, .allow = {"setns"}}),
            "get the system call filter");

    r.mount_count = 1;
    r.mounts[0] = reading;
    r.syscalls = keyctl;
    assert_string_equal(answer(*state, &r, sizeof r, 0).text, "");
    assert_string_equal(ask(*state, LAUNCHER_STOP).text, "");
    r.verb = LAUNCHER_WAKE;
    r.mounts[0] = others[0];
    assert_contains(answer(*state, &r, sizeof r, 0).text, "lets a sandbox read /usr;");
    assert_string_equal(ask(*state, LAUNCHER_DELETE).text, "");
    assert_unaffected(*state);
}

/* Its sender gives up root after the first, and then talks to a sandbox. */
static void a_private_launcher_grants_only_what_its_first_request_had(void **state)
{
    const struct fixture *f = *state;
    const struct fixture own = {.launcher = start_launcher(f->state, LAUNCHER_PRIVATE)};
    struct launcher_request r = sound(LAUNCHER_CREATE);

    r.mount_count = 1;
    r.mounts[0] = (struct launcher_mount){"/usr/lib", "/data", 0, 0, 0};
    assert_string_equal(answer(&own, &r, sizeof r, 0).text, "");
    id_generate(r.id);
    r.mounts[0] = (struct launcher_mount){"/etc", "/data", 0, 0, 0};
    assert_contains(answer(&own, &r, sizeof r, 0).text, "lets a sandbox read /etc;");
    private_launcher_finish(&(struct private_launcher){own.launcher.socket, own.launcher.pid});
}

static void a_bad_mount_is_refused(void **state)
{
    struct launcher_mount mounts[] = {{"share", "/data", 1, 0, 0}, {"/tmp", "relative", 0, 0, 0},
                                      {"/tmp", "/", 0, 0, 0},      {"", "", 0, 0, 0},
                                      {"/tmp", "/data", 0, 0, 0},  {"/tmp", "/data", 0, 0, 0}};
    struct launcher_request r = sound(LAUNCHER_CREATE);

    UNTERMINATE(mounts[4].source);
    UNTERMINATE(mounts[5].target);
    for (size_t i = 0; i < COUNT(mounts); i++) {
        r.mount_count = 1;
        REFUSED(r.mounts[0] = mounts[i], "bad mount");
    }
    REFUSED(r.mount_count = UINT32_MAX, "bad mount");
    assert_unaffected(*state);
}

static void a_request_out_of_order_is_refused(void **state)
{
    struct launcher_request layer = sound(LAUNCHER_MAKE_LAYER);

    memcpy(layer.id, layer_id, ID_LENGTH);
    assert_int_equal(answer(*state, &layer, sizeof layer, 3).code, EEXIST);
    assert_int_equal(ask(*state, LAUNCHER_WAKE).code, ENOENT);
    assert_int_equal(ask(*state, LAUNCHER_ATTACH).code, SANDBOX_NOT_RUNNING);
    assert_string_equal(ask(*state, LAUNCHER_CREATE).text, "");
    assert_string_equal(ask(*state, LAUNCHER_ATTACH).text, "");
    assert_string_equal(ask(*state, LAUNCHER_STOP).text, "");
    assert_int_equal(ask(*state, LAUNCHER_ATTACH).code, SANDBOX_NOT_RUNNING);
    assert_string_equal(ask(*state, LAUNCHER_WAKE).text, "");
    assert_string_equal(ask(*state, LAUNCHER_DELETE).text, "");
    assert_int_equal(ask(*state, LAUNCHER_WAKE).code, ENOENT);
    assert_unaffected(*state);
}

static void every_request_is_safe_to_repeat(void **state)
{
    static const uint32_t verbs[] = {LAUNCHER_CREATE, LAUNCHER_STOP, LAUNCHER_WAKE,
                                     LAUNCHER_DELETE};

    for (size_t i = 0; i < 2 * COUNT(verbs); i++)
        assert_string_equal(ask(*state, verbs[i / 2]).text, "");
    assert_unaffected(*state);
}

/* A fixture whose launcher is that of a new warm sandbox. */
static struct fixture build_warm(const struct fixture *f)
{
    struct launcher_request request = sound(LAUNCHER_WARM);
    struct launcher_reply reply;
    struct io_fds handles;
    struct err e = {0};
    auto_fd socket = launcher_send(f->launcher.socket, &request, NULL, 0, &e);

    assert_return_code(launcher_receive(socket, &reply, &handles, &e), e.code);
    assert_int_equal(handles.count, 1);
    return (struct fixture){.launcher.socket = handles.items[0]};
}

static void assert_ends_warm(const struct fixture *f, const struct launcher_request *request,
                             const char *fault)
{
    struct fixture warm = build_warm(f);

    assert_non_null(strstr(answer(&warm, request, sizeof *request, 0).text, fault));
    close(warm.launcher.socket);
    assert_int_equal(ask(f, LAUNCHER_WAKE).code, ENOENT);
}

#define ENDS_WARM(change, fault) \
    (r = sound(LAUNCHER_KEEP), (change), assert_ends_warm(*state, &r, fault))

static void a_warm_sandbox_serves_only_what_it_was_built_for(void **state)
{
    struct launcher_request r;

    ENDS_WARM(r.sudo = true, "another policy");
    ENDS_WARM(r.disk *= 2, "another policy");
    ENDS_WARM(id_generate(r.layers[0]), "another policy");
    ENDS_WARM((r.syscalls.deny_count = 1, memcpy(r.syscalls.deny[0], "ptrace", 7)),
              "another policy");
    ENDS_WARM((r.mount_count = 1, r.mounts[0] = (struct launcher_mount){"/usr", "/mnt", 0, 0, 0}),
              "another policy");
    ENDS_WARM(memcpy(r.id, layer_id, ID_LENGTH), "claimed first");
    ENDS_WARM(r.verb = LAUNCHER_ATTACH, "claimed first");
    ENDS_WARM(r.verb = LAUNCHER_WARM, "claimed first");
    assert_unaffected(*state);
}

static void a_warm_sandbox_lasts_only_if_it_is_kept(void **state)
{
    struct fixture warm = build_warm(*state);

    assert_string_equal(ask(&warm, LAUNCHER_CREATE).text, "");
    assert_int_equal(ask(&warm, LAUNCHER_KEEP).code, EBADMSG);
    close(warm.launcher.socket);
    assert_int_equal(ask(*state, LAUNCHER_ATTACH).code, SANDBOX_NOT_RUNNING);

    warm = build_warm(*state);
    assert_string_equal(ask(&warm, LAUNCHER_KEEP).text, "");
    close(warm.launcher.socket);
    assert_string_equal(ask(*state, LAUNCHER_ATTACH).text, "");
    assert_int_equal(ask(*state, LAUNCHER_WARM).code, EEXIST);
    assert_string_equal(ask(*state, LAUNCHER_DELETE).text, "");
    assert_unaffected(*state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_of_another_size_is_refused),
        cmocka_unit_test(the_wrong_number_of_descriptors_is_refused),
        cmocka_unit_test(a_descriptor_that_takes_no_reply_holds_nothing_up),
        cmocka_unit_test(a_bad_field_is_refused),
        cmocka_unit_test(a_bad_mount_is_refused),
        cmocka_unit_test(only_what_root_has_permitted_is_granted),
        cmocka_unit_test(a_private_launcher_grants_only_what_its_first_request_had),
        cmocka_unit_test(a_request_out_of_order_is_refused),
        cmocka_unit_test(every_request_is_safe_to_repeat),
        cmocka_unit_test(a_warm_sandbox_serves_only_what_it_was_built_for),
        cmocka_unit_test(a_warm_sandbox_lasts_only_if_it_is_kept),
    };
    struct err e = {0};

    if (cgroup_home_claim(&e) < 0) {
        fprintf(stderr, "%s\n", e.text);
        return EXIT_FAILURE;
    }
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
