/*
 * search.c
 *		Finding jobs of any number of queues in order of time, with bounded work.
 *
 * A job's position is (finished_at, id) in history, and otherwise (claim_at, id).  No
 * one index has that order, so a search merges ranges of several (see ranges.c), which
 * search_plan.c chooses.  One heap holds the ranges, each at the position of its next
 * entry, and the jobs that have been read but whose turn has not come.
 *
 * Invariant: each selected job after search->position is in the heap, or in a range that
 * is.  It may be in two, and is passed over the second time.  So a search can stop at any
 * point, and another can go on from that position.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "policy/tenant_id.h"
#include "shared/pool.h"
#include "shared/steady_clock.h"
#include "store/listing.h"
#include "store/search_state.h"
#include "store/tenants.h"

/*
 * However short the timeout, a search does this much: a unit is an index entry, a job,
 * or BYTES_PER_UNIT of data.  So a small one is complete even on a busy machine.
 */
#define MIN_WORK 3000
#define BYTES_PER_UNIT 8192

/* How many entries that are in no order may be read at the start. */
#define MAX_GATHERED 10000

/* More jobs than this with one time are read by lane, where they are in order. */
#define MAX_TIED_TIMERS 8

/* Jobs that were read together.  Their memory is freed with the last of them. */
typedef struct RqSearchBatch
{
	MemoryContext context;
	int users;
} Batch;

/* An element of the heap: a job if it has a batch, and otherwise a range. */
typedef struct Element
{
	pairingheap_node node;
	RqPosition position;
	Batch *batch;
	union
	{
		RqListed listed;
		RqRange range;
	};
} Element;

static int
compare_elements(const pairingheap_node *a, const pairingheap_node *b,
				 void *reader)
{
	RqPosition left = pairingheap_const_container(Element, node, a)->position;
	RqPosition right = pairingheap_const_container(Element, node, b)->position;

	return rq_range_precedes(reader, left, right) -
		   rq_range_precedes(reader, right, left);
}

/* "after" is NULL to begin at the very start.  Say in which queues next. */
RqSearch *
rq_search_begin(Snapshot snapshot, const RqSelection *selection,
				ScanDirection direction, const RqPosition *after)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue search", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	RqSearch *search = palloc(sizeof(RqSearch));

	*search = (RqSearch){
		.selection = selection,
		.reader = {snapshot, direction, rq_tenant_named(selection->tenant),
				   context},
		.lane_index = selection->tenant ? RQ_JOB_BY_TENANT : RQ_JOB_BY_LANE,
		.now = GetCurrentTimestamp(),
		.worker_jobs = rq_pool_worker_jobs_in(snapshot),
		.heap = pairingheap_allocate(compare_elements, &search->reader),
		.deadline = RQ_NEVER,
		.scratch = AllocSetContextCreate(context, "retry_queue job",
										 ALLOCSET_DEFAULT_SIZES),
		.caller = caller};
	search->start = search->position =
		after ? *after
			  : rq_range_start_of(
					&search->reader,
					ScanDirectionIsForward(direction) ? RQ_ALWAYS : RQ_NEVER);
	MemoryContextSwitchTo(caller);
	return search;
}

static void
release_batch(RqSearch *search)
{
	Batch *batch = search->batch;

	search->batch = NULL;
	if (batch != NULL && --batch->users == 0)
		MemoryContextDelete(batch->context);
}

static void
add_job(RqSearch *search, RqListed listed, TimestampTz at)
{
	RqPosition position = {at, listed.job->form->id};
	Element *element;

	if (!rq_search_wants(search, RQ_STATUS_BIT(listed.status)) ||
		!rq_range_precedes(&search->reader, search->position, position))
		return;

	listed.job->snapshot = search->reader.snapshot;
	element = palloc(sizeof(Element));
	*element = (Element){
		.position = position, .batch = search->batch, .listed = listed};
	search->batch->users++;
	pairingheap_add(search->heap, &element->node);
}

/* Add the jobs of the entry that a scan is at, if any are of that queue. */
static void
read_entry(RqSearch *search, RqScan *scan, int32 queue_id)
{
	bool is_history = rq_index_table(scan->which) == RQ_TABLE_HISTORY;
	MemoryContext old;

	if (!rq_scan_entry_row(scan) ||
		(is_history ? !rq_search_wants(search,
									   RQ_STATUS_BIT(rq_history_outcome(scan)))
					: rq_job_form(scan)->queue_id != queue_id))
		return;

	if (search->batch == NULL)
	{
		MemoryContext context =
			AllocSetContextCreate(search->reader.context, "retry_queue jobs",
								  ALLOCSET_DEFAULT_SIZES);

		search->batch = MemoryContextAlloc(context, sizeof(Batch));
		*search->batch = (Batch){context, 1};
	}

	old = MemoryContextSwitchTo(search->batch->context);
	if (is_history)
	{
		RqPack pack;

		rq_history_read(scan, &pack);
		for (int i = 0;
			 i < pack.njobs && rq_listing_shows_pack(&pack, search->now); i++)
			add_job(search, rq_listed_finished(&pack, i), pack.finished_at);
	}
	else
		add_job(search,
				rq_listed_unfinished(rq_job_copy(scan), search->worker_jobs,
									 search->now),
				rq_job_form(scan)->claim_at);
	MemoryContextSwitchTo(old);
}

