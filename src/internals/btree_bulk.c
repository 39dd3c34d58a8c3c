/*
 * btree_bulk.c
 *		Adding many neighbouring entries to a B-tree.
 *
 * The jobs of a batch have consecutive ids and one claim time, so their index
 * entries go side by side.  The server has no call for that: it would descend
 * the tree and write a WAL record for each, which is half the cost of a job.
 *
 * So nbtree finds and locks the leaf for the first entry, and we add to a copy
 * of the page as many as fit there.  Each is checked against both neighbours
 * with nbtree's own comparison.  The copy then replaces the page and is logged
 * as an image, so recovery sees what it would after a checkpoint and an
 * ordinary insertion.  We never change the tree's shape: an entry that needs a
 * split, or falls inside a posting list, is left to nbtree.
 *
 * This was read against nbtinsert.c of versions 15 to 18.  On a later one no
 * index suits, and every entry takes the ordinary path.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/xloginsert.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "storage/predicate.h"

#include "compat.h"
#include "internals/btree_bulk.h"

#if RQ_BTREE_BULK_IS_VERIFIED

/* Is it a B-tree of numbers and times?  Texts seldom come in order. */
bool
rq_btree_bulk_suits(Relation index)
{
	TupleDesc desc = RelationGetDescr(index);

	for (int i = 0; i < desc->natts; i++)
		if (TupleDescAttr(desc, i)->attlen < 0 ||
			TupleDescAttr(desc, i)->attlen > (int) sizeof(int64))
			return false;
	return index->rd_rel->relam == BTREE_AM_OID;
}

/* Does the entry go after the item before this offset, and before the rest? */
static bool
belongs_at(Relation index, IndexTuple entry, Page page, OffsetNumber offset)
{
	BTScanInsert key = _bt_mkscankey(index, entry);
	bool belongs = _bt_compare(index, key, page, OffsetNumberPrev(offset)) > 0;

	if (offset <= PageGetMaxOffsetNumber(page))
		belongs &= _bt_compare(index, key, page, offset) < 0;
	else if (!P_RIGHTMOST(BTPageGetOpaque(page)))
		belongs &= _bt_compare(index, key, page, P_HIKEY) <= 0;
	pfree(key);
	return belongs;
}

/* The first entry belongs at this offset.  Returns how many are added. */
static int
add_run(Relation index, Page page, OffsetNumber offset, IndexTuple *entries,
		int nentries)
{
	int added = 0;

	for (; added < nentries; added++, offset++)
	{
		IndexTuple entry = entries[added];
		Size size = MAXALIGN(IndexTupleSize(entry));

		if (PageGetFreeSpace(page) < size ||
			(added > 0 && !belongs_at(index, entry, page, offset)))
			break;
		if (PageAddItem(page, (Item) entry, size, offset, false, false) !=
			offset)
			elog(ERROR, "could not add an entry to index \"%s\"",
				 RelationGetRelationName(index));
	}
	return added;
}

/* Add the leading entries to one leaf if enough fit; return their number. */
static int
fill_leaf(Relation index, Relation heap, IndexTuple *entries, int nentries)
{
	BTInsertStateData place = {.itup_key = _bt_mkscankey(index, entries[0])};
	PGAlignedBlock copy;
	OffsetNumber offset;
	int added = 0;

	_bt_freestack(rq_bt_lock_leaf(index, heap, place.itup_key, &place.buf));
	CheckForSerializableConflictIn(index, NULL,
								   BufferGetBlockNumber(place.buf));
	offset = _bt_binsrch_insert(index, &place);
	memcpy(copy.data, BufferGetPage(place.buf), BLCKSZ);
	if (place.postingoff == 0)
		added = add_run(index, copy.data, offset, entries, nentries);

	if (added < RQ_MIN_LEAF_RUN)
		added = 0;
	else
	{
		START_CRIT_SECTION();
		memcpy(BufferGetPage(place.buf), copy.data, BLCKSZ);
		MarkBufferDirty(place.buf);
		if (RelationNeedsWAL(index))
			log_newpage_buffer(place.buf, true);
		END_CRIT_SECTION();
	}
	_bt_relbuf(index, place.buf);
	pfree(place.itup_key);
	return added;
}

/* The index must suit.  Any order will do, but only ascending is quick. */
void
rq_btree_bulk_insert(Relation index, Relation heap, IndexTuple *entries,
					 int nentries)
{
	IndexTuple *end = entries + nentries;

	Assert(rq_btree_bulk_suits(index));

	while (entries < end)
	{
		int added = 0;

		if (end - entries >= RQ_MIN_LEAF_RUN)
			added = fill_leaf(index, heap, entries, (int) (end - entries));
		entries += added;

		/*
		 * After a run the leaf is full, and one ordinary insertion splits it.
		 * Where no run fitted, insert a run's worth before trying again.
		 */
		for (int n = added > 0 ? 1 : RQ_MIN_LEAF_RUN; n > 0 && entries < end;
			 n--)
			_bt_doinsert(index, *entries++, UNIQUE_CHECK_NO, false, heap);
	}
}

#else /* !RQ_BTREE_BULK_IS_VERIFIED */

bool
rq_btree_bulk_suits(Relation index)
{
	return false;
}

void
rq_btree_bulk_insert(Relation index, Relation heap, IndexTuple *entries,
					 int nentries)
{
	elog(ERROR, "no index suits bulk insertion on this version");
}

#endif
