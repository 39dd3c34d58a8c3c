/*
 * write.c
 *		Inserting, locking and deleting rows.
 *
 * This is what the executor would do, with its set-up cached for our own
 * indexes.  It fires no triggers, and checks no uniqueness in our indexes, since
 * ids.c never repeats an id and a row is inserted again only after its deletion.
 *
 * A table may have other indexes: a DBA's, or the copy that REINDEX CONCURRENTLY
 * builds.  Their set-up is made for each insertion, as a statement's is, because
 * an access method or an expression may keep pointers and pins in it.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "internals/btree_bulk.h"
#include "internals/tuple.h"
#include "store/keyscan.h"
#include "store/write.h"

#define MAX_ROWS_AT_ONCE 1024

typedef struct Target
{
	Oid relid;
	int floored;	 /* its RqIndex if it has floors, else -1 */
	bool takes_runs; /* may its entries go through btree_bulk.c? */
	IndexInfo *info;
	ExprState *predicate;
} Target;

typedef struct Writer
{
	uint64 version; /* of the catalog */
	EState *estate; /* all the rest is in its memory context */
	List *targets;
	List *other_indexes; /* their OIDs */
	TupleTableSlot *slots[MAX_ROWS_AT_ONCE];
} Writer;

static Writer writers[RQ_TABLES];

static Target *
make_target(Oid relid, EState *estate)
{
	Relation index = index_open(relid, RowExclusiveLock);
	Target *target = palloc(sizeof(Target));

	target->relid = relid;
	target->info = BuildIndexInfo(index);
	target->predicate = ExecPrepareQual(target->info->ii_Predicate, estate);
	target->floored = -1;
	for (int i = RQ_FIRST_FLOORED_INDEX; i < RQ_INDEXES; i++)
		if (rq_catalog.indexes[i] == relid)
			target->floored = i;

	/* A floor must be lowered after its entry is in, not before. */
	target->takes_runs = target->floored < 0 && rq_btree_bulk_suits(index);
	index_close(index, NoLock);
	return target;
}

/* Is it one of ours, or as plain: a B-tree that runs no code of a user's? */
static bool
can_cache(Oid relid)
{
	Relation index;
	bool plain;

	for (int i = 0; i < RQ_INDEXES; i++)
		if (rq_catalog.indexes[i] == relid)
			return true;

	index = index_open(relid, RowExclusiveLock);
	plain = index->rd_rel->relam == BTREE_AM_OID &&
			!index->rd_index->indisunique &&
			!index->rd_index->indisexclusion &&
			RelationGetIndexExpressions(index) == NIL &&
			RelationGetIndexPredicate(index) == NIL;
	index_close(index, NoLock);
	return plain;
}

static Writer *
writer_for(RqTable table, Relation relation)
{
	Writer *writer = &writers[table];
	MemoryContext old;
	ListCell *cell;

	if (writer->version == rq_catalog.version)
		return writer;

	if (writer->estate != NULL)
		MemoryContextDelete(writer->estate->es_query_cxt);
	memset(writer, 0, sizeof(Writer));

	old = MemoryContextSwitchTo(CacheMemoryContext);
	writer->estate = CreateExecutorState();
	MemoryContextSwitchTo(writer->estate->es_query_cxt);
	foreach (cell, RelationGetIndexList(relation))
	{
		Oid relid = lfirst_oid(cell);
		Target *target;

		if (!can_cache(relid))
		{
			writer->other_indexes = lappend_oid(writer->other_indexes, relid);
			continue;
		}

		/* Lower floors last: a rebuilt index may take over at any moment. */
		target = make_target(relid, writer->estate);
		writer->targets = target->floored >= 0
							  ? lappend(writer->targets, target)
							  : lcons(target, writer->targets);
	}
	MemoryContextSwitchTo(old);

	writer->version = rq_catalog.version;
	return writer;
}

