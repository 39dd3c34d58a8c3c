/*
 * query.c
 *		Running one statement for a request.
 *
 * Each statement has a transaction of its own, which ends before the reply is
 * sent, so a slow or idle browser holds nothing in the database.  All settings
 * are local to it, which suits a pooler too.
 *
 * A read may use a connection that its session has left in the pool, and is
 * cancelled when nobody waits for it any more.  A write always connects anew,
 * so the server has just checked the password, and once started it runs to its
 * end: closing a page does not undo what was confirmed on it.
 */
#include <poll.h>
#include <string.h>

#include "pool.h"
#include "query.h"

#define JSONB_OID 3802
#define MAX_ANSWER_MB 64
#define READ_TIMEOUT_S 30
#define WRITE_TIMEOUT_S 300

/* How long after its own timeout, or a cancel, a silent server is given up. */
#define GRACE_MS SECONDS_MS(10)

/* A statement on its way. */
typedef struct Query
{
	Request *request;
	const Statement *statement;
	Slot *slot;
	int64_t deadline;
} Query;

static int
timeout_s(const Statement *statement)
{
	return statement->writes ? WRITE_TIMEOUT_S : READ_TIMEOUT_S;
}

static void
send_cancel(PGconn *connection)
{
	PGcancel *cancel = PQgetCancel(connection);
	char error[256];

	if (cancel == NULL)
		return;
	(void) PQcancel(cancel, error, sizeof(error));
	PQfreeCancel(cancel);
}

/*
 * Returns the last result of the command that was sent, or NULL if the
 * connection failed.
 *
 * A cancel is lost if it overtakes its statement, so it is sent at each tick.
 * One that comes late would hit the next statement, so the connection is then
 * closed.  Till then the slot stays taken, and the limits count the backend.
 */
static PGresult *
await_result(Query *query)
{
	PGconn *connection = query->slot->connection;
	struct pollfd server = {.fd = PQsocket(connection), .events = POLLIN};
	PGresult *last = NULL;
	bool cancelled = false;
	bool complete = false;

	while (!complete && PQstatus(connection) == CONNECTION_OK &&
		   rq_now_ms() < query->deadline)
		if (!PQisBusy(connection))
		{
			PGresult *result = PQgetResult(connection);

			complete = result == NULL;
			if (!complete)
			{
				PQclear(last);
				last = result;
			}
		}
		else if (poll(&server, 1, TICK_MS) > 0)
			(void) PQconsumeInput(connection);
		else if (!query->statement->writes &&
				 rq_request_abandoned(query->request))
		{
			if (!cancelled)
				query->deadline = rq_now_ms() + GRACE_MS;
			cancelled = true;
			send_cancel(connection);
		}

	if (complete && !cancelled)
		return last;
	PQclear(last);
	rq_pool_disconnect(query->slot);
	return NULL;
}

static PGresult *
run_commands(Query *query, const char *commands)
{
	if (PQsendQuery(query->slot->connection, commands))
		return await_result(query);
	rq_pool_disconnect(query->slot);
	return NULL;
}

static unsigned
status_of(const char *sqlstate)
{
	if (strcmp(sqlstate, "42501") == 0)
		return MHD_HTTP_FORBIDDEN;
	if (strcmp(sqlstate, "57014") == 0)
		return MHD_HTTP_GATEWAY_TIMEOUT;
	return MHD_HTTP_BAD_REQUEST;
}

/* Returns false, with an error in the reply, unless the result is a success. */
static bool
check_result(const Query *query, const PGresult *result)
{
	Request *request = query->request;
	const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	if (PQresultStatus(result) == PGRES_TUPLES_OK ||
		PQresultStatus(result) == PGRES_COMMAND_OK)
		return true;
	if (sqlstate != NULL)
		return rq_reply_error(
			&request->reply, status_of(sqlstate), sqlstate,
			PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY),
			PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL),
			PQresultErrorField(result, PG_DIAG_MESSAGE_HINT));
	if (request->session->ended && !query->statement->writes)
		return rq_reply_signed_out(&request->reply);
	return rq_reply_error(&request->reply, MHD_HTTP_SERVICE_UNAVAILABLE,
						  "unreachable",
						  "the connection to the database was lost", NULL,
						  query->statement->writes
							  ? "The change may have been made. Look before "
								"you try again."
							  : NULL);
}

/* Runs commands that return nothing of interest. */
static bool
run_checked(Query *query, const char *commands)
{
	PGresult *result = run_commands(query, commands);
	bool succeeded = check_result(query, result);

	PQclear(result);
	return succeeded;
}

/*
 * Starts the transaction, with the settings that the statements rely on,
 * whatever the role's own are.  session_user fails if the role was dropped.
 *
 * A database in SQL_ASCII can hold any bytes, and the server would refuse to
 * send a whole answer as UTF-8 for the sake of one.  So there we take the bytes
 * as they are, and spell out the bad ones ourselves.
 */
