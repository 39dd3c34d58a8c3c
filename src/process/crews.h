/*
 * crews.h
 *		The launcher's record of each crew and its processes.
 */
#ifndef RQ_CREWS_H
#define RQ_CREWS_H

#include "postmaster/bgworker.h"

#include "shared/pool.h"

/* The parts of the pool. */
typedef enum RqRoom
{
	RQ_ROOM_SHARED,
	RQ_ROOM_RESERVED,
	RQ_ROOM_KEEPER,
	RQ_ROOMS
} RqRoom;

typedef struct RqStaff
{
	RqCrew id;
	int failures; /* to start, in a row */
	TimestampTz retry_at;
	TimestampTz started_at; /* its latest process */

	/* These hold for one pass. */
	int processes;
	bool has_free; /* an idle or starting process */
	bool wanting;
	bool urgent;
} RqStaff;

/* This holds for one pass too. */
typedef struct RqCensus
{
	int occupied[RQ_ROOMS];
	int leaving[RQ_ROOMS];
} RqCensus;

extern RqCensus rq_census;

extern BackgroundWorker rq_crews_describe(const char *kind);
extern RqRoom rq_crews_room(RqCrew id);
extern RqStaff *rq_crews_find(RqCrew id);
extern void rq_crews_take_census(TimestampTz now);
extern void rq_crews_forget_failures(void);
extern bool rq_crews_start_process(RqStaff *crew, TimestampTz now);

#endif /* RQ_CREWS_H */
