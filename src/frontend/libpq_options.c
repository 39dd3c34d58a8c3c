/*
 * libpq_options.c
 *		Finding out what the user's connection options come to.
 *
 * libpq lets an option that a program passes win over service files and the
 * environment, and has no way to pass a mere default.  So a program first asks
 * here, and passes its default only where the answer leaves the option open.
 */
#include <string.h>

#include "frontend.h"
#include "libpq_options.h"

/*
 * Returns the options that the string, its service and the environment give.
 *
 * Only a connection object resolves all three.  An sslmode that does not exist
 * makes this one fail before it looks up any host, and the password keeps it
 * from reading the password file.
 */
PQconninfoOption *
rq_options_resolve(const char *conninfo)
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

/* The option's value, or NULL if it has only the one that is built into libpq. */
const char *
rq_options_chosen(const PQconninfoOption *options, const char *keyword)
{
	for (const PQconninfoOption *o = options; o->keyword != NULL; o++)
		if (strcmp(o->keyword, keyword) == 0 && o->val != NULL &&
			(o->compiled == NULL || strcmp(o->val, o->compiled) != 0))
			return o->val;
	return NULL;
}
