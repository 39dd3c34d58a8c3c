/*
 * load.h
 *		Whether one more worker would take from the application.
 */
#ifndef RQ_LOAD_H
#define RQ_LOAD_H

/* What some processes use, averaged over time.  One process adds 0 to 1. */
typedef struct RqLoad
{
	double runnable; /* on a CPU, or waiting for one */
	double running;	 /* on one; not known of clients */
	double wal;		 /* writing WAL in bulk or, of clients, waiting for it */
} RqLoad;

extern bool rq_load_is_heavy(const RqLoad *worker);
extern bool rq_load_competes(const RqLoad *worker, const RqLoad *other_workers,
							 const RqLoad *clients, int ncpus);
extern double rq_load_rest(double bulk, const RqLoad *clients);

#endif /* RQ_LOAD_H */
