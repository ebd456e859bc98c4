// Times a whole command, or a series of API requests, with none of a runtime's overhead.
//
//   stopwatch PAUSE_MS COPIES command ROOT PROGRAM [ARGUMENT...]
//   stopwatch PAUSE_MS COPIES api SOCKET [METHOD PATH BODY]...
//
// The copies get ready, rest for the pause, and begin together. An @ in a path stands for the id in
// the first reply. Each copy gives a line, with tabs between: its beginning and its end in ms, 1
// for a success or else 0, that id, and the last reply or the cause of the failure.
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    TEXT_SIZE = 16384,
    NOT_RUN = 127,
    GIVE_UP_SECONDS = 600,
};

struct lap {
    double began_ms, ended_ms;
    bool succeeded;
    char id[64];
    char text[TEXT_SIZE];
};

/// A barrier of two pipes. Each opens when its last writer closes it.
struct gate {
    int ready[2], go[2];
};

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void await_closing(const int ends[2])
{
    char byte;
    close(ends[1]);
    if (read(ends[0], &byte, 1) != 0)
        err(1, "cannot wait at the gate");
}

static void begin(struct lap *lap, const struct gate *gate)
{
    close(gate->ready[1]);
    await_closing(gate->go);
    lap->began_ms = now_ms();
}

static void time_command(struct lap *lap, const struct gate *gate, const char *root, char **words)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0 || (strcmp(root, "/") != 0 && (chroot(root) < 0 || chdir("/") < 0)))
        err(1, "cannot enter %s", root);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        dup2(null, stream);

    begin(lap, gate);
    pid_t child = fork();
    if (child == 0) {
        execv(words[0], words);
        _exit(NOT_RUN);
    }
    int status = -1;
    lap->succeeded = child > 0 && waitpid(child, &status, 0) == child && status == 0;
    lap->ended_ms = now_ms();
    snprintf(lap->text, TEXT_SIZE, "wait status %#x", (unsigned)status);
}

static bool read_line(FILE *from, char line[TEXT_SIZE])
{
    return fgets(line, TEXT_SIZE, from) != NULL;
}

static bool append(FILE *from, size_t size, char body[TEXT_SIZE])
{
    size_t used = strlen(body);
    if (size >= TEXT_SIZE - used || fread(body + used, 1, size, from) != size)
        return false;
    body[used + size] = '\0';
    return true;
}

static bool read_chunks(FILE *from, char body[TEXT_SIZE])
{
    char line[TEXT_SIZE];
    while (read_line(from, line)) {
        size_t size = strtoul(line, NULL, 16);
        if (!append(from, size, body) || !read_line(from, line))
            return false;
        if (size == 0)
            return true;
    }
    return false;
}

static const char *after(const char *line, const char *prefix)
{
    return strncasecmp(line, prefix, strlen(prefix)) == 0 ? line + strlen(prefix) : NULL;
}

/// True for a whole reply whose status is a success.
static bool read_reply(FILE *from, char body[TEXT_SIZE])
{
    char line[TEXT_SIZE];
    bool succeeded = read_line(from, line) && after(line, "HTTP/1.1 2");
    bool chunked = false;
    size_t size = 0;
    while (read_line(from, line) && line[0] != '\r') {
        const char *length = after(line, "Content-Length:");
        if (length)
            size = strtoul(length, NULL, 10);
        if (after(line, "Transfer-Encoding: chunked"))
            chunked = true;
    }
    body[0] = '\0';
    return (chunked ? read_chunks(from, body) : append(from, size, body)) && succeeded;
}

static bool ask(FILE *server, struct lap *lap, const char *method, const char *path,
                const char *body)
{
    const char *mark = strchrnul(path, '@');
    char request[TEXT_SIZE];
    int size = snprintf(request, sizeof request,
                        "%s %.*s%s%s HTTP/1.1\r\nHost: localhost\r\n"
                        "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                        method, (int)(mark - path), path, *mark ? lap->id : "",
                        *mark ? mark + 1 : "", strlen(body), body);
    return size < TEXT_SIZE && send(fileno(server), request, (size_t)size, MSG_NOSIGNAL) == size &&
           read_reply(server, lap->text);
}

static FILE *connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "cannot connect to %s", path);
    return fdopen(fd, "r");
}

static void time_requests(struct lap *lap, const struct gate *gate, const char *path, char **words)
{
    FILE *server = connect_to(path);
    // After one request, the connection is like any that a client has kept.
    lap->succeeded = ask(server, lap, "GET", "/healthz", "");

    begin(lap, gate);
    for (; lap->succeeded && words[0] && words[1] && words[2]; words += 3) {
        lap->succeeded = ask(server, lap, words[0], words[1], words[2]);
        const char *id = strstr(lap->text, "\"id\":\"");
        if (id && !lap->id[0])
            sscanf(id, "\"id\":\"%63[^\"]", lap->id);
    }
    lap->ended_ms = now_ms();
    fclose(server);
}

static void print_lap(struct lap *lap)
{
    for (char *at = lap->text; (at = strpbrk(at, "\t\n"));)
        *at = ' ';
    printf("%.4f\t%.4f\t%d\t%s\t%s\n", lap->began_ms, lap->ended_ms, lap->succeeded, lap->id,
           lap->text);
}

int main(int argc, char **argv)
{
    if (argc < 6 || (strcmp(argv[3], "command") != 0 && strcmp(argv[3], "api") != 0))
        errx(2, "usage: stopwatch PAUSE_MS COPIES command ROOT WORD... | api SOCKET REQUEST...");
    useconds_t pause_us = (useconds_t)strtoul(argv[1], NULL, 10) * 1000;
    size_t copies = strtoul(argv[2], NULL, 10);

    struct gate gate;
    struct lap *laps = mmap(NULL, copies * sizeof *laps, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (laps == MAP_FAILED || pipe2(gate.ready, O_CLOEXEC) < 0 || pipe2(gate.go, O_CLOEXEC) < 0)
        err(1, "cannot prepare %zu copies", copies);

    for (size_t copy = 0; copy < copies; copy++) {
        pid_t child = fork();
        if (child < 0)
            err(1, "cannot fork");
        if (child > 0)
            continue;
        alarm(GIVE_UP_SECONDS);
        // Takes the page fault before the clock runs.
        laps[copy].succeeded = false;
        if (strcmp(argv[3], "api") == 0)
            time_requests(&laps[copy], &gate, argv[4], argv + 5);
        else
            time_command(&laps[copy], &gate, argv[4], argv + 5);
        _exit(0);
    }
    await_closing(gate.ready);
    usleep(pause_us);
    close(gate.go[1]);

    bool complete = true;
    for (int status; wait(&status) > 0;)
        complete = complete && status == 0;
    if (!complete)
        errx(1, "a copy did not finish");
    for (size_t copy = 0; copy < copies; copy++)
        print_lap(&laps[copy]);
    return 0;
}
