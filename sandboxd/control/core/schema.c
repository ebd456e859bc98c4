#include "schema.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"

/* Format 1. Times are milliseconds since 1970. */
static const char tables[] =
    /* A Managed Agents session's sandbox has the session's id as its name. `record` is the
     * launcher's id for its disk; `facts` is the JSON of what changes as it runs. */
    "CREATE TABLE sandboxes (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, name TEXT,"
    " is_session INTEGER NOT NULL, is_unbound INTEGER NOT NULL, created_us INTEGER NOT NULL,"
    " policy_name TEXT NOT NULL, policy TEXT NOT NULL, record TEXT NOT NULL, image TEXT NOT NULL,"
    " labels TEXT NOT NULL, entry TEXT NOT NULL, state TEXT NOT NULL DEFAULT 'stopped',"
    " in_use INTEGER NOT NULL DEFAULT 0, facts TEXT NOT NULL DEFAULT '{}', metadata TEXT,"
    " shares TEXT);"
    /* Each sandbox's latest events, as JSON. */
    "CREATE TABLE activity (sequence INTEGER PRIMARY KEY AUTOINCREMENT, sandbox TEXT NOT NULL,"
    " event TEXT NOT NULL);"
    "CREATE INDEX activity_by_sandbox ON activity (sandbox, sequence);"
    /* What each file of a memory store was when the sandbox and the API last agreed on it.
     * `sent` is the hash of an upload whose outcome is unknown. Either may be empty. */
    "CREATE TABLE memory_baselines (sandbox TEXT NOT NULL, folder TEXT NOT NULL,"
    " path TEXT NOT NULL, sha256 TEXT NOT NULL, sent TEXT NOT NULL, memory TEXT,"
    " PRIMARY KEY (sandbox, folder, path));"
    /* Work items that the next daemon is to take up. */
    "CREATE TABLE leases (environment TEXT NOT NULL, work TEXT NOT NULL, session TEXT, token TEXT,"
    " last_heartbeat TEXT, ours_since_ms INTEGER NOT NULL,"
    " PRIMARY KEY (environment, work));"
    /* Tool calls that have started. `run` names the sandbox and the run of it that they went to;
     * `directory` is where they left their thread's shell. */
    "CREATE TABLE calls (session TEXT NOT NULL, id TEXT NOT NULL, run TEXT NOT NULL,"
    " started_ms INTEGER NOT NULL, delivered INTEGER NOT NULL DEFAULT 0, result TEXT,"
    " thread TEXT, directory TEXT, PRIMARY KEY (session, id));"
    /* What a session is to be told about its workspace, in its next result. */
    "CREATE TABLE notices (session TEXT PRIMARY KEY, text TEXT NOT NULL, made_ms INTEGER NOT NULL);"
    "CREATE TABLE snapshots (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, name TEXT,"
    " created_us INTEGER NOT NULL, image TEXT NOT NULL, sandbox TEXT, policy_name TEXT,"
    " policy TEXT);"
    /* The layer pins: see snapshot/layer_pins.h. */
    "CREATE TABLE holders (id TEXT PRIMARY KEY, tenant TEXT NOT NULL,"
    " bytes INTEGER NOT NULL DEFAULT 0);"
    "CREATE TABLE previews (id TEXT PRIMARY KEY, sandbox TEXT NOT NULL, hash TEXT NOT NULL,"
    " port INTEGER NOT NULL, created_ms INTEGER NOT NULL, expires_ms INTEGER NOT NULL);"
    "CREATE TABLE keys (id TEXT PRIMARY KEY, digest TEXT NOT NULL, tenant TEXT NOT NULL,"
    " signing_secret TEXT NOT NULL, created_ms INTEGER NOT NULL);"
    /* tenant/ledger.c explains the rest.
     * The last reading of each sandbox; with a `created_us` of 0, of a tenant's snapshots,
     * and with 1, of its volumes. */
    "CREATE TABLE meters (tenant TEXT NOT NULL, created_us INTEGER NOT NULL, sandbox TEXT,"
    " name TEXT, read_ms INTEGER NOT NULL, state TEXT NOT NULL, cpu_ms INTEGER NOT NULL,"
    " running_ms INTEGER NOT NULL, memory_mib INTEGER NOT NULL, disk_mib INTEGER NOT NULL,"
    " egress_bytes INTEGER NOT NULL, PRIMARY KEY (tenant, created_us)) WITHOUT ROWID;"
    /* What was used between two readings. It held `memory_mib` for `memory_ms` of that time. */
    "CREATE TABLE usage (tenant TEXT NOT NULL, created_us INTEGER NOT NULL, sandbox TEXT,"
    " name TEXT, from_ms INTEGER NOT NULL, to_ms INTEGER NOT NULL, cpu_ms INTEGER NOT NULL,"
    " running_ms INTEGER NOT NULL, memory_ms INTEGER NOT NULL, memory_mib INTEGER NOT NULL,"
    " disk_mib INTEGER NOT NULL, egress_bytes INTEGER NOT NULL);"
    "CREATE INDEX usage_by_time ON usage (to_ms);"
    "CREATE TRIGGER record_usage AFTER UPDATE ON meters"
    " WHEN old.state != 'stopped' OR old.disk_mib > 0 BEGIN"
    " INSERT INTO usage VALUES (old.tenant, old.created_us, old.sandbox, old.name, old.read_ms,"
    "  new.read_ms, max(new.cpu_ms - old.cpu_ms, 0), max(new.running_ms - old.running_ms, 0),"
    "  iif(old.state = 'paused' AND new.state != 'lost', new.read_ms - old.read_ms,"
    "   max(new.running_ms - old.running_ms, 0)), old.memory_mib,"
    "  iif(old.state = 'running', (old.disk_mib + new.disk_mib) / 2, old.disk_mib),"
    "  max(new.egress_bytes - old.egress_bytes, 0)); END;";