static TupleTableSlot *
slot_of(Writer *writer, RqTable table, int number)
{
	if (writer->slots[number] == NULL)
	{
		MemoryContext old =
			MemoryContextSwitchTo(writer->estate->es_query_cxt);

		writer->slots[number] =
			MakeSingleTupleTableSlot(rq_table_desc(table), &TTSOpsHeapTuple);
		MemoryContextSwitchTo(old);
	}
	return writer->slots[number];
}

static void
lower_floor(const Target *target, const Datum *values)
{
	int ncolumns = target->info->ii_NumIndexKeyAttrs;
	text *key = ncolumns == 3 ? DatumGetTextPP(values[1]) : NULL;

	rq_floors_lower(
		rq_floor_tag(target->floored, DatumGetInt64(values[0]), key),
		DatumGetInt64(values[ncolumns - 1]));
}

static bool
covers(const Target *target, TupleTableSlot *slot, ExprContext *econtext)
{
	HeapTuple tuple = ((HeapTupleTableSlot *) slot)->tuple;

	/* FormIndexDatum needs this too, for an expression. */
	econtext->ecxt_scantuple = slot;

	if (target->relid == rq_catalog.indexes[RQ_JOB_BY_TENANT])
		return !rq_tuple_is_null(tuple, Anum_job_tenant);

	/* An index with floors has no NULLs, which is quicker to test. */
	if (target->floored >= 0 &&
		rq_tuple_is_null(tuple, target->info->ii_IndexAttrNumbers[1]))
		return false;
	return ExecQual(target->predicate, econtext);
}

static void
insert_index_entries(Writer *writer, Relation heap, Target *target, int nrows)
{
	ExprContext *econtext = GetPerTupleExprContext(writer->estate);
	bool in_runs = target->takes_runs && nrows >= RQ_MIN_LEAF_RUN;
	IndexTuple entries[MAX_ROWS_AT_ONCE];
	int nentries = 0;
	Relation index = NULL;

	for (int i = 0; i < nrows; i++)
	{
		TupleTableSlot *slot = writer->slots[i];
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];

		if (!covers(target, slot, econtext))
			continue;
		if (index == NULL)
			index = index_open(target->relid, RowExclusiveLock);

		/* Not cached, since becoming ready need not invalidate the table. */
		if (!index->rd_index->indisready)
			break;

		FormIndexDatum(target->info, slot, writer->estate, values, nulls);
		if (in_runs)
		{
			entries[nentries] =
				index_form_tuple(RelationGetDescr(index), values, nulls);
			entries[nentries++]->t_tid = slot->tts_tid;
		}
		else
			index_insert(index, values, nulls, &slot->tts_tid, heap,
						 UNIQUE_CHECK_NO, false, target->info);
		if (target->floored >= 0)
			lower_floor(target, values);
	}
	if (nentries > 0)
		rq_btree_bulk_insert(index, heap, entries, nentries);
	while (nentries > 0)
		pfree(entries[--nentries]);
	if (index != NULL)
		index_close(index, NoLock);
}

static void
insert_into_other_index(Writer *writer, Relation heap, Oid relid, int nrows)
{
	EState *estate = CreateExecutorState();
	MemoryContext old = MemoryContextSwitchTo(estate->es_query_cxt);
	ExprContext *econtext = GetPerTupleExprContext(estate);
	Relation index = index_open(relid, RowExclusiveLock);
	IndexInfo *info = BuildIndexInfo(index);
	ExprState *predicate = ExecPrepareQual(info->ii_Predicate, estate);

	/* The copy of one of our primary keys is at first invalid, then primary. */
	bool unique = info->ii_Unique && index->rd_index->indisvalid &&
				  !index->rd_index->indisprimary;

	/* A worker may have no active snapshot, which a function may need. */
	PushActiveSnapshot(rq_fresh_snapshot());
	for (int i = 0; i < nrows && info->ii_ReadyForInserts; i++)
	{
		TupleTableSlot *slot = writer->slots[i];
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];

		ResetExprContext(econtext);
		econtext->ecxt_scantuple = slot;
		if (!ExecQual(predicate, econtext))
			continue;
		FormIndexDatum(info, slot, estate, values, nulls);
		index_insert(index, values, nulls, &slot->tts_tid, heap,
					 unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, info);
		if (info->ii_ExclusionOps != NULL)
			check_exclusion_constraint(heap, index, info, &slot->tts_tid,
									   values, nulls, estate, false);
	}
	PopActiveSnapshot();

	rq_index_insert_cleanup(index, info);
	index_close(index, NoLock);
	MemoryContextSwitchTo(old);
	FreeExecutorState(estate);
}

