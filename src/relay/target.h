/*
 * target.h
 *		Writing to a queue or topic in batches of a size that it takes.
 */
#ifndef TARGET_H
#define TARGET_H

#include "db.h"

#define AT_MAX_BACKLOG "53400"

typedef struct Target
{
	Db db;
	int batch_limit;   /* the most messages to put into one transaction */
	bool has_limit;	   /* the queue is known to have a max_backlog */
	int full_delay_ms; /* the last wait for a full queue, or 0 */
} Target;

extern Target rq_target_init(const Route *route, Pool *pool);
extern int rq_target_batch_size(Target *target, int waiting);
extern PGresult *rq_target_write(Target *target, int messages, const char *sql,
								 const Param *params, int count);

#endif /* TARGET_H */
