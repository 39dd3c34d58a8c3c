/*
 * states.h
 *		The vocabulary that all layers share: time, states, lanes, positions.
 *
 * Instants and durations are microseconds, as in TimestampTz.  The numbers of
 * states, outcomes, park reasons and lanes are stored, so a new one goes at the
 * end.  Their order means nothing: ask rq_state_has what a state implies.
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

/* What a row of the table "job" can be.  states.c describes each. */
typedef enum RqState
{
	RQ_READY,	 /* was due when it was written */
	RQ_TIMED,	 /* was not yet due when it was written */
	RQ_RETRYING, /* waits for another attempt after a failure */
	RQ_DEFERRED, /* is due, but its key was busy: a claim will look again */
	RQ_PARKED,	 /* waits, out of the claims' way, for another job's key */
	RQ_PAUSED,
	RQ_LEASED,
	RQ_DEAD_BLOCKING, /* is dead, and holds back its ordering key */
	RQ_DEAD,
	RQ_BLOCKED,	 /* waits for the jobs that it was enqueued after */
	RQ_SUSPENDED /* waits for jobs, a signal or a time, as its handler asked */
} RqState;

#define RQ_STATES (RQ_SUSPENDED + 1)

/* How a job left the table "job". */
typedef enum RqOutcome
{
	RQ_DISCARDED = -1, /* leaves no history, so this one is never stored */
	RQ_DONE,
	RQ_CANCELLED,
	RQ_EXPIRED
} RqOutcome;

/* What users see as a job's "state".  The first ones are the outcomes. */
typedef enum RqStatus
{
	RQ_STATUS_DONE = RQ_DONE,
	RQ_STATUS_CANCELLED = RQ_CANCELLED,
	RQ_STATUS_EXPIRED = RQ_EXPIRED,
	RQ_STATUS_SCHEDULED,
	RQ_STATUS_READY,
	RQ_STATUS_BLOCKED,
	RQ_STATUS_RUNNING,
	RQ_STATUS_RETRYING,
	RQ_STATUS_PAUSED,
	RQ_STATUS_DEAD,
	RQ_STATUS_SUSPENDED
} RqStatus;

#define RQ_STATUSES (RQ_STATUS_SUSPENDED + 1)

/* Why a job is parked, which also tells which of its keys it waits for. */
typedef enum RqParkReason
{
	RQ_PARK_ORDERING_KEY, /* an earlier job of that key is unfinished */
	RQ_PARK_UNIQUE_KEY	  /* another job of that key is leased */
} RqParkReason;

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
#define RQ_LANE_BLOCKED 14
#define RQ_LANE_SUSPENDED 15

typedef enum RqStateProperty
{
	RQ_CLAIMABLE = 1 << 0, /* a claim takes it once it is due */
	RQ_OUT_OF_ATTEMPTS =
		1 << 1, /* dead: it runs again only if it is redriven */
	RQ_HOLDS_UNIQUE_KEY = 1 << 2,
	RQ_HOLDS_ORDERING_KEY = 1 << 3,
	RQ_MAY_EXPIRE = 1 << 4,
	RQ_HAS_TIMER = 1 << 5, /* can be found by its state and claim_at */
	RQ_SET_ASIDE = 1 << 6, /* moved when it becomes its ordering key's head */
	RQ_LENT = 1 << 7	   /* a pull consumer is running it */
} RqStateProperty;

typedef struct RqStateInfo
{
	uint32 properties;
	int lane;		 /* unless it is claimable */
	RqStatus status; /* while it is due and no handler has it */
	uint32 next;	 /* a bit for each state that it may change to */
} RqStateInfo;

extern const RqStateInfo rq_states[RQ_STATES];

extern bool rq_state_may_begin(RqState state);
extern bool rq_state_may_follow(RqState from, RqState to);

static inline bool
rq_state_has(int state, RqStateProperty property)
{
	Assert(state >= 0 && state < RQ_STATES);
	return (rq_states[state].properties & property) != 0;
}

#define RQ_IS_CLAIMABLE(state) rq_state_has(state, RQ_CLAIMABLE)
#define RQ_IS_DEAD(state) rq_state_has(state, RQ_OUT_OF_ATTEMPTS)

static inline int
rq_lane_of(RqState state, int priority)
{
	return RQ_IS_CLAIMABLE(state) ? priority : rq_states[state].lane;
}

/* A place in a lane. */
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