static bool
begin(Query *query)
{
	const char *encoding =
		PQparameterStatus(query->slot->connection, "server_encoding");
	bool raw = encoding != NULL && strcmp(encoding, "SQL_ASCII") == 0;
	Buffer commands = {0};
	bool begun;

	query->deadline =
		rq_now_ms() + SECONDS_MS(timeout_s(query->statement)) + GRACE_MS;
	rq_buffer_printf(&commands,
					 "BEGIN ISOLATION LEVEL READ COMMITTED %s;"
					 "SET LOCAL statement_timeout = '%ds';"
					 "SET LOCAL client_encoding = %s;"
					 "SET LOCAL search_path = pg_catalog, pg_temp;"
					 "SET LOCAL standard_conforming_strings = on;"
					 "SET LOCAL TimeZone = 'UTC';"
					 "SET LOCAL DateStyle = ISO;"
					 "SET LOCAL IntervalStyle = iso_8601;"
					 "SET LOCAL extra_float_digits = 1;"
					 "SET LOCAL jit = off;"
					 "SELECT session_user",
					 query->statement->writes ? "" : "READ ONLY",
					 timeout_s(query->statement), raw ? "SQL_ASCII" : "UTF8");
	begun = run_checked(query, commands.data);
	rq_buffer_free(&commands);
	return begun;
}

/* A connection from the pool may have died unnoticed, so it gets a successor. */
static bool
connect_and_begin(Query *query)
{
	if (query->slot->connection != NULL && !query->statement->writes &&
		begin(query))
		return true;
	return rq_pool_connect(query->slot, query->request) && begin(query);
}

static bool
check_answer(const Query *query, const PGresult *result)
{
	Reply *reply = &query->request->reply;

	if (PQnfields(result) != 1 || PQntuples(result) > 1)
		return rq_reply_error(reply, MHD_HTTP_INTERNAL_SERVER_ERROR,
							  "bad_statement",
							  "the statement returned more than one value",
							  query->statement->name, NULL);
	if (PQntuples(result) == 1 && PQgetlength(result, 0, 0) > MAX_ANSWER_MB
																  << 20)
		return rq_reply_error(reply, MHD_HTTP_CONTENT_TOO_LARGE, "too_large",
							  "the answer is larger than 64 MB", NULL,
							  "Ask for less, or use psql.");
	return rq_request_reserve(query->request,
							  (size_t) PQgetlength(result, 0, 0));
}

/* Returns the result, once committed, or NULL with an error in the reply. */
static PGresult *
run_statement(Request *request, const Statement *statement,
			  const char *arguments)
{
	Query query = {.request = request,
				   .statement = statement,
				   .slot = rq_pool_acquire(request)};
	PGresult *result = NULL;
	bool succeeded = false;

	if (query.slot == NULL)
		return NULL;
	if (connect_and_begin(&query))
	{
		if (PQsendQueryParams(query.slot->connection, statement->sql, 1,
							  (Oid[]){JSONB_OID}, &arguments, NULL, NULL, 0))
			result = await_result(&query);
		succeeded = check_result(&query, result) &&
					check_answer(&query, result) &&
					run_checked(&query, "COMMIT");
		if (PQtransactionStatus(query.slot->connection) == PQTRANS_INERROR)
			PQclear(run_commands(&query, "ROLLBACK"));
	}
	rq_pool_release(query.slot);

	if (succeeded)
		return result;
	PQclear(result);
	return NULL;
}

/* Replies with the statement's value, unparsed, so that no number is rounded. */
void
rq_query_json(Request *request, const Statement *statement,
			  const char *arguments)
{
	PGresult *result = run_statement(request, statement, arguments);
	Reply *reply = &request->reply;

	if (result == NULL)
		return;
	rq_reply_start(reply, MHD_HTTP_OK, JSON_TYPE);
	if (PQntuples(result) == 0 || PQgetisnull(result, 0, 0))
		rq_buffer_add_string(&reply->body, "null");
	else
		rq_buffer_add_document(&reply->body, PQgetvalue(result, 0, 0),
							   (size_t) PQgetlength(result, 0, 0));
	PQclear(result);
}

void
rq_query_metrics(Request *request)
{
	static const Statement metrics = {.name = "metrics",
									  .sql = "SELECT retry_queue.metrics()"};
	PGresult *result = run_statement(request, &metrics, NULL);

	if (result == NULL)
		return;
	rq_reply_start(&request->reply, MHD_HTTP_OK,
				   "text/plain; version=0.0.4; charset=utf-8");
	rq_buffer_add_document(&request->reply.body, PQgetvalue(result, 0, 0),
						   (size_t) PQgetlength(result, 0, 0));
	PQclear(result);
}
