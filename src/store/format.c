/*
 * format.c
 *		Whether the library can work with the SQL objects of a database.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "store/columns.h"
#include "store/format.h"

/*
 * The number that the function stored_format returns.  It is read from the
 * function's text, because there may be no snapshot to run it with.
 */
static int
stored_format(Oid schema)
{
	HeapTuple function = SearchSysCache3(
		PROCNAMEARGSNSP, CStringGetDatum("stored_format"),
		PointerGetDatum(buildoidvector(NULL, 0)), ObjectIdGetDatum(schema));
	bool isnull;
	char *body;

	if (!HeapTupleIsValid(function))
		return 1;
	body = TextDatumGetCString(SysCacheGetAttr(PROCNAMEARGSNSP, function,
											   Anum_pg_proc_prosrc, &isnull));
	ReleaseSysCache(function);
	return pg_strtoint32(body + strcspn(body, "0123456789"));
}

/* "version" is that of the extension in this schema, for the message. */
void
rq_format_check(Oid schema, const char *version)
{
	int format = stored_format(schema);

	if (format != RQ_STORED_FORMAT)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"the retry_queue library is version %s, but this database has version %s of the extension",
				RQ_VERSION, version),
			errdetail(
				"The library reads format %d, and the database has format %d.",
				RQ_STORED_FORMAT, format),
			format < RQ_STORED_FORMAT
				? errhint("Run ALTER EXTENSION retry_queue UPDATE.")
				: errhint("Restart the server with the newer library."));
}
