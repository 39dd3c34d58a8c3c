/*
 * signals.h
 *		Signals that have been sent to a job, and have not woken it yet.
 */
#ifndef RQ_SIGNALS_H
#define RQ_SIGNALS_H

#include "store/job.h"

extern void rq_signals_add(int32 queue_id, int64 job_id, const text *name,
						   RqSignal signal, int64 last_job_id);
extern bool rq_signal_give_back(const RqJob *job, int64 to);
extern bool rq_signals_move(RqJob *job, int64 to);
extern bool rq_signals_seek(RqScan *scan, int64 job_id, const text *name,
							bool *uncommitted);
extern RqSignal rq_signal_use_up(const RqScan *scan);
extern bool rq_signals_try_move_late(int32 queue_id, int64 job_id,
									 int64 heir_id, bool *moved);

#endif /* RQ_SIGNALS_H */
