/*
 * suspended.c
 *		Finding the suspended jobs whose time has passed.
 *
 * A suspended job's place in its lane is its timeout.  Most are woken long before
 * that, and leave dead index entries, so the lane has a floor of its own (see
 * shared/floors.c), which rq_jobs_insert lowers.  It also spares a queue with no such
 * jobs any scan.
 */
#include "postgres.h"

#include "store/suspended.h"

/*
 * The queue's suspended jobs whose timeout has come, up to so many that nobody
 * holds.  Only their fixed columns are copied, as RqJobForms.  *next is set to the
 * timeout of the first that is left out, or to an earlier time.
 */
List *
rq_suspended_overdue(int32 queue_id, TimestampTz now, int most,
					 TimestampTz *next)
{
	uint64 tag = rq_floor_tag(RQ_JOB_BY_LANE, queue_id, NULL);
	int64 floor = RQ_NEVER;
	int64 own_floor = RQ_NEVER;
	List *overdue = NIL;
	RqFloorScan floor_scan;
	RqScan scan;

	*next = rq_floors_peek(tag);
	if (*next > now)
		return NIL;

	rq_scan_open(&scan, RQ_JOB_BY_LANE);
	scan.show_gone = true;
	rq_scan_in_lane(&scan, queue_id, RQ_LANE_SUSPENDED);
	rq_scan_between(&scan, 3, rq_floors_begin_scan(&floor_scan, tag),
					RQ_NEVER - 1);

	*next = RQ_NEVER;
	while (*next == RQ_NEVER && rq_scan_next(&scan))
	{
		const RqJobForm *form = rq_job_form(&scan);

		if (scan.tuple_status == RQ_TUPLE_GONE)
			continue;
		floor = Min(floor, form->claim_at);
		if (scan.tuple_status == RQ_TUPLE_SELF_DELETED)
			continue;
		own_floor = Min(own_floor, form->claim_at);

		if (form->claim_at > now || most == 0)
			*next = form->claim_at > now ? form->claim_at : RQ_ALWAYS;
		else if (scan.tuple_status != RQ_TUPLE_INSERTING)
		{
			overdue = lappend(overdue, memcpy(palloc(sizeof(RqJobForm)), form,
											  RQ_JOB_FORM_SIZE));
			most -= scan.tuple_status == RQ_TUPLE_LIVE;
		}
	}
	rq_scan_close(&scan);
	rq_floors_end_scan(&floor_scan, floor, own_floor);
	return overdue;
}
