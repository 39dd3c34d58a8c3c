/*
 * sequence.c
 *		Taking values from a sequence without changing lastval() or currval().
 *
 * nextval remembers its sequence in a variable that is private to the server,
 * so a trigger that enqueued would change what the application's lastval()
 * returns.  This file advances the sequence's page itself, by one each time.
 *
 * It keeps the server's protocol, and so can be mixed with nextval and setval.
 * The page is changed under its exclusive buffer lock, which puts all callers in
 * one order.  Invariant: a value is handed out only if WAL written since the last
 * checkpoint began shows the sequence at that value or beyond; log_cnt is the
 * number of further values for which that holds.  So neither recovery nor a
 * promoted standby repeats a value that a committed transaction has used.
 *
 * The server never leaves log_cnt above SERVER_RESERVE, and we stop before it
 * falls that low.  So rq_sequence_try_next fails after anyone has set the
 * sequence, and its caller gets to check the new position.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/pg_sequence.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "internals/sequence.h"

RQ_READ_AGAINST(18, "commands/sequence.c");

#define SERVER_RESERVE 32
#define OUR_RESERVE 512

typedef struct OpenSequence
{
	Relation relation;
	Buffer buffer;
	Page page;
	Form_pg_sequence_data data;
} OpenSequence;

static inline void
lock_page(OpenSequence *open)
{
	Assert(open->relation->rd_rel->relkind == RELKIND_SEQUENCE);

	open->buffer = ReadBuffer(open->relation, 0);
	LockBuffer(open->buffer, BUFFER_LOCK_EXCLUSIVE);
	open->page = BufferGetPage(open->buffer);

	{
		HeapTupleHeader tuple = (HeapTupleHeader) PageGetItem(
			open->page, PageGetItemId(open->page, FirstOffsetNumber));

		open->data = (Form_pg_sequence_data) ((char *) tuple + tuple->t_hoff);
	}
}

/* As with nextval, the relation stays locked until the transaction ends. */
static inline void
close_sequence(OpenSequence *open)
{
	UnlockReleaseBuffer(open->buffer);
	relation_close(open->relation, NoLock);
}

static inline int64
last_value(const OpenSequence *open)
{
	return open->data->last_value - (open->data->is_called ? 0 : 1);
}

/* Take the next value.  Returns false if rq_sequence_reserve is needed first. */
bool
rq_sequence_try_next(Oid sequence, int64 *value)
{
	OpenSequence open = {relation_open(sequence, RowExclusiveLock)};
	bool reserved;

	lock_page(&open);

	/* First, so that a checkpoint that begins after the test writes the page. */
	MarkBufferDirty(open.buffer);
	reserved = open.data->log_cnt > SERVER_RESERVE + 1 &&
			   (PageGetLSN(open.page) > GetRedoRecPtr() ||
				!RelationNeedsWAL(open.relation));
	if (reserved)
	{
		*value = open.data->last_value = last_value(&open) + 1;
		open.data->is_called = true;
		open.data->log_cnt--;
	}
	close_sequence(&open);
	return reserved;
}

static int64
maximum_of(Oid sequence)
{
	HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(sequence));
	int64 maximum;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for sequence %u", sequence);
	maximum = ((Form_pg_sequence) GETSTRUCT(tuple))->seqmax;
	ReleaseSysCache(tuple);
	return maximum;
}

/*
 * Move the sequence up to greatest_used if it is behind, and log a run of the
 * values that follow.  This takes none of them.
 */
void
rq_sequence_reserve(Oid sequence, int64 greatest_used)
{
	OpenSequence open = {relation_open(sequence, RowExclusiveLock)};
	int64 limit = maximum_of(sequence) - OUR_RESERVE;
	FormData_pg_sequence_data after;

	/* A transaction with an id flushes its WAL when it commits. */
	(void) GetTopTransactionId();

	lock_page(&open);
	if (Max(last_value(&open), greatest_used) > limit)
		ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
				errmsg("sequence \"%s\" has run out of values",
					   RelationGetRelationName(open.relation)));

	START_CRIT_SECTION();
	MarkBufferDirty(open.buffer);
	if (last_value(&open) < greatest_used)
	{
		open.data->last_value = greatest_used;
		open.data->is_called = true;
	}
	after = *open.data;

	/* The logged page is as it will be when the whole run is taken. */
	open.data->last_value = last_value(&open) + OUR_RESERVE;
	open.data->is_called = true;
	open.data->log_cnt = 0;
	if (RelationNeedsWAL(open.relation))
		log_newpage_buffer(open.buffer, true);

	open.data->last_value = after.last_value;
	open.data->is_called = after.is_called;
	open.data->log_cnt = OUR_RESERVE;
	END_CRIT_SECTION();
	close_sequence(&open);
}

/* The value before the next one. */
int64
rq_sequence_last(Oid sequence)
{
	OpenSequence open = {relation_open(sequence, AccessShareLock)};
	int64 value;

	lock_page(&open);
	value = last_value(&open);
	close_sequence(&open);
	return value;
}

/* Has nobody set the sequence, nor a crash reset it, since our reservation? */
bool
rq_sequence_is_reserved(Oid sequence)
{
	OpenSequence open = {relation_open(sequence, AccessShareLock)};
	bool reserved;

	lock_page(&open);
	reserved = open.data->log_cnt > SERVER_RESERVE;
	close_sequence(&open);
	return reserved;
}
