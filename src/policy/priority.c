/*
 * priority.c
 *		Which lane goes next.
 */
#include "c.h"

#include "policy/priority.h"

/*
 * Given the position of the first job in each priority's lane, choose the due
 * one that counts highest, and of equals the one that has waited longest.  A
 * job counts one level higher for each "aging" (0 for never) it has waited.
 */
RqChoice
rq_priority_choose(const RqPosition *fronts, int64 aging, int64 now)
{
	RqChoice best = {.lane = -1, .priority = -1};

	for (int lane = 0; lane < RQ_PRIORITIES; lane++)
	{
		int64 priority = lane;

		if (fronts[lane].at > now)
			continue;
		if (aging > 0)
			priority +=
				(now - Max(fronts[lane].at, now - RQ_MAX_DURATION)) / aging;

		best.due_lanes++;
		if (priority > best.priority ||
			(priority == best.priority &&
			 rq_position_precedes(fronts[lane], fronts[best.lane])))
		{
			best.lane = lane;
			best.priority = priority;
		}
	}
	return best;
}

/*
 * How many jobs may be taken from the chosen lane before choosing again.  With
 * aging each job's own wait decides, so that is one, or none if the lane's front is
 * only a bound and not yet a job's position.
 */
int
rq_priority_run_length(RqChoice choice, int64 aging, RqPosition front)
{
	if (aging == 0 || choice.due_lanes == 1)
		return PG_INT32_MAX;
	return front.id > 0 ? 1 : 0;
}
