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

#include "conninfo.h"
#include "frontend/libpq_options.h"

/*
 * Returns the options of a connection string, URI or database name, as bytes
 * that do not depend on how they were spelled.  conninfo may be NULL.
 */
Buffer
rq_conninfo_options(const char *conninfo)
{
	PQconninfoOption *options =
		PQconninfoParse(conninfo != NULL ? conninfo : "", NULL);
	Buffer bytes = {0};

	rq_buffer_reset(&bytes);
	if (options == NULL)
		rq_buffer_printf(&bytes, "dbname=%s%c", conninfo, '\0');
	for (const PQconninfoOption *o = options; o != NULL && o->keyword; o++)
		if (o->val != NULL)
			rq_buffer_printf(&bytes, "%s=%s%c", o->keyword, o->val, '\0');
	PQconninfoFree(options);
	return bytes;
}

/* The caller checks the status of the result.  Both arguments may be NULL. */
PGconn *
rq_conninfo_connect(const char *conninfo, const char *route_name)
{
	char name[64] = PROGRAM;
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
	PQconninfoOption *options = rq_options_resolve(conninfo);
	int count = 0;

	if (route_name != NULL)
		(void) snprintf(name, sizeof(name), PROGRAM " %s", route_name);
	for (size_t i = 0; i < lengthof(defaults); i++)
		if (rq_options_chosen(options, defaults[i][0]) == NULL)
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
