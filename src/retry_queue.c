/*
 * retry_queue.c
 *		Loading the library.  docs/architecture.md shows how the parts fit.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "api/stored_options.h"
#include "compat.h"
#include "handler/search_path.h"
#include "process/hooks.h"
#include "process/launcher.h"
#include "shared/settings.h"
#include "shared/shmem.h"
#include "shared/xact_end.h"

PG_MODULE_MAGIC;

void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
	{
		/* pg_upgrade loads the library only to check that it is there. */
		if (IsBinaryUpgrade)
			return;
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("retry_queue must be loaded when the server starts"),
			errhint(
				"Add the line shared_preload_libraries = 'retry_queue' to postgresql.conf, and restart the server."));
	}

	rq_settings_define();
	rq_search_path_note_server_start();
	rq_shmem_install();
	rq_xact_install();
	rq_schedule_reader = rq_stored_options_read;
	if (!IsBinaryUpgrade)
	{
		rq_hooks_install();
		rq_launcher_register();
	}
}
