/*
 * write.h
 *		Inserting, locking and deleting rows.
 */
#ifndef RQ_WRITE_H
#define RQ_WRITE_H

#include "access/htup.h"

#include "store/catalog.h"
#include "store/layout.h"

extern HeapTuple rq_row_form(RqTable table, RqRow *row);
extern void rq_row_insert(RqTable table, RqRow *row);
extern void rq_rows_insert(RqTable table, HeapTuple *tuples, int ntuples);

extern bool rq_row_try_lock(RqTable table, ItemPointer tid);
extern bool rq_row_try_delete(RqTable table, ItemPointer tid);
extern void rq_row_delete_locked(RqTable table, ItemPointer tid);

#endif /* RQ_WRITE_H */
