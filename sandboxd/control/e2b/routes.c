#include "api/snapshots.h"
#include "parts.h"
#include "rpc.h"

static void refuse_unknown(struct exchange *exchange)
{
    exchange_fail(
        exchange, MHD_HTTP_NOT_IMPLEMENTED, "unimplemented",
        "sandboxd does not support %s %.*s; its docs/reference/e2b.md lists the calls that work",
        exchange->method, (int)strcspn(exchange->target, "?"), exchange->target);
}

static void refuse_signed_url(struct exchange *exchange)
{
    exchange_fail(exchange, MHD_HTTP_NOT_IMPLEMENTED, "unimplemented",
                  "sandboxd does not support downloadUrl and uploadUrl; use files.read and "
                  "files.write");
}

/* What follows `handle` begins with what the route is about. */
#define REST(method, path, handle, ...)                                              \
    {                                                                                \
        method, "/e2b" path, handle, FOR_ANYONE, __VA_ARGS__, .admit = e2b_admit_key \
    }
#define RPC(path, handle, ...)                                                                    \
    {                                                                                             \
        "POST", "/e2b/" path, handle, FOR_ANYONE, ABOUT_CONTENTS, .admit = rpc_admit, __VA_ARGS__ \
    }
#define CREATE(path)                                                                \
    REST("POST", path, e2b_create, ABOUT_NEW_SANDBOX, .identify = e2b_identify_new, \
         .find_needs = e2b_find_needs)

const struct route e2b_routes[] = {
    CREATE("/sandboxes"),
    CREATE("/v2/sandboxes"),
    REST("GET", "/v2/sandboxes", e2b_list, ABOUT_SHARED),
    REST("GET", "/sandboxes/*", e2b_show, ABOUT_SANDBOX),
    REST("DELETE", "/sandboxes/*", delete_sandbox, ABOUT_SANDBOX, .identify = identify_deleted),
    REST("POST", "/sandboxes/*/connect", e2b_connect, ABOUT_SANDBOX),
    REST("POST", "/v2/sandboxes/*/connect", e2b_connect, ABOUT_SANDBOX),
    REST("POST", "/sandboxes/*/timeout", e2b_set_timeout, ABOUT_SANDBOX),
    REST("POST", "/sandboxes/*/pause", e2b_pause, ABOUT_SANDBOX),
    REST("POST", "/sandboxes/*/fork", e2b_fork, ABOUT_SANDBOX),
    REST("PUT", "/sandboxes/*/network", e2b_update_network, ABOUT_SANDBOX),
    REST("GET", "/sandboxes/*/metrics", e2b_measure, ABOUT_SANDBOX),
    REST("POST", "/sandboxes/*/snapshots", e2b_take_snapshot, ABOUT_SANDBOX, .shares = true),
    REST("GET", "/snapshots", e2b_list_snapshots, ABOUT_SHARED),
    REST("DELETE", "/templates/*", delete_snapshot, ABOUT_SHARED),

    {"GET", "/e2b/health", e2b_check_health, FOR_ANYONE, ABOUT_CONTENTS, .admit = e2b_admit_token},
    {"GET", "/e2b/files", e2b_download, FOR_ANYONE, ABOUT_CONTENTS, .admit = e2b_admit_token},
    {"POST", "/e2b/files", e2b_upload, FOR_ANYONE, ABOUT_CONTENTS, .streams_body = true,
     .admit = e2b_admit_token},

    RPC("process.Process/Start", e2b_start_process),
    RPC("process.Process/Connect", e2b_connect_process),
    RPC("process.Process/List", e2b_list_processes),
    RPC("process.Process/SendSignal", e2b_signal_process),
    RPC("process.Process/Update", e2b_resize_process),
    RPC("process.Process/SendInput", e2b_send_input),
    RPC("process.Process/CloseStdin", e2b_close_input),
    RPC("process.Process/StreamInput", e2b_stream_input, .streams_body = true),
    RPC("process.Process/*", refuse_unknown),
    RPC("filesystem.Filesystem/Stat", e2b_stat),
    RPC("filesystem.Filesystem/ListDir", e2b_list_directory),
    RPC("filesystem.Filesystem/MakeDir", e2b_make_directory),
    RPC("filesystem.Filesystem/Move", e2b_move),
    RPC("filesystem.Filesystem/Remove", e2b_remove),
    RPC("filesystem.Filesystem/WatchDir", e2b_watch),
    RPC("filesystem.Filesystem/*", refuse_unknown),

    REST(NULL, "/**", refuse_unknown, ABOUT_HOST),
    /* The SDK drops the prefix from the URLs that it signs. */
    {.path = "/files", refuse_signed_url, FOR_ANYONE, ABOUT_HOST, .streams_body = true},
    {.handle = e2b_reach_port,
     FOR_ANYONE,
     ABOUT_CONTENTS,
     .streams_body = true,
     .has_host = e2b_has_port_host,
     .identify = e2b_identify_port},
    {0},
};
