/* Making an image from a tar stream, which only the layer tool reads, inside a scratch sandbox. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "catalog.h"
#include "io.h"
#include "layer_store.h"
#include "layer_tool.h"
#include "programs.h"
#include "state.h"

struct import {
    const char *name;
    const char *source;
    bool is_directory;
    char layer[ID_LENGTH + 1];
    struct private_launcher launcher;
};

/* What the tool said about its failure tells more than how it ended. Callers escape the text. */
static int adopt_reason(int report, struct err *e)
{
    char text[600];
    ssize_t size = pread(report, text, sizeof text, 0);

    if (size <= 0)
        return -1;
    return err_set(e, EINVAL, "%.*s", (int)size - (text[size - 1] == '\n'), text);
}

static int unpack(const struct import *import, int archive, struct err *e)
{
    auto_fd report = memfd_create("report", MFD_CLOEXEC);
    auto_free struct launcher_request *request = mem_new(struct launcher_request);

    if (report < 0)
        return err_sys(e, "make a file for the layer tool's report");
    request->verb = LAUNCHER_MAKE_LAYER;
    request->millicores = 2000;
    request->pids = LIMIT_MIN_PIDS;
    request->memory = 1 * GiB;
    request->disk = LAYER_DISK_SIZE;
    memcpy(request->id, import->layer, sizeof request->id);
    snprintf(request->tool, sizeof request->tool, "unpack");
    snprintf(request->image, sizeof request->image, "%s", import->name);
    if (private_launcher_call(&import->launcher, request, (int[]){archive, report, report}, 3, e) <
        0)
        return adopt_reason(report, e);
    return 0;
}

static pid_t start_packer(const char *directory, int output, int report, struct err *e)
{
    auto_fd programs = programs_open(e);

    if (programs < 0)
        return -1;

    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? err_sys(e, "start " PROGRAM_LAYER) : pid;
    /* This is how it ends when its reader does. */
    signal(SIGPIPE, SIG_DFL);
    if (dup2(output, STDOUT_FILENO) >= 0 && dup2(report, STDERR_FILENO) >= 0)
        execveat(programs, PROGRAM_LAYER,
                 (char *[]){PROGRAM_LAYER, "pack", (char *)directory, NULL}, (char *[]){NULL}, 0);
    dprintf(report, "start " PROGRAM_LAYER ": %s", strerror(errno));
    _exit(EXIT_FAILURE);
}

/* A packer that fails leaves out the end marker, so that the unpacking fails with it. */
static int unpack_directory(const struct import *import, struct err *e)
{
    auto_fd report = memfd_create("report", MFD_CLOEXEC);
    int ends[2];

    if (report < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "make a pipe");

    pid_t packer = start_packer(import->source, ends[1], report, e);
    close(ends[1]);
    int result = packer < 0 ? -1 : unpack(import, ends[0], e);
    if (packer > 0) {
        /* Otherwise one that still writes would wait for every copy of the pipe to close. */
        kill(packer, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(packer, NULL, 0));
    }
    close(ends[0]);
    return result < 0 ? adopt_reason(report, e) : 0;
}

static int make_layer(const struct import *import, struct err *e)
{
    if (import->is_directory)
        return unpack_directory(import, e);
    if (strcmp(import->source, "-") == 0)
        return unpack(import, STDIN_FILENO, e);

    auto_fd archive = open(import->source, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    return archive < 0 ? err_sys(e, "open it") : unpack(import, archive, e);
}

static int publish(const struct import *import, const struct catalog *catalog, struct err *e)
{
    auto_free char *disk = mem_printf("%s/" LAYER_DISK, import->layer);
    struct image image = {.created_ms = clock_wall_ms()};
    struct stat status;

    if (fstatat(catalog->layers, disk, &status, 0) < 0)
        return err_sys(e, "find the new layer");
    image.size = (uint64_t)status.st_blocks * 512;
    snprintf(image.name, sizeof image.name, "%s", import->name);
    id_generate(image.id);
    strings_add(&image.layers, import->layer);

    int result = manifest_write(catalog->images, &image, e);
    image_free(&image);
    return result;
}

/* Reads nothing yet, since starting the launcher may start the whole command again. */
static int inspect_source(struct import *import, struct err *e)
{
    struct stat status;

    if (strcmp(import->source, "-") == 0)
        return isatty(STDIN_FILENO)
                   ? err_set(e, EINVAL, "standard input is a terminal; pipe a tar archive into it")
                   : 0;
    if (stat(import->source, &status) < 0) {
        err_sys(e, "cannot import %s", import->source);
        return err_remedy(e, "name a directory or a tar file");
    }
    import->is_directory = S_ISDIR(status.st_mode);
    return 0;
}

int image_import(const char *name, const char *source, struct err *e)
{
    struct import import = {.name = name, .source = source};
    struct catalog catalog;

    if (image_check_name(name, e) < 0 || inspect_source(&import, e) < 0)
        return -1;

    auto_fd state = state_open(true, e);
    if (state < 0 || private_launcher_start(state, &import.launcher, e) < 0)
        return -1;

    int result = catalog_open(state, &catalog, e);
    if (result == 0) {
        id_generate(import.layer);
        if (make_layer(&import, e) < 0 || publish(&import, &catalog, e) < 0)
            result =
                err_wrap(e, "cannot import %s", strcmp(source, "-") ? source : "standard input");
        catalog_close(&catalog);
    }
    private_launcher_finish(&import.launcher);
    return result;
}
