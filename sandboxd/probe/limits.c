/* Running into limits. No check takes more than twice its limit, in case that does not hold. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/io.h"
#include "probe.h"

#define SPIN_MS 1500
#define SPINNERS 2
/* The kernel hands the quota out in periods, of which the first and the last are partial. */
#define CPU_TOLERANCE_PERCENT 135
#define BLOCK (256 * KiB)

static int status_after_using(size_t bytes)
{
    pid_t pid = fork();
    int status = -1;

    if (pid == 0)
        _exit(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                   -1, 0) == MAP_FAILED);
    waitpid(pid, &status, 0);
    return status;
}

static int check_memory(struct err *e)
{
    if (status_after_using(PROBE_MEMORY / 4) != 0)
        return err_set(e, ENOMEM, "a process could not have a quarter of the limit");

    int status = status_after_using(2 * PROBE_MEMORY);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
        return err_set(e, EPERM, "a process took twice the limit, and was not killed");
    return 0;
}

static int check_pids(struct err *e)
{
    unsigned count = 0;
    int hold[2];
    char byte;

    if (pipe(hold) < 0)
        return err_sys(e, "pipe");
    for (pid_t pid; count < 2 * PROBE_PIDS && (pid = fork()) >= 0; count++) {
        if (pid == 0) {
            close(hold[1]);
            _exit(read(hold[0], &byte, 1) != 0);
        }
    }
    close(hold[1]);
    while (wait(NULL) > 0)
        continue;
    if (count < PROBE_PIDS / 2 || count >= PROBE_PIDS)
        return err_set(e, EPERM, "%u processes started under a limit of %u", count, PROBE_PIDS);
    return 0;
}

static int check_filling(const char *path, uint64_t limit, struct err *e)
{
    static const char block[BLOCK];
    auto_fd file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    uint64_t size = 0;

    if (file < 0 || unlink(path) < 0)
        return err_sys(e, "cannot make %s", path);
    while (size < 2 * limit && io_write_all(file, block, sizeof block) == 0)
        size += sizeof block;
    if (size < limit / 4 || size > limit)
        return err_set(e, EPERM, "%llu MiB fitted under a limit of %llu MiB", size / MiB,
                       limit / MiB);
    return errno == ENOSPC ? 0 : err_sys(e, "cannot write");
}

static int check_disk(struct err *e)
{
    return check_filling("sandboxd-probe.fill", PROBE_DISK, e);
}

static int check_shared_memory(struct err *e)
{
    return check_filling("/dev/shm/sandboxd-probe.fill", PROBE_MEMORY / 2, e);
}

static uint64_t milliseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000;
}

static int check_cpu(struct err *e)
{
    uint64_t start = clock_monotonic_ms();
    struct rusage used = {0};

    for (int i = 0; i < SPINNERS; i++) {
        if (fork() == 0) {
            while (clock_monotonic_ms() < start + SPIN_MS)
                continue;
            _exit(EXIT_SUCCESS);
        }
    }
    while (wait(NULL) > 0)
        continue;
    getrusage(RUSAGE_CHILDREN, &used);

    uint64_t millicores = (milliseconds(used.ru_utime) + milliseconds(used.ru_stime)) * 1000 /
                          (clock_monotonic_ms() - start + 1);
    if (!millicores || millicores > PROBE_MILLICORES * CPU_TOLERANCE_PERCENT / 100)
        return err_set(e, EPERM, "busy processes got %u millicores under a limit of %u",
                       (unsigned)millicores, PROBE_MILLICORES);
    return 0;
}

const struct promise limit_promises[] = {
    {"memory limit", check_memory, "a process that passes a trial limit is killed"},
    {"pids limit", check_pids, "forks fail at a trial limit"},
    {"disk limit", check_disk, "writes fail at a trial limit"},
    {"shared memory limit", check_shared_memory,
     "/dev/shm is held to half of a trial memory limit"},
    {"CPU limit", check_cpu, "busy processes are held to a trial share"},
    {0},
};
