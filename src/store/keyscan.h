/*
 * keyscan.h
 *		Scans of one key, which start at its floor and raise it.
 */
#ifndef RQ_KEYSCAN_H
#define RQ_KEYSCAN_H

#include "store/scan.h"

extern uint64 rq_key_hash(int32 queue_id, const text *key);
extern uint64 rq_floor_tag(RqIndex index, int64 scope, const text *key);

extern void rq_scan_from_floor(RqScan *scan, int64 scope, const text *key);
extern void rq_scan_below(RqScan *scan, int64 position);
extern int64 rq_key_floor(RqIndex index, int32 queue_id, const text *key);
extern void rq_key_step_floor(RqIndex index, int32 queue_id, const text *key,
							  int64 position);

#endif /* RQ_KEYSCAN_H */
