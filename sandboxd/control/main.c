/* The control plane: puts the database, the sandboxes, the queue client and the API on one loop. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "api_server.h"
#include "control_protocol.h"
#include "log.h"
#include "log_writer.h"
#include "programs.h"

#define MAX_SETTINGS (16 * MiB)

/* Nothing is torn down: at any moment, the process may as well have been killed. */
static struct {
    struct settings *settings;
    struct registry registry;
    struct services services;
    struct watch supervisor;
    uv_signal_t termination;
    struct db_wait last_write;
    int status;
} control;

static void on_all_saved(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    exit(control.status);
}

static void exit_when_saved(int status)
{
    if (control.last_write.pending)
        return;
    control.status = status;
    control.last_write.done = on_all_saved;
    db_run(control.registry.db, &control.last_write, DB_PROCESS_SAFE, "SELECT 1", "");
}

static void on_termination(uv_signal_t *handle, int number)
{
    log_info(NULL, "stopping", .reason = "asked to; sandboxes carry on for the next daemon");
    exit_when_saved(EXIT_SUCCESS);
}

static void on_supervisor_gone(struct watch *watch, int events)
{
    watch_stop(watch);
    exit_when_saved(EXIT_FAILURE);
}

static void on_refused(const struct err *why)
{
    log_error(NULL, "cannot serve", .error = why->text);
    exit(CONTROL_EXIT_HOPELESS);
}

static struct settings *read_settings(struct err *e)
{
    auto_fd file = CONTROL_FD_SETTINGS;
    auto_buf struct buf text = {0};

    if (lseek(file, 0, SEEK_SET) < 0 || io_read_all(file, MAX_SETTINGS, &text) < 0) {
        err_sys(e, "cannot read the settings");
        return NULL;
    }

    auto_json cJSON *json = json_parse(buf_span(&text), JSON_STRICT, e);
    return json ? settings_from_json(json, e) : NULL;
}

static int start(struct err *e)
{
    control.settings = read_settings(e);
    if (!control.settings)
        return -1;
    if (fchdir(CONTROL_FD_HOME) < 0)
        return err_sys(e, "cannot enter the control plane's directory");

    struct db *db = db_open(e);
    if (!db || registry_open(&control.registry, db, CONTROL_FD_LAUNCHER, CONTROL_FD_IMAGES, e) < 0)
        return -1;
    registry_set_slots(&control.registry, control.settings->max_sandboxes);
    control.services.registry = &control.registry;
    control.services.agents = agents_start(&control.registry, control.settings, on_refused, e);
    if (!control.services.agents || api_serve_local(CONTROL_FD_API, &control.services, e) < 0)
        return -1;

    watch_start(&control.supervisor, CONTROL_FD_SUPERVISOR, UV_READABLE, on_supervisor_gone);
    uv_signal_init(uv_default_loop(), &control.termination);
    uv_signal_start(&control.termination, on_termination, SIGTERM);
    return 0;
}

int main(int argc, char **argv)
{
    struct err e = {0};

    if (fcntl(CONTROL_FD_HOME, F_GETFD) < 0 || geteuid() == 0) {
        fputs(PROGRAM_CONTROL " is started by `sandboxd serve`, not by hand\n", stderr);
        return CONTROL_EXIT_HOPELESS;
    }
    /* It is about to hold keys. */
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NAME, PROGRAM_CONTROL);
    umask(077);
    signal(SIGPIPE, SIG_IGN);
    log_use_json(argc > 1 && strcmp(argv[1], CONTROL_LOG_JSON) == 0);

    log_writer_start();
    if (start(&e) < 0)
        on_refused(&e);
    log_info(NULL, "serving");
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return EXIT_FAILURE;
}
