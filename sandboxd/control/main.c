/* The control plane: puts the database, the sandboxes, the queue client and the API on one loop. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/log.h"
#include "e2b/e2b.h"
#include "fleet/fleet.h"
#include "hooks.h"
#include "log_writer.h"
#include "policy/confinement.h"
#include "protocol/control.h"
#include "state/programs.h"

#define COMMON_ROUTES                                                                        \
    sandbox_routes, command_routes, file_routes, port_routes, snapshot_routes, image_routes, \
        tenant_routes, event_routes, session_routes, monitoring_routes, webhook_routes,      \
        secret_routes, policy_routes, volume_routes, e2b_routes

static const struct route *const routes_without_store[] = {COMMON_ROUTES, single_host_routes, NULL};
static const struct route *const routes_with_store[] = {COMMON_ROUTES, fleet_routes, NULL};

/* Nothing is torn down: at any moment, the process may as well have been killed. */
static struct {
    struct registry registry;
    struct only_stored only_stored;
    struct server *network, *webhook;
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
    agents_prepare_exit(parts.agents);
    db_run(control.registry.db, &control.last_write, DB_PROCESS_SAFE, "SELECT 1", "");
}

static void on_termination(uv_signal_t *handle, int number)
{
    log_info(NULL, "stopping", .reason = "asked to; sandboxes carry on for the next daemon");
    exit_when_saved(EXIT_SUCCESS);
}

void give_up(const struct err *why)
{
    log_error(NULL, "cannot serve", .error = why->text);
    exit(CONTROL_EXIT_HOPELESS);
}

static struct settings *read_settings(int file, struct err *e)
{
    auto_buf struct buf text = {0};

    if (lseek(file, 0, SEEK_SET) < 0 || io_read_all(file, CONTROL_MAX_SETTINGS, &text) < 0) {
        err_sys(e, "cannot read the settings");
        return NULL;
    }

    auto_json cJSON *json = json_parse(buf_span(&text), JSON_STRICT, e);
    return json ? settings_from_json(json, e) : NULL;
}

/* A server keeps the certificate that it started with, so new settings get a new server. */
static int serve_again(struct server **server, int socket, enum listener listener, struct err *e)
{
    if (*server)
        server_retire(*server);
    *server = server_start(socket, listener, &parts, e);
    return *server ? 0 : -1;
}

static int serve_tcp(const struct settings *settings, struct err *e)
{
    if (*settings->listen.host &&
        serve_again(&control.network, CONTROL_FD_LISTEN, LISTENER_NETWORK, e) < 0)
        return -1;
    if (*settings->webhook_listen.host)
        return serve_again(&control.webhook, CONTROL_FD_WEBHOOK_LISTEN, LISTENER_WEBHOOK, e);
    return 0;
}

/* For the parts that are built before they have their settings. */
static void configure(const struct settings *settings)
{
    registry_set_slots(parts.registry, settings->max_sandboxes);
    gateway_configure(&parts.registry->host.gateway, &settings->gateway);
    tenants_reconfigure(parts.tenants, settings);
    pool_reconfigure(parts.pool, settings);
}

static int reload(int file, struct err *e)
{
    struct settings *old = parts.settings, *settings = read_settings(file, e);

    if (!settings)
        return -1;
    parts.settings = settings;
    configure(settings);
    if (parts.fleet)
        fleet_reconfigure(parts.fleet, settings);
    agents_reconfigure(parts.agents, settings);
    settings_free(old);
    return serve_tcp(settings, e);
}

/* The supervisor has tried the settings, so after a failure here a fresh start is the remedy. */
static void on_supervisor(struct watch *watch, int events)
{
    struct err e = {0};
    struct io_fds files;
    char news;

    if (io_receive(CONTROL_FD_SUPERVISOR, &news, 1, &files) < 0 && errno == EAGAIN)
        return;
    if (files.count == 1 && news == CONTROL_NEW_GATEWAY) {
        gateway_attach(&control.registry.host.gateway, files.items[--files.count]);
    } else if (files.count == 1 && reload(files.items[0], &e) == 0) {
        log_info(NULL, "settings reloaded");
    } else {
        if (files.count)
            log_error(NULL, "cannot apply the settings", .error = e.text);
        watch_stop(watch);
        exit_when_saved(EXIT_FAILURE);
    }
    io_fds_close(&files);
}

