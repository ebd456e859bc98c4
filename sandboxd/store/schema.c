#include "schema.h"

#include <stddef.h>

#define VERSION 1

/* Times are milliseconds since 1970. */
static const char tables[] =
    "BEGIN;"
    /* A Managed Agents session's sandbox has the session's id as its name. */
    "CREATE TABLE sandboxes (id TEXT PRIMARY KEY, name TEXT NOT NULL, policy_name TEXT NOT NULL,"
    " policy TEXT NOT NULL, image TEXT NOT NULL, created_ms INTEGER NOT NULL,"
    " state TEXT NOT NULL DEFAULT 'stopped', in_use INTEGER NOT NULL DEFAULT 0,"
    " has_disk INTEGER NOT NULL DEFAULT 0, cpu_ms INTEGER NOT NULL DEFAULT 0,"
    " running_ms INTEGER NOT NULL DEFAULT 0, run_started_ms INTEGER NOT NULL DEFAULT 0,"
    " idle_since_ms INTEGER NOT NULL, disk_bytes INTEGER NOT NULL DEFAULT 0,"
    "  metadata TEXT, shares TEXT);"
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
    "PRAGMA user_version = 1;"
    "COMMIT;";

int schema_apply(sqlite3 *connection, struct err *e)
{
    sqlite3_stmt *statement = NULL;
    int version = -1;

    if (sqlite3_prepare_v2(connection, "PRAGMA user_version", -1, &statement, NULL) == SQLITE_OK &&
        sqlite3_step(statement) == SQLITE_ROW)
        version = sqlite3_column_int(statement, 0);
    sqlite3_finalize(statement);

    if (version > VERSION)
        return err_set(e, EPROTO,
                       "it has format %d, and this sandboxd reads format %d; install the release "
                       "that wrote it",
                       version, VERSION);
    if (version < 0 || (version == 0 && sqlite3_exec(connection, tables, NULL, NULL, NULL)))
        return err_set(e, EIO, "%s", sqlite3_errmsg(connection));
    return 0;
}
