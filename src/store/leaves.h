/*
 * leaves.h
 *		Adding many neighbouring entries to a B-tree.
 */
#ifndef RQ_LEAVES_H
#define RQ_LEAVES_H

#include "access/itup.h"
#include "utils/relcache.h"

/* Fewer entries take less WAL one by one than as a half-full page. */
#define RQ_MIN_LEAF_RUN 64

extern bool rq_leaves_suit(Relation index);
extern void rq_leaves_insert(Relation index, Relation heap,
							 IndexTuple *entries, int nentries);

#endif /* RQ_LEAVES_H */
