/*
 * loads.h
 *		The load that workers and clients put on the server.
 */
#ifndef RQ_LOADS_H
#define RQ_LOADS_H

#include "policy/load.h"

extern void rq_loads_sample_clients(void);
extern bool rq_loads_add_worker(const RqLoad *worker, bool unless_it_competes,
								int ncpus);
extern void rq_loads_remove_worker(void);
extern void rq_loads_rest_after(int64 turn, double bulk);

#endif /* RQ_LOADS_H */
