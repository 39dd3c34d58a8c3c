/*
 * sampling.c
 *		Recording each minute's figures.
 *
 * The first commit of a minute that changes a queue's jobs opens that minute in
 * shared memory, and sets the keeper's timer for its end (shared/figures.c).  So
 * an idle queue costs no write and no wake-up.  The backlog can also change with
 * no commit, as when a job comes due, and a restart forgets the open minute.  The
 * sweep notices either, and opens one.
 *
 * A minute is taken out of shared memory before its row commits, so a failure in
 * between loses it.  No decision rests on these figures.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "policy/periods.h"
#include "queue/sampling.h"
#include "queue/stats.h"
#include "shared/counts.h"
#include "shared/figures.h"

/* A queue's samples are thinned along with its first new one in each such period. */
#define THINNING_INTERVAL (10 * RQ_MINUTE)

/* A queue that has none is taken to have been empty for ever. */
static RqSample
latest_sample(const RqQueue *queue, TimestampTz now)
{
	RqSample sample = {.backlog.oldest_due = RQ_NEVER};
	RqScan scan;

	rq_samples_open(&scan, queue->id, now);
	rq_samples_next(&scan, &sample);
	rq_scan_close(&scan);
	return sample;
}

static bool
same_backlog(const RqBacklog *a, const RqBacklog *b)
{
	return memcmp(a, b, sizeof(RqBacklog)) == 0;
}

/* Record the open minute if it is over.  Returns when it will be. */
TimestampTz
rq_sampling_record(const RqQueue *queue)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz minute = rq_figures_open_minute(queue->entry);
	RqSample sample = {.length = RQ_MINUTE};
	RqSample latest;

	if (minute == RQ_NEVER)
		return RQ_NEVER;
	if (minute == rq_period_start(now, RQ_MINUTE))
		return minute + RQ_MINUTE;

	/* Do all that may have to wait first. */
	rq_table_close(rq_table_open(RQ_TABLE_SAMPLE, RowExclusiveLock));
	rq_stats_backlog(queue, now, NULL, &sample.backlog);
	if (!rq_figures_take_minute(queue->entry, minute, &sample.activity))
		return RQ_NEVER;

	/* It lies in the future if the clock has been set back. */
	sample.at = Min(minute, rq_period_start(now, RQ_MINUTE) - RQ_MINUTE);
	latest = latest_sample(queue, now);
	if (rq_activity_is_empty(&sample.activity) &&
		same_backlog(&sample.backlog, &latest.backlog))
		return RQ_NEVER;

	rq_samples_add(queue->id, &sample);
	if (latest.at < rq_period_start(sample.at, THINNING_INTERVAL))
		rq_samples_thin(queue->id, now);
	return RQ_NEVER;
}

/* Have this minute recorded if the backlog is not what the latest sample says. */
TimestampTz
rq_sampling_check_backlog(const RqQueue *queue)
{
	TimestampTz now = GetCurrentTimestamp();

	if (rq_counts_are_known(queue->entry) &&
		rq_figures_open_minute(queue->entry) == RQ_NEVER)
	{
		RqSample latest = latest_sample(queue, now);
		RqBacklog backlog;

		rq_stats_backlog(queue, now, NULL, &backlog);
		if (!same_backlog(&backlog, &latest.backlog))
			rq_figures_begin_minute(queue->entry, now);
	}
	return RQ_NEVER;
}