static void
insert_some(Writer *writer, RqTable table, Relation heap, HeapTuple *tuples,
			int nrows)
{
	CommandId command = GetCurrentCommandId(true);
	ListCell *cell;

	Assert(!rq_table_fires_triggers(table));
	Assert(CheckRelationLockedByMe(heap, RowExclusiveLock, true));

	if (nrows == 1)
		heap_insert(heap, tuples[0], command, 0, NULL);
	for (int i = 0; i < nrows; i++)
		ExecStoreHeapTuple(tuples[i], slot_of(writer, table, i), false);
	if (nrows > 1)
		heap_multi_insert(heap, writer->slots, nrows, command, 0, NULL);

	foreach (cell, writer->other_indexes)
		insert_into_other_index(writer, heap, lfirst_oid(cell), nrows);
	foreach (cell, writer->targets)
		insert_index_entries(writer, heap, lfirst(cell), nrows);

	for (int i = 0; i < nrows; i++)
	{
		tuples[i]->t_self = writer->slots[i]->tts_tid;
		ExecClearTuple(writer->slots[i]);
	}
	ResetPerTupleExprContext(writer->estate);
}

/* Insert rows and their index entries, and set each tuple's t_self. */
void
rq_rows_insert(RqTable table, HeapTuple *tuples, int ntuples)
{
	Relation heap = rq_table_open(table, RowExclusiveLock);
	Writer *writer = writer_for(table, heap);

	for (int done = 0; done < ntuples; done += MAX_ROWS_AT_ONCE)
	{
		CHECK_FOR_INTERRUPTS();
		insert_some(writer, table, heap, tuples + done,
					Min(ntuples - done, MAX_ROWS_AT_ONCE));
	}
	rq_table_close(heap);
}

HeapTuple
rq_row_form(RqTable table, RqRow *row)
{
	return heap_form_tuple(rq_table_desc(table), row->values, row->nulls);
}

void
rq_row_insert(RqTable table, RqRow *row)
{
	HeapTuple tuple = rq_row_form(table, row);

	rq_rows_insert(table, &tuple, 1);
	heap_freetuple(tuple);
}

/*
 * The two functions below are SKIP LOCKED: they return false if another
 * transaction holds the row or has deleted it.  The caller must have had a
 * snapshot ever since it saw the row, so that the place has not been reused.
 */

bool
rq_row_try_lock(RqTable table, ItemPointer tid)
{
	Relation heap = rq_table_open(table, RowExclusiveLock);
	HeapTupleData tuple = {.t_self = *tid};
	TM_FailureData failure;
	Buffer buffer;
	TM_Result result;

	CommandCounterIncrement();
	result = heap_lock_tuple(heap, &tuple, GetCurrentCommandId(true),
							 LockTupleExclusive, LockWaitSkip, false, &buffer,
							 &failure);
	ReleaseBuffer(buffer);
	rq_table_close(heap);
	return result == TM_Ok;
}

/* The caller increments the command counter if it inserted the row itself. */
bool
rq_row_try_delete(RqTable table, ItemPointer tid)
{
	Relation heap = rq_table_open(table, RowExclusiveLock);
	TM_FailureData failure;
	TM_Result result = heap_delete(heap, tid, GetCurrentCommandId(true),
								   InvalidSnapshot, false, &failure, false);

	rq_table_close(heap);
	return result == TM_Ok;
}

/* Call this in the subtransaction that locked the row; another makes a MultiXact. */
void
rq_row_delete_locked(RqTable table, ItemPointer tid)
{
	Relation heap = rq_table_open(table, RowExclusiveLock);

	simple_heap_delete(heap, tid);
	rq_table_close(heap);
}
