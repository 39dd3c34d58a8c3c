/*
 * database.c
 *		Connecting to the database as a session's role.
 *
 * Every connection is made here, and here is the rule that keeps the console
 * from being an open door: unless the token signed in, a connection counts only
 * if the server asked for a password and was given the session's.
 *
 * The server may let the console in by trust, peer, a certificate or GSSAPI.
 * Then it asks for no password, which libpq reports.  And libpq may know other
 * passwords, from the connection string, a service, the environment or .pgpass.
 * It turns to those only if it is given none or an empty one, so we always give
 * one, after the connection string, since the last value of an option wins.
 */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include "database.h"
#include "frontend/libpq_options.h"

#define PING_INTERVAL_MS SECONDS_MS(1)

static const char *const defaults[][2] = {
	{"fallback_application_name", PROGRAM},
	/* These bound the wait for a host that has silently gone. */
	{"connect_timeout", "10"},
	{"keepalives_idle", "5"},
	{"keepalives_interval", "2"},
	{"tcp_user_timeout", "10000"}};

/* Arguments for libpq, with room for the defaults, five more and the end. */
typedef struct Options
{
	const char *keywords[lengthof(defaults) + 6];
	const char *values[lengthof(defaults) + 6];
	int count;
} Options;

static Options given;
static PQconninfoOption *resolved;

static void
add_option(Options *options, const char *keyword, const char *value)
{
	options->keywords[options->count] = keyword;
	options->values[options->count++] = value;
}

/* Exits if libpq can make nothing of the string. */
void
rq_database_configure(const char *conninfo)
{
	resolved = rq_options_resolve(conninfo);
	if (rq_database_name() == NULL || rq_database_role() == NULL)
	{
		/* libpq stops at the same fault again, before it connects. */
		PGconn *connection =
			PQconnectStartParams((const char *[]){"dbname", NULL},
								 (const char *[]){conninfo, NULL}, true);

		(void) fprintf(stderr, PROGRAM ": --database: %s",
					   PQerrorMessage(connection));
		PQfinish(connection);
		exit(EX_USAGE);
	}

	for (size_t i = 0; i < lengthof(defaults); i++)
		if (rq_options_chosen(resolved, defaults[i][0]) == NULL)
			add_option(&given, defaults[i][0], defaults[i][1]);

	/*
	 * libpq expands only the first dbname.  The second keeps a string that
	 * names no database from leading each role to the one of its own name.
	 */
	add_option(&given, "dbname", conninfo);
	add_option(&given, "dbname", rq_database_name());
	add_option(&given, "client_encoding", "UTF8");
}

const char *
rq_database_name(void)
{
	return rq_options_chosen(resolved, "dbname");
}

/* The role of the connection given. */
const char *
rq_database_role(void)
{
	return rq_options_chosen(resolved, "user");
}

/* libpq would print notices, which can quote a payload, into our log. */
static void
ignore_notice(void *argument, const PGresult *notice)
{
	(void) argument;
	(void) notice;
}

/*
 * The caller checks the status.
 *
 * libpq tells the SQLSTATE of a failed connection only in a verbose message, and
 * verbosity can be set only on a connection that has been started.  But only its
 * blocking calls apply connect_timeout, and so pass over a host that is silent.
 * Hence the connection is started, and then begun anew before it has said a word.
 */
static PGconn *
connect_verbosely(const Options *options)
{
	PGconn *connection =
		PQconnectStartParams(options->keywords, options->values, true);

	if (connection == NULL)
		rq_die("out of memory");
	PQsetErrorVerbosity(connection, PQERRORS_VERBOSE);
	PQsetNoticeReceiver(connection, ignore_notice, NULL);
	if (PQstatus(connection) != CONNECTION_BAD)
		PQreset(connection);
	return connection;
}

/* Finds the next SQLSTATE in a verbose message, as in "FATAL:  28P01: ...". */
static const char *
next_sqlstate(const char *message)
{
	while ((message = strstr(message, ":  ")) != NULL)
	{
		message += strlen(":  ");
		if (strspn(message, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 5 &&
			message[5] == ':')
			break;
	}
	return message;
}

/*
 * Whether any of the hosts that were tried turned the role away.  PostgreSQL does
 * so with class 28, but a pooler may use any code, so every error of a server
 * counts, unless it says that the database is missing, full, closed or stopping.
 * A failure of libpq's own, such as finding no primary, has no SQLSTATE.
 */
static bool
was_refused(const char *message)
{
	static const char *const excuses[] = {"3D", "53", "55", "57"};

	while ((message = next_sqlstate(message)) != NULL)
	{
		bool excused = false;

		for (size_t i = 0; i < lengthof(excuses); i++)
			excused |= strncmp(message, excuses[i], 2) == 0;
		if (!excused)
			return true;
	}
	return false;
}

/*
 * Returns a connection for the request's session, or NULL with an error in the
 * reply.  A refusal ends the session.
 *
 * libpq's messages name hosts, roles and rules of pg_hba.conf, so they go to
 * the log, and to no browser but that of the token's holder.
 */
PGconn *
rq_database_connect(Request *request)
{
	Session *session = request->session;
	bool by_password = session->password != NULL;
	Options options = given;
	PGconn *connection;
	const char *cause;
	bool refused;

	if (by_password)
	{
		assert(session->role[0] != '\0' && session->password[0] != '\0');
		add_option(&options, "user", session->role);
		add_option(&options, "password", session->password);
	}
	connection = connect_verbosely(&options);

	if (PQstatus(connection) != CONNECTION_OK)
	{
		cause = PQerrorMessage(connection);
		refused = was_refused(cause) || PQconnectionNeedsPassword(connection);
	}
	else if (by_password && !PQconnectionUsedPassword(connection))
	{
		cause = "the server did not ask for the password; pg_hba.conf needs "
				"a method such as scram-sha-256 for this connection";
		refused = true;
	}
	else
		return connection;

	rq_note("could not connect as \"%s\": %s", session->role, cause);
	if (refused)
	{
		session->ended = true;
		rq_reply_error(
			&request->reply, MHD_HTTP_UNAUTHORIZED, "refused",
			"the database did not accept that role and password",
			by_password ? NULL : cause,
			"A sign-in counts only if pg_hba.conf makes the server "
			"ask for the password. The console's log has the cause.");
	}
	else if (strstr(cause, ":  3D000:") != NULL)
		rq_reply_error(&request->reply, MHD_HTTP_SERVICE_UNAVAILABLE,
					   "unreachable", "the database does not exist", NULL,
					   "Check the console's option --database.");
	else
		rq_reply_error(&request->reply, MHD_HTTP_SERVICE_UNAVAILABLE,
					   "unreachable", "could not connect to the database",
					   by_password ? NULL : cause,
					   "It may be down or out of connections. The console's "
					   "log has the cause.");
	PQfinish(connection);
	return NULL;
}

/*
 * Whether the server takes connections.  Anyone may ask, so an answer serves
 * all who ask within a second of it.
 */
bool
rq_database_answers(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static int64_t good_until;
	static bool answered;
	bool result;

	pthread_mutex_lock(&lock);
	if (rq_now_ms() >= good_until)
	{
		answered =
			PQpingParams(given.keywords, given.values, true) == PQPING_OK;
		good_until = rq_now_ms() + PING_INTERVAL_MS;
	}
	result = answered;
	pthread_mutex_unlock(&lock);
	return result;
}
