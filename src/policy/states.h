/*
 * states.h
 *		The vocabulary that all layers share: time, states, lanes, positions.
 *
 * Instants and durations are microseconds, as in TimestampTz.  The numbers of
 * states, outcomes and lanes are stored, and src/sql/tables.sql uses some in
 * index predicates.
 */
#ifndef RQ_STATES_H
#define RQ_STATES_H

#define RQ_MILLISECOND INT64CONST(1000)
#define RQ_SECOND (1000 * RQ_MILLISECOND)
#define RQ_MINUTE (60 * RQ_SECOND)
#define RQ_DAY (1440 * RQ_MINUTE)
#define RQ_MAX_DURATION (36525 * RQ_DAY)
#define RQ_ALWAYS PG_INT64_MIN /* -infinity */
#define RQ_NEVER PG_INT64_MAX  /* infinity */

typedef enum RqState
{
	RQ_READY,	 /* was due when it was written */
	RQ_TIMED,	 /* was not */
	RQ_RETRYING, /* has failed before */
	RQ_DEFERRED, /* due, but its key was busy: will be looked at again */
	RQ_PARKED,	 /* behind another job of its ordering key */
	RQ_PAUSED,
	RQ_LEASED,
	RQ_DEAD_BLOCKING, /* dead, and holding back its ordering key */
	RQ_DEAD
} RqState;

#define RQ_STATES (RQ_DEAD + 1)
#define RQ_IS_CLAIMABLE(state) ((state) <= RQ_DEFERRED)
#define RQ_IS_DEAD(state) ((state) >= RQ_DEAD_BLOCKING)

typedef enum RqOutcome
{
	RQ_DONE,
	RQ_CANCELLED,
	RQ_EXPIRED
} RqOutcome;

/*
 * Each queue's jobs lie in lanes, ordered by position.  A claimable job's lane
 * is its priority.  The lanes whose jobs come due have scan marks.
 */
#define RQ_PRIORITIES 10
#define RQ_DEFAULT_PRIORITY 1
#define RQ_LANE_LEASED 10
#define RQ_MARKED_LANES 11
#define RQ_LANE_PARKED 11
#define RQ_LANE_PAUSED 12
#define RQ_LANE_DEAD 13

static inline int
rq_lane_of(RqState state, int priority)
{
	switch (state)
	{
		case RQ_LEASED:
			return RQ_LANE_LEASED;
		case RQ_PARKED:
			return RQ_LANE_PARKED;
		case RQ_PAUSED:
			return RQ_LANE_PAUSED;
		case RQ_DEAD_BLOCKING:
		case RQ_DEAD:
			return RQ_LANE_DEAD;
		default:
			return priority;
	}
}

typedef struct RqPosition
{
	int64 at;
	int64 id;
} RqPosition;

#define RQ_LANE_START ((RqPosition){RQ_ALWAYS, 0})
#define RQ_LANE_END ((RqPosition){RQ_NEVER, 0})

static inline bool
rq_position_precedes(RqPosition a, RqPosition b)
{
	return a.at < b.at || (a.at == b.at && a.id < b.id);
}

static inline void
rq_position_lower(RqPosition *position, RqPosition to)
{
	if (rq_position_precedes(to, *position))
		*position = to;
}

#endif /* RQ_STATES_H */
