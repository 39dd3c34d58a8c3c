/*
 * btree_bulk.h
 *		Adding many neighbouring entries to a B-tree.
 */
#ifndef RQ_BTREE_BULK_H
#define RQ_BTREE_BULK_H

#include "access/itup.h"
#include "utils/relcache.h"

/* Fewer entries take less WAL one by one than as a half-full page. */
#define RQ_MIN_LEAF_RUN 64

extern bool rq_btree_bulk_suits(Relation index);
extern void rq_btree_bulk_insert(Relation index, Relation heap,
								 IndexTuple *entries, int nentries);

#endif /* RQ_BTREE_BULK_H */
