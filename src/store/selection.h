/*
 * selection.h
 *		Which jobs a search or a bulk action is about.
 */
#ifndef RQ_SELECTION_H
#define RQ_SELECTION_H

#include "store/listed.h"

/* A job must meet every condition.  A NULL pointer sets none. */
typedef struct RqSelection
{
	uint32 statuses;
	TimestampTz since; /* included; see rq_listed_time */
	TimestampTz until; /* excluded */
	const text *tenant;
	const text *key;
	const text *error_like;
	const char *error_pattern;
	const char *sqlstate; /* of its last failure */
	const Jsonb *payload_contains;
	const int64 *ids; /* in order */
	int nids;

	int64 max_jobs; /* for whoever collects the jobs to heed */
} RqSelection;

static inline RqSelection
rq_selection_of(uint32 statuses)
{
	return (RqSelection){statuses, RQ_ALWAYS, RQ_NEVER,
						 .max_jobs = PG_INT64_MAX};
}

extern bool rq_selection_includes(const RqSelection *selection,
								  const RqListed *listed);

#endif /* RQ_SELECTION_H */
