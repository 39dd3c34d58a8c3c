/*
 * exec_mode.h
 *		The ways in which claimed jobs are run.
 *
 * Whoever claims jobs names one mode, and admission, claiming, running and
 * settling all follow its properties.
 */
#ifndef RQ_EXEC_MODE_H
#define RQ_EXEC_MODE_H

typedef enum RqExecMode
{
	/* In a worker.  queue/sharing.c chooses among these four. */
	RQ_EXEC_ALONE,		 /* one job in a transaction */
	RQ_EXEC_SHARED,		 /* quick jobs, one after another in a transaction */
	RQ_EXEC_BATCH,		 /* calls of a jsonb[] handler */
	RQ_EXEC_BATCH_ALONE, /* one such call in a transaction */

	/* In the caller's transaction. */
	RQ_EXEC_DISPATCH,
	RQ_EXEC_DISPATCH_BATCH,
	RQ_EXEC_TRY_NOW,

	/* By a pull consumer. */
	RQ_EXEC_LEASE,
	RQ_EXEC_LEASE_OR_WAIT /* it will sleep if it gets no job */
} RqExecMode;

typedef struct RqExecProperties
{
	/* Who runs the jobs; exactly one of these is set. */
	bool in_worker;
	bool in_caller;
	bool leased;

	/* The jobs run at once, so each counts against max_concurrency. */
	bool together;

	/*
	 * A call of the handler may be undone at no charge and made again, so it
	 * must do nothing that cannot be undone or that shows its company.
	 */
	bool tentative;

	/* Claiming deletes a job's row, which is cheaper than locking it. */
	bool deletes_row;

	/* The claim writes nothing unless it finds a job to run. */
	bool writes_only_to_run;
} RqExecProperties;

static inline const RqExecProperties *
rq_exec(RqExecMode mode)
{
	static const RqExecProperties properties[] = {
		[RQ_EXEC_ALONE] = {.in_worker = true},
		[RQ_EXEC_SHARED] = {.in_worker = true,
							.tentative = true,
							.deletes_row = true},
		[RQ_EXEC_BATCH] = {.in_worker = true,
						   .together = true,
						   .tentative = true,
						   .deletes_row = true},
		[RQ_EXEC_BATCH_ALONE] = {.in_worker = true, .together = true},
		[RQ_EXEC_DISPATCH] = {.in_caller = true},
		[RQ_EXEC_DISPATCH_BATCH] = {.in_caller = true, .together = true},
		[RQ_EXEC_TRY_NOW] = {.in_caller = true, .writes_only_to_run = true},
		[RQ_EXEC_LEASE] = {.leased = true,
						   .together = true,
						   .deletes_row = true},
		[RQ_EXEC_LEASE_OR_WAIT] = {.leased = true,
								   .together = true,
								   .deletes_row = true,
								   .writes_only_to_run = true},
	};

	return &properties[mode];
}

#endif /* RQ_EXEC_MODE_H */
