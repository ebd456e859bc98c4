#include "schema.h"

#include "db.h"

#define VERSION 1

/* Times are milliseconds since 1970. */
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
    "CREATE TABLE notices (session TEXT PRIMARY KEY, text TEXT NOT NULL, made_ms INTEGER NOT "
    "NULL);";

static int create_tables(sqlite3 *connection)
{
    const char *const steps[] = {"BEGIN",       tables,         snapshot_tables,
                                 tenant_tables, preview_tables, "PRAGMA user_version = 1; COMMIT"};

    for (size_t i = 0; i < COUNT(steps); i++)
        if (sqlite3_exec(connection, steps[i], NULL, NULL, NULL) != SQLITE_OK)
            return -1;
    return 0;
}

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
    if (version < 0 || (version == 0 && create_tables(connection) < 0))
        return err_set(e, EIO, "%s", sqlite3_errmsg(connection));
    return 0;
}
