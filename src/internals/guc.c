/*
 * guc.c
 *		Which of the server's settings this transaction has changed.
 *
 * No hook sees a call of set_config.  But a setting that has been changed has a
 * stack of the values to restore, even if it has been set back since.
 */
#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/guc_tables.h"
#include "utils/memutils.h"

#include "compat.h"
#include "internals/guc.h"

RQ_READ_AGAINST(18, "guc.c");

/* Settings with a dot in their names are applications' and extensions'. */
static List *
settings_other_than(const char *const *names, int count)
{
	int nsettings;
	struct config_generic **settings = rq_get_guc_variables(&nsettings);
	List *others = NIL;

	for (int i = 0; i < nsettings; i++)
	{
		bool other = settings[i]->context >= PGC_SUSET &&
					 strchr(settings[i]->name, '.') == NULL;

		for (int n = 0; other && n < count; n++)
			other = strcmp(settings[i]->name, names[n]) != 0;
		if (other)
			others = lappend(others, settings[i]);
	}
	return others;
}

/* The names must be the same in each call. */
bool
rq_guc_changed_other_than(const char *const *names, int count)
{
	static List *watched;
	ListCell *cell;

	if (watched == NIL)
	{
		MemoryContext old = MemoryContextSwitchTo(TopMemoryContext);

		watched = settings_other_than(names, count);
		MemoryContextSwitchTo(old);
	}
	foreach (cell, watched)
		if (((struct config_generic *) lfirst(cell))->stack != NULL)
			return true;
	return false;
}
