/*
 * selection.c
 *		Which jobs a search or a bulk action is about.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "utils/builtins.h"

#include "store/error_pattern.h"
#include "store/events.h"
#include "store/find.h"
#include "store/selection.h"

static bool
has_text(const RqJob *job, RqJobText which, const text *wanted)
{
	return wanted == NULL || rq_keys_equal(rq_job_text(job, which), wanted);
}

static bool
has_error(const RqSelection *selection, const RqJob *job)
{
	const char *sqlstate;
	text *error;

	if (selection->error_like == NULL && selection->error_pattern == NULL &&
		selection->sqlstate == NULL)
		return true;
	if ((error = rq_job_text(job, RQ_LAST_ERROR)) == NULL)
		return false;

	if (selection->error_like != NULL &&
		!DatumGetBool(DirectFunctionCall2Coll(
			textlike, C_COLLATION_OID, PointerGetDatum(error),
			PointerGetDatum(selection->error_like))))
		return false;
	if (selection->error_pattern != NULL &&
		strcmp(rq_error_pattern(VARDATA_ANY(error),
								(int) VARSIZE_ANY_EXHDR(error)),
			   selection->error_pattern) != 0)
		return false;
	return selection->sqlstate == NULL ||
		   ((sqlstate = rq_events_last_sqlstate(job)) != NULL &&
			strcmp(sqlstate, selection->sqlstate) == 0);
}

static bool
has_payload(const RqJob *job, const Jsonb *part)
{
	return part == NULL ||
		   DatumGetBool(DirectFunctionCall2(
			   jsonb_contains, JsonbPGetDatum(rq_job_payload(job)),
			   PointerGetDatum(part)));
}

/* The tests that may read other tables come last.  They leave memory allocated. */
bool
rq_selection_includes(const RqSelection *selection, const RqListed *listed)
{
	const RqJob *job = listed->job;
	TimestampTz time = rq_listed_time(listed);

	return (selection->statuses & RQ_STATUS_BIT(listed->status)) != 0 &&
		   time >= selection->since && time < selection->until &&
		   (selection->ids == NULL ||
			rq_job_ids_include(selection->ids, selection->nids,
							   job->form->id)) &&
		   has_text(job, RQ_TENANT, selection->tenant) &&
		   has_text(job, RQ_KEY, selection->key) &&
		   has_error(selection, job) &&
		   has_payload(job, selection->payload_contains);
}