static int64
units_in(MemoryContext context)
{
	return (int64) ((MemoryContextMemAllocated(context, false) +
					 BYTES_PER_UNIT - 1) /
					BYTES_PER_UNIT);
}

/* Read a whole scan.  Returns false if that has turned out to be too much. */
bool
rq_search_gather(RqSearch *search, RqScan *scan, int32 queue_id)
{
	int64 unused;

	while (rq_scan_next_entry(scan, ForwardScanDirection, &unused))
	{
		if (search->gathered++ +
				(search->batch ? units_in(search->batch->context) : 0) >=
			MAX_GATHERED)
			return false;
		CHECK_FOR_INTERRUPTS();
		read_entry(search, scan, queue_id);
	}
	return true;
}

void
rq_search_add_range(RqSearch *search, RqRange range)
{
	Element *element =
		MemoryContextAlloc(search->reader.context, sizeof(Element));

	*element = (Element){.range = range};
	if (range.low <= range.high &&
		rq_range_start(&search->reader, &element->range, search->position))
	{
		element->position = element->range.next;
		pairingheap_add(search->heap, &element->node);
	}
	else
		pfree(element);
}

/* To ask which lanes have entries is quicker than to try them all. */
void
rq_search_add_claimable_lanes(RqSearch *search, int32 queue_id,
							  TimestampTz low, TimestampTz high)
{
	static const int first_lanes[] = {0, RQ_FIRST_TENANT_LANE};

	for (size_t i = 0; i < lengthof(first_lanes); i++)
	{
		int last = first_lanes[i] + RQ_PRIORITIES - 1;
		RqRange range = {search->lane_index, queue_id, first_lanes[i], low,
						 high};

		for (; rq_range_find_lane(&search->reader, &range, last); range.part++)
			rq_search_add_range(search, range);
	}
}

void
rq_search_set_timeout(RqSearch *search, int64 timeout)
{
	search->deadline = rq_steady_clock() + timeout;
}

/* Leave the jobs at a timer range's present time to the lanes, and go past them. */
static bool
pass_tie(RqSearch *search, RqRange *range)
{
	TimestampTz at = range->next.at;

	rq_search_add_claimable_lanes(search, range->queue_id, at, at);
	return !TIMESTAMP_NOT_FINITE(at) &&
		   rq_range_start(&search->reader, range,
						  rq_range_start_of(&search->reader,
											at + search->reader.direction));
}

/* Read the entries at an element's position.  Returns false if its range has no more. */
static bool
read_range(RqSearch *search, Element *element)
{
	RqRange *range = &element->range;
	RqScan *scan = rq_range_entry(&search->reader, range);
	bool more = scan != NULL;

	for (int n = 1; more && !rq_range_precedes(&search->reader,
											   element->position, range->next);
		 n++)
	{
		if (range->index == RQ_JOB_BY_TIMER && n > MAX_TIED_TIMERS)
			return pass_tie(search, range);
		read_entry(search, scan, range->queue_id);
		more = rq_range_step(&search->reader, range);
	}
	return more;
}

/* Until it is past its start, a search only reads again what an earlier one has. */
static void
count_work(RqSearch *search, MemoryContext used)
{
	if (rq_range_precedes(&search->reader, search->start, search->position))
		search->work += units_in(used);
}

static void
advance_range(RqSearch *search, Element *element)
{
	RqPosition before = element->position;

	/* The job at the range's own position has not been looked at yet. */
	if (before.id != rq_range_start_of(&search->reader, before.at).id)
		before.id -= search->reader.direction;
	if (rq_range_precedes(&search->reader, search->position, before))
		search->position = before;

	if (read_range(search, element))
	{
		element->position = element->range.next;
		pairingheap_add(search->heap, &element->node);
	}
	if (search->batch != NULL)
		count_work(search, search->batch->context);
}

/*
 * The next selected job, or NULL if there is none or the time is up.  This switches to a
 * memory context whose contents, like the job, last until the next call.
 */
const RqListed *
rq_search_next(RqSearch *search)
{
	MemoryContextSwitchTo(search->scratch);
	for (;;)
	{
		Element *element;

		CHECK_FOR_INTERRUPTS();
		count_work(search, search->scratch);
		MemoryContextReset(search->scratch);
		release_batch(search);
		if (rq_search_is_complete(search) ||
			(search->work >= MIN_WORK &&
			 rq_steady_clock() >= search->deadline))
			return NULL;

		element = pairingheap_container(
			Element, node, pairingheap_remove_first(search->heap));
		search->batch = element->batch;
		if (element->batch == NULL)
			advance_range(search, element);
		else if (rq_range_precedes(&search->reader, search->position,
								   element->position))
		{
			search->position = element->position;
			if (rq_selection_includes(search->selection, &element->listed))
				return &element->listed;
		}
	}
}

/* That of the job which was just returned, or after NULL, how far the search has come. */
RqPosition
rq_search_position(const RqSearch *search)
{
	return search->position;
}

bool
rq_search_is_complete(const RqSearch *search)
{
	return pairingheap_is_empty(search->heap);
}

/* This goes back to the memory context in which the search began. */
void
rq_search_end(RqSearch *search)
{
	MemoryContextSwitchTo(search->caller);
	rq_range_reader_end(&search->reader);
	MemoryContextDelete(search->reader.context);
}
