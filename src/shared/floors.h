/*
 * floors.h
 *		Where in an index a look-up by key may start.
 */
#ifndef RQ_FLOORS_H
#define RQ_FLOORS_H

#define RQ_MAX_UPCOMING 15

/* Positions, with none in the index between them.  RQ_NEVER ends a key. */
typedef struct RqUpcoming
{
	int count;
	int64 positions[RQ_MAX_UPCOMING];
} RqUpcoming;

/* One scan's claim to raise a floor. */
typedef struct RqFloorScan
{
	uint64 tag;
	uint64 token;
	bool from_own_floor;
} RqFloorScan;

extern int64 rq_floors_peek(uint64 tag);
extern int64 rq_floors_begin_scan(RqFloorScan *scan, uint64 tag);
extern void rq_floors_end_scan(const RqFloorScan *scan, int64 floor,
							   int64 own_floor);
extern bool rq_floors_step(const RqFloorScan *scan, int64 from,
						   const RqUpcoming *found);
extern void rq_floors_promote(int64 tag);
extern void rq_floors_lower(uint64 tag, int64 position);
extern void rq_floors_forget(void);

#endif /* RQ_FLOORS_H */
