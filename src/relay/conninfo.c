/*
 * conninfo.c
 *		Connecting with the user's options, and the relay's defaults for the rest.
 *
 * libpq lets an option that a program passes win over service files and the
 * environment, and has no way to pass a mere default.  So before each
 * connection libpq is asked what the user's options come to, and a default is
 * passed only where the answer leaves the option open.
 */
#include <stdio.h>
#include <string.h>

#include "conninfo.h"
#include "relay.h"

/*
 * Returns the options that the string, its service and the environment give.
 *
 * Only a connection object resolves all three.  An sslmode that does not exist
 * makes this one fail before it looks up any host, and the password keeps it
 * from reading the password file.
 */
static PQconninfoOption *
resolve_options(const char *conninfo)
{
	const char *keywords[] = {"dbname", "sslmode", "password", NULL};
	const char *values[] = {conninfo, "do-not-connect", "unused", NULL};
	PGconn *connection = PQconnectStartParams(keywords, values, true);
	PQconninfoOption *options = PQconninfo(connection);

	if (options == NULL)
		rq_die("out of memory");
	PQfinish(connection);
	return options;
}

/* Whether the option has a value other than the one that is built into libpq. */
static bool
is_chosen(const PQconninfoOption *option, const char *keyword)
{
	for (; option->keyword != NULL; option++)
		if (strcmp(option->keyword, keyword) == 0)
			return option->val != NULL &&
				   (option->compiled == NULL ||
					strcmp(option->val, option->compiled) != 0);
	return false;
}

/* The caller checks the status of the result.  conninfo may be NULL. */
PGconn *
rq_conninfo_connect(const char *conninfo, const char *route_name)
{
	char name[64];
	const char *defaults[][2] = {
		{"fallback_application_name", name},
		/* Every route writes, so among several hosts only the primary will do. */
		{"target_session_attrs", "read-write"},
		/* These bound the wait for a server that has silently gone. */
		{"connect_timeout", "10"},
		{"keepalives_idle", "30"},
		{"keepalives_interval", "10"},
		{"tcp_user_timeout", "60000"}};
	const char *keywords[lengthof(defaults) + 3] = {0};
	const char *values[lengthof(defaults) + 3] = {0};
	PQconninfoOption *options = resolve_options(conninfo);
	int count = 0;

	(void) snprintf(name, sizeof(name), PROGRAM " %s", route_name);
	for (size_t i = 0; i < lengthof(defaults); i++)
		if (!is_chosen(options, defaults[i][0]))
		{
			keywords[count] = defaults[i][0];
			values[count++] = defaults[i][1];
		}
	PQconninfoFree(options);

	/* The last value wins, and the relay can only speak UTF-8. */
	keywords[count] = "dbname";
	values[count++] = conninfo;
	keywords[count] = "client_encoding";
	values[count] = "UTF8";
	return PQconnectdbParams(keywords, values, true);
}
