/*
 * figures.c
 *		A queue's totals, rates and durations.
 *
 * These are for people to read: no decision rests on them, and a restart
 * clears them.  Totals are added when a transaction commits (xact_state.c).
 * Durations are added at once, since the time was spent whatever the outcome.
 * The entry's lock guards them all.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shared/figures.h"
#include "shared/queue_entry_private.h"
#include "shared/xact_state.h"

/* So many jobs each waited that long to start, and then ran that long. */
void
rq_figures_add_durations(RqQueueEntry *entry, int64 waited, int64 ran,
						 int njobs)
{
	TimestampTz now = GetCurrentTimestamp();

	rq_entry_lock(entry);
	rq_meter_fade(&entry->meter, now);
	if (waited != RQ_NOT_MEASURED)
		rq_histogram_add(&entry->meter.wait, waited, njobs);
	if (ran != RQ_NOT_MEASURED)
		rq_histogram_add(&entry->meter.run, ran, njobs);
	rq_entry_unlock(entry);
}

/* A copy of the meter, with this transaction's own totals added. */
RqMeter
rq_figures_read(RqQueueEntry *entry, TimestampTz now)
{
	RqMeter meter;

	LWLockAcquire(&entry->lock, LW_SHARED);
	meter = entry->meter;
	LWLockRelease(&entry->lock);

	rq_xact_add_totals(entry, meter.totals);
	rq_meter_fade(&meter, now);
	return meter;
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
