/*
 * keyscan.c
 *		Scans of one key, which start at its floor and raise it.
 *
 * A floor is a position before which a key has only dead index entries; see
 * shared/floors.c.  This file starts a scan there, and scan.c raises the floor
 * when the scan ends.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "compat.h"
#include "shared/xact_state.h"
#include "store/keyscan.h"

uint64
rq_key_hash(int32 queue_id, const text *key)
{
	return hash_bytes_extended((const unsigned char *) VARDATA_ANY(key),
							   (int) VARSIZE_ANY_EXHDR(key), queue_id);
}

/* The scope is the index's first column: the id of a queue, or of a job. */
uint64
rq_floor_tag(RqIndex index, int64 scope, const text *key)
{
	int64 place[] = {MyDatabaseId, rq_catalog.install, index, scope};

	return hash_bytes_extended((const unsigned char *) place, sizeof(place),
							   key ? rq_key_hash(0, key) : 0);
}

/* Scan one key (NULL if the index has none), skipping its known dead rows. */
void
rq_scan_from_floor(RqScan *scan, int64 scope, const text *key)
{
	int64 floor = RQ_ALWAYS;

	Assert(scan->all_rows && scan->which >= RQ_FIRST_FLOORED_INDEX);

	/* Replay lowers no floors. */
	if (!RecoveryInProgress())
	{
		floor = rq_floors_begin_scan(&scan->floor_scan,
									 rq_floor_tag(scan->which, scope, key));
		scan->floored = true;
		scan->floor = scan->own_floor = scan->ceiling = RQ_NEVER;
	}
	scan->last_position = floor;

	rq_scan_equal(scan, 1, Int64GetDatum(scope));
	if (key != NULL)
		rq_scan_equal(scan, 2, PointerGetDatum(key));
	rq_scan_where(scan, scan->nkeys + 1, BTGreaterEqualStrategyNumber,
				  Int64GetDatum(floor));
	scan->exhausted = floor == RQ_NEVER;
}

/* End a scan from a floor before this position. */
void
rq_scan_below(RqScan *scan, int64 position)
{
	rq_scan_where(scan, scan->nkeys, BTLessStrategyNumber,
				  Int64GetDatum(position));
	scan->ceiling = position;
	scan->exhausted = scan->last_position >= position;
}

/* No row of the key comes before this; RQ_NEVER if it is known to have none. */
int64
rq_key_floor(RqIndex index, int32 queue_id, const text *key)
{
	return rq_floors_peek(rq_floor_tag(index, queue_id, key));
}

static void
find_upcoming(RqIndex index, int32 queue_id, const text *key, int64 after,
			  RqUpcoming *upcoming)
{
	int64 position = after;
	RqScan scan;

	rq_scan_open(&scan, index);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
	rq_scan_equal(&scan, 2, PointerGetDatum(key));
	rq_scan_where(&scan, 3, BTGreaterStrategyNumber, Int64GetDatum(after));

	upcoming->count = 1;
	upcoming->positions[0] = after;
	while (position != RQ_NEVER && upcoming->count < RQ_MAX_UPCOMING)
	{
		if (!rq_scan_next_entry(&scan, ForwardScanDirection, &position))
			position = RQ_NEVER;
		upcoming->positions[upcoming->count++] = position;
	}
	rq_scan_close(&scan);
}

/*
 * This transaction, at its top level, has deleted a key's row at this position
 * for good.  If that was the first, move the floor to the next.
 */
void
rq_key_step_floor(RqIndex index, int32 queue_id, const text *key,
				  int64 position)
{
	uint64 tag = rq_floor_tag(index, queue_id, key);
	RqFloorScan scan;
	RqUpcoming upcoming;

	if (rq_floors_begin_scan(&scan, tag) != position)
		return;
	if (!rq_floors_step(&scan, position, NULL))
	{
		find_upcoming(index, queue_id, key, position, &upcoming);
		rq_floors_step(&scan, position, &upcoming);
	}
	rq_xact_at_commit(rq_floors_promote, (int64) tag);
}