static int check_tls(void)
{
    struct err e = {0};
    struct settings *settings = read_settings(CONTROL_FD_SETTINGS, &e);
    bool usable = settings && server_can_use(&settings->tls);

    settings_free(settings);
    return usable ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* From the bottom up. */
static int build_parts(struct db *db, struct err *e)
{
    struct registry *registry = parts.registry = &control.registry;
    bool has_store = parts.settings->store.url != NULL;

    parts.secrets = CONTROL_FD_SECRETS;
    parts.only_stored = &control.only_stored;
    parts.routes = has_store ? routes_with_store : routes_without_store;
    parts.fleet_hooks = has_store ? &fleet_api_hooks : NULL;
    if (registry_open(registry, &registry_hooks, db, CONTROL_FD_LAUNCHER, CONTROL_FD_IMAGES, e) <
            0 ||
        !(parts.tenants = tenants_open(registry, &tenant_hooks, e)) ||
        !(parts.snapshots = snapshots_open(registry, parts.tenants, &snapshot_hooks, e)) ||
        !(parts.volumes = volumes_open(snapshots_pins(parts.snapshots), &volume_hooks, e)) ||
        !(parts.pool = pool_open(registry, parts.tenants, has_store ? has_layers : NULL,
                                 CONTROL_FD_POOL, e)))
        return -1;
    parts.builds = builds_open(parts.tenants, CONTROL_FD_SUPERVISOR);
    configure(parts.settings);
    control.only_stored = (struct only_stored){registry, .snapshots = parts.snapshots};
    if (only_stored_open(parts.only_stored, e) < 0 ||
        (has_store && !(parts.fleet = fleet_open(&parts, CONTROL_FD_DEPOT, e))) ||
        ports_open(&parts, CONTROL_FD_LISTEN, e) < 0)
        return -1;
    commands_supervise(registry);
    e2b_watch_wakes(&parts);
    parts.agents = agents_start(registry, parts.tenants, parts.settings, &agents_hooks, e);
    return parts.agents ? 0 : -1;
}

static int start(struct err *e)
{
    auto_fd file = CONTROL_FD_SETTINGS;

    parts.settings = read_settings(file, e);
    if (!parts.settings)
        return -1;
    if (fchdir(CONTROL_FD_HOME) < 0)
        return err_sys(e, "cannot enter the control plane's directory");

    struct db *db = db_open(e);
    if (!db || build_parts(db, e) < 0 || !server_start(CONTROL_FD_API, LISTENER_LOCAL, &parts, e) ||
        serve_tcp(parts.settings, e) < 0)
        return -1;
    if (!parts.fleet)
        only_stored_warn(parts.only_stored);
    else if (parts.registry->draining)
        fleet_drain(parts.fleet);

    watch_start(&control.supervisor, CONTROL_FD_SUPERVISOR, UV_READABLE, on_supervisor);
    uv_signal_init(uv_default_loop(), &control.termination);
    uv_signal_start(&control.termination, on_termination, SIGTERM);
    return 0;
}

int main(int argc, char **argv)
{
    struct err e = {0};

    if (fcntl(CONTROL_FD_SETTINGS, F_GETFD) < 0 || geteuid() == 0) {
        fputs(PROGRAM_CONTROL " is started by `sandboxd serve`, not by hand\n", stderr);
        return CONTROL_EXIT_HOPELESS;
    }
    /* It is about to hold keys. */
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NAME, PROGRAM_CONTROL);
    umask(077);
    signal(SIGPIPE, SIG_IGN);
    /* It is meant for the supervisor, but may have been sent to every process of the service. */
    signal(SIGHUP, SIG_IGN);
    if (argc > 1 && strcmp(argv[1], CONTROL_CHECK_TLS) == 0)
        return check_tls();
    log_use_json(argc > 1 && strcmp(argv[1], CONTROL_LOG_JSON) == 0);

    if (confine(CONFINE_CONTROL, &e) < 0)
        give_up(&e);
    log_writer_start();
    if (start(&e) < 0)
        give_up(&e);
    log_info(NULL, "serving");
    io_send(CONTROL_FD_SUPERVISOR, "", 1, NULL);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return EXIT_FAILURE;
}
