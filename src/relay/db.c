/*
 * db.c
 *		Running statements on connections borrowed from a pool.
 *
 * Each statement is a transaction of its own, sent in one round trip together
 * with the settings that it relies on.  Nothing is kept in the session, so a
 * transaction pooler may stand in between, and any connection of the pool will do.
 *
 * Invariant: a transaction counts as successful only if its commit is on disk
 * and on the synchronous standbys.
 */
#include <assert.h>
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "db.h"
#include "pool.h"

#define MAX_PARAMS 16

/*
 * The relay acts on what it has committed, in places that cannot roll back.
 * So its commits wait for the disk and the standbys, whatever the defaults
 * are.  That also makes safe every commit before them, such as an asynchronous
 * one that enqueued the job.  Warnings must get through for on_notice.
 */
#define SETTINGS_SQL                                                            \
	"SELECT pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true)," \
	"  pg_catalog.set_config('client_min_messages', 'warning', true),"          \
	"  CASE WHEN pg_catalog.current_setting('synchronous_commit')"              \
	"            OPERATOR(pg_catalog.<>) 'remote_apply'"                        \
	"  THEN pg_catalog.set_config('synchronous_commit', 'on', true) END"

/* A route that is stuck behind a lock must give a shared connection back. */
static const char *const shared_settings_sql = SETTINGS_SQL
	", CASE WHEN pg_catalog.current_setting('lock_timeout')"
	"            OPERATOR(pg_catalog.=) '0'"
	"  THEN pg_catalog.set_config('lock_timeout', '1s', true) END";

/*
 * When its wait for the standbys is cancelled, COMMIT succeeds with a warning.
 * That warning has no SQLSTATE of its own and its text is translated, so it is
 * known by the function that raises it.
 */
static void
on_notice(void *argument, const PGresult *notice)
{
	Db *db = argument;
	const char *source = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);

	if (source != NULL && strcmp(source, "SyncRepWaitForLSN") == 0)
		db->unreplicated = true;
	rq_warn(db->route, "database: %s", PQresultErrorMessage(notice));
}

static bool
borrow_connection(Db *db)
{
	const char *encoding;

	db->connection = rq_pool_borrow(db->pool);
	if (PQstatus(db->connection) != CONNECTION_OK)
		return false;
	PQsetNoticeReceiver(db->connection, on_notice, db);

	encoding = PQparameterStatus(db->connection, "server_encoding");
	db->utf8 = encoding != NULL && strcmp(encoding, "UTF8") == 0;
	if (PQpipelineStatus(db->connection) == PQ_PIPELINE_ON)
		return true; /* it has been used before */

	/*
	 * SQL_ASCII stores any bytes.  If the server had to send UTF-8, one job
	 * that is not would fail every receive.
	 */
	if (encoding != NULL && strcmp(encoding, "SQL_ASCII") == 0)
		PQsetClientEncoding(db->connection, encoding);
	return PQenterPipelineMode(db->connection);
}

/* Writes an array's header, or brings the one that is there up to date. */
static void
write_array_header(Array *array)
{
	/* dimensions, may hold NULLs, element type, length, lower bound */
	uint32_t header[] = {htobe32(1), htobe32(1), htobe32(array->type),
						 htobe32(array->count), htobe32(1)};

	if (array->bytes.data == NULL)
		rq_buffer_add(&array->bytes, header, sizeof(header));
	else
		memcpy(array->bytes.data, header, sizeof(header));
}

static bool
send_statement(Db *db, const char *sql, const Param *params, int count)
{
	const char *values[MAX_PARAMS] = {0};
	int lengths[MAX_PARAMS] = {0};
	int binary[MAX_PARAMS] = {0};
	char numbers[MAX_PARAMS][24];

	assert(count <= MAX_PARAMS);
	for (int i = 0; i < count; i++)
	{
		Array *array = params[i].array;

		values[i] = params[i].text;
		if (array != NULL)
		{
			write_array_header(array);
			values[i] = array->bytes.data;
			lengths[i] = (int) array->bytes.length;
			binary[i] = true;
		}
		else if (values[i] == NULL)
		{
			(void) snprintf(numbers[i], sizeof(numbers[i]), "%" PRId64,
							params[i].number);
			values[i] = numbers[i];
		}
	}
	return PQsendQueryParams(db->connection, sql, count, NULL, values, lengths,
							 binary, true);
}

#define NO_SUCH_SCHEMA "3F000"
#define NO_SUCH_COLUMN "42703"
#define NO_SUCH_FUNCTION "42883"

/* Logs a failure: the server's words if it got to say any, or else libpq's. */
static void
report(Db *db, const PGresult *result)
{
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
	const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	if (sqlstate != NULL)
		(void) snprintf(db->sqlstate, sizeof(db->sqlstate), "%s", sqlstate);
	if (rq_db_failed_with(db, NO_SUCH_SCHEMA))
		hint =
			"Is the extension installed in the database that this route connects to?";
	else if (rq_db_failed_with(db, NO_SUCH_COLUMN) ||
			 rq_db_failed_with(db, NO_SUCH_FUNCTION))
		hint =
			"If the extension is older than the relay, run ALTER EXTENSION retry_queue UPDATE.";

	if (message == NULL)
		rq_warn(db->route, "no connection to the database: %s",
				PQerrorMessage(db->connection));
	else
		rq_warn(db->route, "database error: %s%s%s", message,
				hint != NULL ? ". " : "", hint != NULL ? hint : "");
}

/* Reads the pipeline's next result.  Returns NULL, and logs, if it is bad. */
static PGresult *
next_result(Db *db, ExecStatusType expected)
{
	PGresult *result = PQgetResult(db->connection);

	if (PQresultStatus(result) != expected)
	{
		report(db, result);
		PQclear(result);
		return NULL;
	}
	if (expected != PGRES_PIPELINE_SYNC)
		PQclear(PQgetResult(db->connection)); /* the end of the statement */
	return result;
}

