/*
 * states.c
 *		What each state implies, and which changes of state are legal.
 *
 * rq_stage asserts every change against this table.  A job in any state may
 * also leave the table, through rq_leave.
 *
 * The partial indexes on "job" must cover just the states that have the
 * matching property, which test/t/031_states.pl checks:
 *
 *		job_unique			RQ_HOLDS_UNIQUE_KEY
 *		job_order			RQ_HOLDS_ORDERING_KEY
 *		job_expiry			RQ_MAY_EXPIRE
 *		job_timer			RQ_HAS_TIMER
 *		job_order_parked	RQ_SET_ASIDE
 *		job_order_lease		RQ_LENT
 */
#include "c.h"

#include "policy/states.h"

#define TO(state) (1U << (state))

#define TO_WAITING (TO(RQ_READY) | TO(RQ_TIMED) | TO(RQ_RETRYING))
#define TO_UNSTARTED (TO_WAITING | TO(RQ_DEFERRED) | TO(RQ_PAUSED))
#define TO_DEAD (TO(RQ_DEAD_BLOCKING) | TO(RQ_DEAD))
#define FROM_RUN (TO_UNSTARTED | TO(RQ_LEASED) | TO(RQ_SUSPENDED) | TO_DEAD)
#define FROM_CLAIM (FROM_RUN | TO(RQ_PARKED))

#define HOLDS_KEYS (RQ_HOLDS_UNIQUE_KEY | RQ_HOLDS_ORDERING_KEY)
#define UNSTARTED (HOLDS_KEYS | RQ_MAY_EXPIRE)

StaticAssertDecl(RQ_STATES <= 32, "RqStateInfo.next has a bit for each state");

/* clang-format off */
const RqStateInfo rq_states[RQ_STATES] = {
	[RQ_READY] = {
		.properties = UNSTARTED | RQ_CLAIMABLE,
		.status = RQ_STATUS_READY,
		.next = FROM_CLAIM,
	},
	[RQ_TIMED] = {
		.properties = UNSTARTED | RQ_CLAIMABLE | RQ_HAS_TIMER,
		.status = RQ_STATUS_READY,
		.next = FROM_CLAIM,
	},
	[RQ_RETRYING] = {
		.properties = UNSTARTED | RQ_CLAIMABLE | RQ_HAS_TIMER,
		.status = RQ_STATUS_RETRYING,
		.next = FROM_CLAIM,
	},
	[RQ_DEFERRED] = {
		.properties = UNSTARTED | RQ_CLAIMABLE | RQ_HAS_TIMER | RQ_SET_ASIDE,
		.status = RQ_STATUS_BLOCKED,
		.next = FROM_CLAIM,
	},
	[RQ_PARKED] = {
		.properties = UNSTARTED | RQ_SET_ASIDE,
		.lane = RQ_LANE_PARKED,
		.status = RQ_STATUS_BLOCKED,
		.next = TO_UNSTARTED | TO(RQ_PARKED),
	},
	[RQ_PAUSED] = {
		.properties = UNSTARTED,
		.lane = RQ_LANE_PAUSED,
		.status = RQ_STATUS_PAUSED,
		.next = TO_UNSTARTED | TO(RQ_BLOCKED) | TO(RQ_SUSPENDED),
	},
	[RQ_LEASED] = {
		.properties = HOLDS_KEYS | RQ_LENT,
		.lane = RQ_LANE_LEASED,
		.status = RQ_STATUS_RUNNING,
		.next = FROM_RUN,
	},
	[RQ_DEAD_BLOCKING] = {
		.properties = RQ_OUT_OF_ATTEMPTS | RQ_HOLDS_ORDERING_KEY,
		.lane = RQ_LANE_DEAD,
		.status = RQ_STATUS_DEAD,
		.next = TO(RQ_READY) | TO(RQ_TIMED) | TO_DEAD,
	},
	[RQ_DEAD] = {
		.properties = RQ_OUT_OF_ATTEMPTS,
		.lane = RQ_LANE_DEAD,
		.status = RQ_STATUS_DEAD,
		.next = TO(RQ_READY) | TO(RQ_TIMED) | TO_DEAD,
	},
	[RQ_BLOCKED] = {
		.properties = UNSTARTED,
		.lane = RQ_LANE_BLOCKED,
		.status = RQ_STATUS_BLOCKED,
		.next = TO_WAITING | TO(RQ_PAUSED) | TO(RQ_BLOCKED),
	},
	[RQ_SUSPENDED] = {
		.properties = UNSTARTED,
		.lane = RQ_LANE_SUSPENDED,
		.status = RQ_STATUS_SUSPENDED,
		.next = TO_WAITING | TO(RQ_PAUSED) | TO(RQ_SUSPENDED),
	},
};
/* clang-format on */

/* May a new job have this state?  One that replaces a paused job is paused. */
bool
rq_state_may_begin(RqState state)
{
	return (TO(state) & (TO(RQ_READY) | TO(RQ_TIMED) | TO(RQ_PAUSED) |
						 TO(RQ_BLOCKED))) != 0;
}

bool
rq_state_may_follow(RqState from, RqState to)
{
	return (rq_states[from].next & TO(to)) != 0;
}
