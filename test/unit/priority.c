/*
 * priority.c
 *		Properties of policy/priority.c.
 */
#include "c.h"

#include "policy/priority.h"
#include "property.h"

#define NOW 1000

static int64
level(const RqPosition *fronts, int lane, int64 aging)
{
	return lane + (aging > 0 ? (NOW - fronts[lane].at) / aging : 0);
}

static void
no_due_job_beats_the_chosen_one(void)
{
	RqPosition fronts[RQ_PRIORITIES];
	int64 aging = draw_int(0, 1) ? 0 : draw_int(1, 10);
	int due = 0;
	RqChoice choice;

	for (int lane = 0; lane < RQ_PRIORITIES; lane++)
	{
		fronts[lane] = (RqPosition){NOW + draw_int(-20, 5), draw_int(1, 99)};
		if (draw_int(0, 2) > 0)
			fronts[lane] = RQ_LANE_END;
		due += fronts[lane].at <= NOW;
	}

	choice = rq_priority_choose(fronts, aging, NOW);
	EXPECT(choice.due_lanes == due);
	EXPECT((choice.lane == -1) == (due == 0));
	if (choice.lane == -1)
		return;

	EXPECT(fronts[choice.lane].at <= NOW);
	EXPECT(choice.priority == level(fronts, choice.lane, aging));
	for (int lane = 0; lane < RQ_PRIORITIES; lane++)
		EXPECT(fronts[lane].at > NOW ||
			   level(fronts, lane, aging) < choice.priority ||
			   (level(fronts, lane, aging) == choice.priority &&
				!rq_position_precedes(fronts[lane], fronts[choice.lane])));
}

/* A lane that has not been scanned yet begins at -infinity. */
static void
aging_does_not_overflow(void)
{
	RqPosition fronts[RQ_PRIORITIES];
	int unscanned = draw_int(0, RQ_PRIORITIES - 1);
	int64 now = draw_magnitude(PG_INT64_MAX / 2);

	for (int lane = 0; lane < RQ_PRIORITIES; lane++)
		fronts[lane] = lane == unscanned ? RQ_LANE_START : (RqPosition){now};
	EXPECT(rq_priority_choose(fronts, draw_magnitude(RQ_DAY), now).lane ==
		   unscanned);
}

void
test_priority(void)
{
	RUN(no_due_job_beats_the_chosen_one, 100000);
	RUN(aging_does_not_overflow, 10000);
}
