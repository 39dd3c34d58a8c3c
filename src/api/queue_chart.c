/*
 * queue_chart.c
 *		The past figures of one queue or of all, at even steps.
 *
 * Each stored sample falls within one step.  A step's backlog is that of each
 * queue's latest sample by its end, however much earlier that was taken.
 */
#include "postgres.h"

#include "api/access.h"
#include "api/queue_status.h"
#include "api/rows.h"
#include "policy/periods.h"
#include "store/samples.h"

#define DEFAULT_STEPS 180

/* A minute is not shown as idle while the keeper may be about to record it. */
#define RECORDING_TIME (3 * RQ_SECOND)

typedef struct Step
{
	RqActivity activity;
	RqBacklog backlog;
	bool has_backlog; /* some queue has a sample by then */
} Step;

typedef struct Chart
{
	TimestampTz start;
	TimestampTz end;
	int64 step;
	int nsteps;
	Step *steps;
} Chart;

static void
add_backlog(Step *step, const RqBacklog *backlog)
{
	for (int status = 0; status < RQ_STATUSES; status++)
		step->backlog.jobs[status] += backlog->jobs[status];
	step->backlog.oldest_due =
		step->has_backlog ? Min(step->backlog.oldest_due, backlog->oldest_due)
						  : backlog->oldest_due;
	step->has_backlog = true;
}

static void
add_queue(FunctionCallInfo fcinfo, const RqQueue *queue, void *arg)
{
	Chart *chart = arg;
	int filled = chart->nsteps; /* steps from this one on have the backlog */
	RqSample sample;
	RqScan scan;

	rq_samples_open(&scan, queue->id, chart->end);
	while (rq_samples_next(&scan, &sample))
	{
		int place = sample.at < chart->start
						? 0
						: (int) ((sample.at - chart->start) / chart->step);

		while (filled > place)
			add_backlog(&chart->steps[--filled], &sample.backlog);
		if (sample.at < chart->start)
			break;
		rq_activity_add(&chart->steps[place].activity, &sample.activity);
	}
	rq_scan_close(&scan);
}

static Chart
lay_out(FunctionCallInfo fcinfo)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz last = rq_period_start(now - RECORDING_TIME, RQ_MINUTE);
	TimestampTz until = rq_arg_time(fcinfo, 2, last);
	TimestampTz since = rq_arg_time(fcinfo, 1, Min(until, last) - RQ_HOUR);
	Chart chart = {0};
	int64 nsteps;

	if (since > until && !PG_ARGISNULL(2))
		rq_arg_refuse(fcinfo, 1, "Use a time before until.");
	since = Max(since, now - RQ_SAMPLES_KEPT);
	until = Min(until, last);

	chart.step = rq_arg_duration(fcinfo, 3, 0, RQ_MILLISECOND);
	if (until <= since)
		return chart;
	if (chart.step == 0)
		chart.step = Max((until - since) / DEFAULT_STEPS, RQ_MINUTE);
	chart.step = rq_period_for_chart(since, chart.step, now);
	chart.start = rq_period_start(since, chart.step);

	nsteps = (until - chart.start + chart.step - 1) / chart.step;
	chart.nsteps = (int) nsteps;
	chart.end = Min(chart.start + nsteps * chart.step, last);
	chart.steps = palloc0(nsteps * sizeof(Step));
	return chart;
}

static void
return_step(FunctionCallInfo fcinfo, const Chart *chart, int number)
{
	const Step *step = &chart->steps[number];
	TimestampTz at = chart->start + number * chart->step;
	TimestampTz end = Min(at + chart->step, chart->end);
	TimestampTz due = step->has_backlog ? step->backlog.oldest_due : RQ_NEVER;
	RqResultRow row = {0};

	rq_add(&row, TimestampTzGetDatum(at), true);
	rq_add(&row, rq_duration_datum(end - at), true);
	rq_add_totals(&row, step->activity.totals);
	for (int status = RQ_STATUS_SCHEDULED; status < RQ_STATUSES; status++)
		rq_add(&row, Int64GetDatum(step->backlog.jobs[status]),
			   step->has_backlog);
	rq_add(&row, rq_duration_datum(due < end ? end - due : 0),
		   due != RQ_NEVER);
	rq_add_percentiles(&row, &step->activity.wait);
	rq_add_percentiles(&row, &step->activity.run);
	rq_result_set_add(fcinfo, &row);
}

RQ_SQL_FUNCTION(queue_chart)
{
	Chart chart = lay_out(fcinfo);

	rq_visit_queues(fcinfo, add_queue, &chart);
	rq_result_set_begin(fcinfo);
	for (int i = 0; i < chart.nsteps; i++)
		return_step(fcinfo, &chart, i);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(histogram_percentile)
{
	RqHistogram histogram = {0};
	int64 duration;

	rq_samples_read_histogram(PG_GETARG_DATUM(0), &histogram);
	duration = rq_histogram_percentile(&histogram, PG_GETARG_FLOAT8(1));
	if (duration < 0)
		PG_RETURN_NULL();
	return rq_duration_datum(duration);
}
