/*
 * step.c
 *		What a handler has asked to be done with its job when it returns.
 *
 * A checkpoint and a suspension stand or fall with the handler's writes, also with
 * those of a block that catches an error.  So a run has a stack of them, with a
 * complete entry for each subtransaction that has asked for anything.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/ipc.h"

#include "handler/interrupt.h"
#include "handler/step.h"

/* Free a varlena, and return a copy of another.  Either may be NULL. */
static void *
replace(const RqRun *run, void *old, const void *value)
{
	void *copy = NULL;

	if (value != NULL)
		copy = memcpy(MemoryContextAlloc(run->context, VARSIZE_ANY(value)),
					  value, VARSIZE_ANY(value));
	if (old != NULL)
		pfree(old);
	return copy;
}

static void
remove_step(const RqRun *run, RqStep **link)
{
	RqStep *step = *link;

	*link = step->outer;
	replace(run, step->checkpoint, NULL);
	replace(run, step->suspension.signal_name, NULL);
	pfree(step);
}

static void
subtransaction_ended(SubXactEvent event, SubTransactionId id,
					 SubTransactionId parent, void *arg)
{
	RqRun *run = proc_exit_inprogress ? NULL : rq_interrupt_innermost();
	RqStep *step = run ? run->step : NULL;

	if (step == NULL || step->level < GetCurrentTransactionNestLevel())
		return;

	if (event == SUBXACT_EVENT_ABORT_SUB)
		remove_step(run, &run->step);
	else if (event == SUBXACT_EVENT_COMMIT_SUB)
	{
		step->level--;
		if (step->outer != NULL && step->outer->level == step->level)
			remove_step(run, &step->outer);
	}
}

/* The entry of the current subtransaction. */
static RqStep *
step_to_change(RqRun *run)
{
	static bool registered;
	int level = GetCurrentTransactionNestLevel();
	RqStep *outer = run->step;
	RqStep *step;

	Assert(run->count == 1);

	if (!registered)
		RegisterSubXactCallback(subtransaction_ended, NULL);
	registered = true;

	if (outer != NULL && outer->level == level)
		return outer;

	step = MemoryContextAllocZero(run->context, sizeof(RqStep));
	if (outer != NULL)
	{
		*step = *outer;
		step->checkpoint = replace(run, NULL, outer->checkpoint);
		step->suspension.signal_name =
			replace(run, NULL, outer->suspension.signal_name);
	}
	step->level = level;
	step->outer = outer;
	return run->step = step;
}

void
rq_step_checkpoint(RqRun *run, const Jsonb *value)
{
	RqStep *step = step_to_change(run);

	step->checkpoint = replace(run, step->checkpoint, value);
}

/* Of several calls, the last one counts. */
void
rq_step_suspend(RqRun *run, RqSuspension suspension)
{
	RqStep *step = step_to_change(run);

	suspension.signal_name =
		replace(run, step->suspension.signal_name, suspension.signal_name);
	step->suspension = suspension;
	step->suspends = true;
}