const char *const schema_migrations[] = {
    /* Format 2. See fleet/known.c and fleet/directory/lone_directory.c. */
    "CREATE TABLE known (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE directory (key TEXT PRIMARY KEY, sealed TEXT NOT NULL);",
    /* Format 3. See api/commands/ended.c and snapshot/only_stored.c. */
    "CREATE TABLE ended_commands (sandbox TEXT NOT NULL, id TEXT NOT NULL, record TEXT NOT NULL,"
    " output TEXT NOT NULL, PRIMARY KEY (sandbox, id));"
    "CREATE TABLE only_stored (id TEXT PRIMARY KEY, place TEXT NOT NULL);"
    "ALTER TABLE previews ADD COLUMN creator TEXT NOT NULL DEFAULT '';",
    /* Format 4. See snapshot/lineage.c and volume/volume.h. */
    "ALTER TABLE holders ADD COLUMN base TEXT;"
    "ALTER TABLE holders ADD COLUMN added INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE snapshots ADD COLUMN kind TEXT;"
    "ALTER TABLE snapshots ADD COLUMN call TEXT;"
    "ALTER TABLE snapshots ADD COLUMN previous TEXT;"
    "CREATE TABLE volumes (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, name TEXT NOT NULL,"
    " size INTEGER NOT NULL, created_us INTEGER NOT NULL, disk TEXT NOT NULL, copy TEXT NOT NULL,"
    " has_files INTEGER NOT NULL);",
    NULL,
};

static int read_format(sqlite3 *connection)
{
    sqlite3_stmt *statement = NULL;
    int format = -1;

    if (sqlite3_prepare_v2(connection, "PRAGMA user_version", -1, &statement, NULL) == SQLITE_OK &&
        sqlite3_step(statement) == SQLITE_ROW)
        format = sqlite3_column_int(statement, 0);
    sqlite3_finalize(statement);
    return format;
}

static bool run(sqlite3 *connection, const char *sql)
{
    return sqlite3_exec(connection, sql, NULL, NULL, NULL) == SQLITE_OK;
}

static int back_up(sqlite3 *connection, int format, struct err *e)
{
    static const char draft[] = DB_FILE ".copy";
    auto_free char *copying = mem_printf("VACUUM INTO '%s'", draft);
    auto_free char *name = mem_printf(DB_FILE ".format-%d", format);

    unlink(draft);
    if (!run(connection, copying)) {
        unlink(draft);
        return err_set(e, EIO, "cannot copy it before its upgrade: %s; free some space",
                       sqlite3_errmsg(connection));
    }

    auto_fd copy = open(draft, O_RDONLY | O_CLOEXEC);
    auto_fd folder = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fsync(copy) < 0 || rename(draft, name) < 0 || fsync(folder) < 0)
        return err_sys(e, "cannot save its copy %s", name);
    return 0;
}

/* In one transaction, so that a failure leaves it as the last release can open it. */
static int advance(sqlite3 *connection, int from, int to, const char *const *migrations,
                   struct err *e)
{
    auto_free char *ending = mem_printf("PRAGMA user_version = %d; COMMIT", to);
    bool works = run(connection, "BEGIN") && (from > 0 || run(connection, tables));

    for (int format = from ?: 1; works && format < to; format++)
        works = run(connection, migrations[format - 1]);
    if (works && run(connection, ending))
        return 0;
    (void)err_set(e, EIO, "cannot bring it to format %d: %s", to, sqlite3_errmsg(connection));
    run(connection, "ROLLBACK");
    return -1;
}

int schema_apply(sqlite3 *connection, const char *const *migrations, struct err *e)
{
    int format = read_format(connection), last = 1;

    while (migrations[last - 1])
        last++;
    if (format < 0)
        return err_set(e, EIO, "%s", sqlite3_errmsg(connection));
    if (format > last)
        return err_set(e, EPROTO,
                       "it has format %d, and this sandboxd reads format %d; install the release "
                       "that wrote it",
                       format, last);
    if (format == last)
        return 0;
    if (format > 0 && back_up(connection, format, e) < 0)
        return -1;
    return advance(connection, format, last, migrations, e);
}
