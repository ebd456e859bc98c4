/* `sandboxd snapshot export` and `import`. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "client.h"
#include "snapshots.h"

#define ROUTE "/v1/snapshots/*/archive"

static char block[256 * KiB];

static int receive(struct client *client, int output, const char *file, struct err *e)
{
    for (ssize_t got; (got = client_read(client, block, sizeof block, e)) != 0;) {
        if (got < 0)
            return err_wrap(e, "the export was cut short");
        if (io_write_all(output, block, (size_t)got) < 0)
            return err_sys(e, "cannot write %s", file);
    }
    return 0;
}

/* Only a whole archive takes the place of a file that is there. */
static int receive_file(struct client *client, const char *file, struct err *e)
{
    struct stat status;

    if (lstat(file, &status) == 0 && !S_ISREG(status.st_mode)) {
        auto_fd stream = open(file, O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC);

        return stream < 0 ? err_sys(e, "cannot write %s", file) : receive(client, stream, file, e);
    }

    auto_free char *draft = mem_printf("%s.XXXXXX", file);
    auto_fd output = mkostemp(draft, O_CLOEXEC);
    if (output < 0)
        return err_sys(e, "cannot write %s", file);

    int result = receive(client, output, file, e);
    if (result == 0 && (fsync(output) < 0 || rename(draft, file) < 0))
        result = err_sys(e, "cannot write %s", file);
    if (result < 0)
        unlink(draft);
    return result;
}

int download_archive(const struct client_request *request, const char *file,
                     const struct usage *usage)
{
    auto_client struct client client = CLIENT_CLOSED;
    bool is_piped = strcmp(file, "-") == 0;
    struct err e = {0};

    if (is_piped && isatty(STDOUT_FILENO))
        cli_misuse(usage, "standard output is a terminal; name a file, or pipe it somewhere");
    if (client_open(&client, request, &e) < 0 || client_await(&client, &e) < 0 ||
        (is_piped ? receive(&client, STDOUT_FILENO, "to standard output", &e)
                  : receive_file(&client, file, &e)) < 0)
        return cli_fail(&e);
    return EXIT_SUCCESS;
}

int export_snapshot(int argc, char **argv)
{
    const struct usage usage = {.command = "snapshot export", .help = snapshot_help};

    cli_parse(argc, argv, 2, 2, &usage);
    return download_archive(&(struct client_request){"GET", ROUTE, .subject = argv[optind]},
                            argv[optind + 1], &usage);
}

int import_snapshot(int argc, char **argv)
{
    const struct usage usage = {
        .command = "snapshot import",
        .help = snapshot_help,
        .options = (const struct option[]){{"image", required_argument, NULL, 'm'}, {0}},
    };
    auto_client struct client client = CLIENT_CLOSED;
    auto_buf struct buf query = {0};
    struct err e = {0};

    cli_parse(argc, argv, 2, 2, &usage);
    client_add_query(&query, "image", cli_flag('m'));

    const char *file = argv[optind + 1];
    bool is_piped = strcmp(file, "-") == 0;
    if (is_piped && isatty(STDIN_FILENO))
        cli_misuse(&usage, "standard input is a terminal; name a file, or pipe an archive in");

    auto_fd input = is_piped ? dup(STDIN_FILENO) : open(file, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (input < 0) {
        err_sys(&e, "cannot read %s", file);
        return cli_fail(&e);
    }

    const struct client_request request = {"PUT", ROUTE, argv[optind], .query = &query,
                                           .streams_body = true};
    if (client_open(&client, &request, &e) < 0 || client_send_file(&client, input, file, &e) < 0 ||
        (client_end_body(&client, &e) < 0 && e.code != EPIPE) || client_await(&client, &e) < 0)
        return cli_fail(&e);

    auto_json cJSON *snapshot = client_read_json(&client, &e);
    return cli_show(snapshot, "id", &e);
}