static bool
skip_result(Db *db, ExecStatusType expected)
{
	PGresult *result = next_result(db, expected);
	bool good = result != NULL;

	PQclear(result);
	return good;
}

static PGresult *
run_transaction(Db *db, const char *sql, const Param *params, int count)
{
	const char *settings_sql =
		rq_pool_is_shared(db->pool) ? shared_settings_sql : SETTINGS_SQL;
	PGresult *rows;

	if (!send_statement(db, "BEGIN ISOLATION LEVEL READ COMMITTED", NULL, 0) ||
		!send_statement(db, settings_sql, NULL, 0) ||
		!send_statement(db, sql, params, count) ||
		!send_statement(db, "COMMIT", NULL, 0) ||
		!PQpipelineSync(db->connection))
	{
		report(db, NULL);
		return NULL;
	}
	if (!skip_result(db, PGRES_COMMAND_OK) ||
		!skip_result(db, PGRES_TUPLES_OK))
		return NULL;
	rows = next_result(db, PGRES_TUPLES_OK);
	if (rows != NULL && skip_result(db, PGRES_COMMAND_OK) &&
		skip_result(db, PGRES_PIPELINE_SYNC))
		return rows;
	PQclear(rows);
	return NULL;
}

static void
back_off(Db *db)
{
	if (!db->impatient)
		rq_back_off(&db->failures);
}

static void
recover(Db *db)
{
	rq_pool_discard(db->pool, db->connection);
	db->connection = NULL;
	back_off(db);
}

/*
 * Borrows the connection for the next statement, which must follow.  On failure
 * it logs, backs off and returns false.
 */
bool
rq_db_connect(Db *db)
{
	db->sqlstate[0] = '\0';
	if (db->connection != NULL || borrow_connection(db))
		return true;
	report(db, NULL);
	recover(db);
	return false;
}

/*
 * Like rq_db_run, but also returns the rows of a commit that the standbys may
 * lack.  The caller must look at db->unreplicated before it acts on them.
 */
PGresult *
rq_db_run_unreplicated_ok(Db *db, const char *sql, const Param *params,
						  int count)
{
	PGresult *rows;

	db->unreplicated = false;
	if (!rq_db_connect(db))
		return NULL;
	rows = run_transaction(db, sql, params, count);
	if (rows == NULL)
	{
		recover(db);
		return NULL;
	}

	rq_pool_return(db->pool, db->connection);
	db->connection = NULL;
	if (db->failures > 0 && !db->unreplicated)
	{
		rq_warn(db->route, "the database had failed, and works again");
		db->failures = 0;
	}
	return rows;
}

/*
 * Runs a query and commits.  Returns its rows, in binary format.
 *
 * On failure it logs, backs off and returns NULL; the transaction may have
 * committed all the same.  An error costs the connection, so that the next
 * one goes to whichever server is the primary by then.
 */
PGresult *
rq_db_run(Db *db, const char *sql, const Param *params, int count)
{
	PGresult *rows = rq_db_run_unreplicated_ok(db, sql, params, count);

	if (rows == NULL || !db->unreplicated)
		return rows;
	PQclear(rows);
	back_off(db);
	return NULL;
}

bool
rq_db_failed_with(const Db *db, const char *sqlstate)
{
	return strcmp(db->sqlstate, sqlstate) == 0;
}

/* Frees and empties the arrays among the parameters. */
void
rq_db_free_arrays(const Param *params, int count)
{
	for (int i = 0; i < count; i++)
		if (params[i].array != NULL)
		{
			rq_buffer_free(&params[i].array->bytes);
			params[i].array->count = 0;
		}
}

/* Reads a bigint, or returns -1 for NULL. */
int64_t
rq_db_bigint(const PGresult *result, int row, int column)
{
	uint64_t value;

	if (PQgetlength(result, row, column) != sizeof(value))
		return -1;
	memcpy(&value, PQgetvalue(result, row, column), sizeof(value));
	return (int64_t) be64toh(value);
}

/* Adds an element, which is NULL if bytes is. */
void
rq_array_add(Array *array, const void *bytes, size_t length)
{
	uint32_t prefix = htobe32(bytes != NULL ? (uint32_t) length : UINT32_MAX);

	if (array->count++ == 0)
		write_array_header(array);
	rq_buffer_add(&array->bytes, &prefix, sizeof(prefix));
	if (bytes != NULL)
		rq_buffer_add(&array->bytes, bytes, length);
}

void
rq_array_add_string(Array *array, const char *text)
{
	rq_array_add(array, text, text != NULL ? strlen(text) : 0);
}

void
rq_array_add_bigint(Array *array, int64_t value)
{
	uint64_t bytes = htobe64((uint64_t) value);

	rq_array_add(array, &bytes, sizeof(bytes));
}

/* Adds so many milliseconds, or NULL for 0. */
void
rq_array_add_interval(Array *array, int64_t ms)
{
	/* microseconds, and then days and months */
	uint64_t bytes[] = {htobe64((uint64_t) ms * 1000), 0};

	rq_array_add(array, ms != 0 ? bytes : NULL, sizeof(bytes));
}

/* Adds a JSON text, or NULL for an empty string. */
void
rq_array_add_jsonb(Array *array, const char *json)
{
	Buffer bytes = {0};

	if (*json != '\0')
	{
		rq_buffer_add(&bytes, "\1", 1); /* the version of the format */
		rq_buffer_add_string(&bytes, json);
	}
	rq_array_add(array, bytes.data, bytes.length);
	rq_buffer_free(&bytes);
}
