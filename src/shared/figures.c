/*
 * figures.c
 *		A queue's totals, rates and durations.
 *
 * These are for people to read: no decision rests on them, and a restart
 * clears them.  Totals are added when a transaction commits (xact_state.c).
 * Durations are added at once, since the time was spent whatever the outcome.
 * Both also gather for the minute's sample, until queue/sampling.c takes them.
 * The entry's lock guards them all.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "policy/periods.h"
#include "shared/figures.h"
#include "shared/queue_entry_private.h"

static void
begin_minute(RqQueueEntry *entry, TimestampTz now)
{
	TimestampTz *timer = &entry->timers[RQ_TIMER_JOBS];

	Assert(rq_entry_is_locked(entry) && entry->minute == 0);

	entry->minute = rq_period_start(now, RQ_MINUTE);
	*timer = Min(*timer, entry->minute + RQ_MINUTE);
}

static bool
any_nonzero(const int64 *numbers, int count)
{
	while (count > 0 && numbers[count - 1] == 0)
		count--;
	return count > 0;
}

/* A transaction has committed these changes.  The caller wakes the keeper. */
void
rq_figures_apply(RqQueueEntry *entry, const int64 *totals, const int64 *counts)
{
	TimestampTz now = GetCurrentTimestamp();

	Assert(rq_entry_is_locked(entry));

	rq_meter_fade(&entry->meter, now);
	rq_meter_count(&entry->meter, totals, now);
	for (int i = 0; i < RQ_TOTALS; i++)
		entry->activity.totals[i] += totals[i];
	if (entry->minute == 0 &&
		(any_nonzero(totals, RQ_TOTALS) || any_nonzero(counts, RQ_STATES)))
		begin_minute(entry, now);
}

/* So many jobs each waited that long to start, and then ran that long. */
void
rq_figures_add_durations(RqQueueEntry *entry, int64 waited, int64 ran,
						 int njobs)
{
	TimestampTz now = GetCurrentTimestamp();

	rq_entry_lock(entry);
	rq_meter_fade(&entry->meter, now);
	if (waited != RQ_NOT_MEASURED)
	{
		rq_histogram_add(&entry->meter.wait, waited, njobs);
		rq_histogram_add(&entry->activity.wait, waited, njobs);
	}
	if (ran != RQ_NOT_MEASURED)
	{
		rq_histogram_add(&entry->meter.run, ran, njobs);
		rq_histogram_add(&entry->activity.run, ran, njobs);
	}
	rq_entry_unlock(entry);
}

/* A copy of the meter, which knows only what has committed. */
RqMeter
rq_figures_read(RqQueueEntry *entry, TimestampTz now)
{
	RqMeter meter;

	LWLockAcquire(&entry->lock, LW_SHARED);
	meter = entry->meter;
	LWLockRelease(&entry->lock);

	rq_meter_fade(&meter, now);
	return meter;
}

/* The start of the minute that is yet to be recorded, or RQ_NEVER. */
TimestampTz
rq_figures_open_minute(RqQueueEntry *entry)
{
	TimestampTz minute;

	LWLockAcquire(&entry->lock, LW_SHARED);
	minute = entry->minute;
	LWLockRelease(&entry->lock);
	return minute != 0 ? minute : RQ_NEVER;
}

/* The keeper has found something to record that no commit announced. */
void
rq_figures_begin_minute(RqQueueEntry *entry, TimestampTz now)
{
	rq_entry_lock(entry);
	if (entry->minute == 0)
		begin_minute(entry, now);
	rq_entry_unlock(entry);
}

/* Close that minute and take what has gathered.  Returns false if another has. */
bool
rq_figures_take_minute(RqQueueEntry *entry, TimestampTz minute,
					   RqActivity *activity)
{
	bool is_open;

	rq_entry_lock(entry);
	is_open = entry->minute == minute;
	if (is_open)
	{
		*activity = entry->activity;
		memset(&entry->activity, 0, sizeof(RqActivity));
		entry->minute = 0;
	}
	rq_entry_unlock(entry);
	return is_open;
}

/*
 * A job has died.  To keep a failing queue from flooding the server log, only
 * one death in each interval is logged.  Returns true if this is the one, and
 * then sets *unlogged to the number passed over since the last.
 */
bool
rq_figures_may_log_death(RqQueueEntry *entry, int64 interval, int64 *unlogged)
{
	TimestampTz now;
	bool may_log;

	rq_entry_lock(entry);
	now = GetCurrentTimestamp();

	/* The last one lies in the future if the clock has been set back. */
	may_log = now < entry->death_logged_at ||
			  now - entry->death_logged_at >= interval;
	if (may_log)
	{
		*unlogged = entry->deaths_unlogged;
		entry->deaths_unlogged = 0;
		entry->death_logged_at = now;
	}
	else
		entry->deaths_unlogged++;
	rq_entry_unlock(entry);
	return may_log;
}
