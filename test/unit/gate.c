/*
 * gate.c
 *		Properties of policy/gate.c.
 */
#include "c.h"

#include "policy/gate.h"
#include "property.h"

typedef struct Facts
{
	int64 now;
	RqRateWindow starts;
	RqGateRules rules;
	RqGateLoad load;
	RqGateWorkers workers;
} Facts;

/* Mostly a time in the past, so that all of them together often are. */
static int64
draw_time(int64 now)
{
	return now + (draw_int(0, 3) == 0 ? 1 : -1) * draw_magnitude(RQ_DAY);
}

static void
draw_facts(Facts *facts)
{
	int64 now = RQ_DAY + draw_magnitude(RQ_MAX_DURATION);
	RqLimits limits = {draw_int(0, 4), draw_int(0, 4), draw_magnitude(RQ_DAY),
					   draw_int(0, 3) == 0};
	uint64 ticket;

	*facts =
		(Facts){.now = now,
				.rules = {draw_int(0, 9) > 0, draw_time(now), limits,
						  draw_int(RQ_ENDPOINT_NONE, RQ_ENDPOINT_DISABLED)},
				.load = {draw_int(0, 3), &facts->starts},
				.workers = {draw_time(now), draw_time(now), draw_int(0, 2),
							draw_int(1, 4)}};
	rq_rate_take(&facts->starts, limits.rate_limit, limits.rate_period, now,
				 draw_int(0, 3), &ticket);
}

static RqGate
for_worker(const Facts *facts, int64 now)
{
	return rq_gate_decide(&facts->rules, &facts->load, &facts->workers, now);
}

static void
the_gate_opens_just_when_it_said(void)
{
	Facts facts;
	RqGate gate;

	draw_facts(&facts);
	gate = for_worker(&facts, facts.now);

	EXPECT((gate.reasons == 0) == (gate.until == RQ_ALWAYS));
	EXPECT((gate.reasons == 0) == (gate.places > 0));
	if (gate.reasons == 0)
		return;
	EXPECT(gate.until > facts.now);
	EXPECT(for_worker(&facts, gate.until - 1).reasons != 0);
	if (gate.until != RQ_NEVER)
		EXPECT(for_worker(&facts, gate.until).reasons == 0);
}

static void
places_never_exceed_max_concurrency(void)
{
	Facts facts;
	RqGate gate;

	draw_facts(&facts);
	gate = for_worker(&facts, facts.now);
	if (gate.reasons == 0 && facts.rules.limits.max_concurrency > 0)
		EXPECT(facts.load.running + gate.places ==
			   facts.rules.limits.max_concurrency);
}

static void
workers_have_every_reason_that_others_have(void)
{
	uint32 workers_only = 1U << RQ_BLOCK_THROTTLED | 1U << RQ_BLOCK_TURNS |
						  1U << RQ_BLOCK_WORKER_SHARE;
	Facts facts;

	draw_facts(&facts);
	EXPECT(
		rq_gate_decide(&facts.rules, &facts.load, NULL, facts.now).reasons ==
		(for_worker(&facts, facts.now).reasons & ~workers_only));
}

static void
a_tenant_that_needs_an_endpoint_starts_nothing_without_one(void)
{
	Facts facts;
	RqGate gate;

	draw_facts(&facts);
	gate = rq_gate_decide_tenant(&facts.rules, &facts.load, NULL, RQ_ALWAYS,
								 facts.now, facts.now);
	EXPECT((rq_gate_has_reason(gate, RQ_BLOCK_NO_ENDPOINT) ||
			rq_gate_has_reason(gate, RQ_BLOCK_ENDPOINT_DISABLED)) ==
		   (facts.rules.limits.needs_endpoint &&
			facts.rules.endpoint != RQ_ENDPOINT_ENABLED));
}

void
test_gate(void)
{
	RUN(the_gate_opens_just_when_it_said, 20000);
	RUN(places_never_exceed_max_concurrency, 20000);
	RUN(a_tenant_that_needs_an_endpoint_starts_nothing_without_one, 20000);
	RUN(workers_have_every_reason_that_others_have, 20000);
}
