/*
 * target.c
 *		Writing to a queue or topic in batches of a size that it takes.
 *
 * A batch is one transaction, so one that is too large for the target would
 * fail whole however often it was tried.  That happens in two ways.
 *
 * A queue with a max_backlog takes only so many jobs.  Once it has refused a
 * batch it is asked for its capacity before each one, which spares the server
 * the rows and log lines of failed tries.  Other targets are never asked.
 *
 * The server may also run out of time or memory for a batch.  It cannot tell
 * what would fit, so the batches are halved, and grow back slowly.
 */
#include <assert.h>
#include <sys/param.h>
#include <unistd.h>

#include "route.h"
#include "target.h"

#define OUT_OF_MEMORY "53200"
#define STATEMENT_TIMEOUT "57014"
#define TRANSACTION_TIMEOUT "25P04"

#define FIRST_FULL_DELAY_MS 2

Target
rq_target_init(const Route *route, Pool *pool)
{
	return (Target){.db = {.pool = pool, .route = route},
					.batch_limit = BATCH_MESSAGES};
}

/* A small queue may be emptied in a moment, so the first waits are short. */
static void
wait_while_full(Target *target)
{
	const Route *route = target->db.route;

	target->full_delay_ms =
		MIN(MAX(2 * target->full_delay_ms, FIRST_FULL_DELAY_MS), TICK_MS);
	if (target->full_delay_ms == TICK_MS)
		rq_warn(route, "waiting, as queue \"%s\" is at its max_backlog",
				route->target);
	usleep((useconds_t) target->full_delay_ms * 1000);
}

/*
 * Returns how many of the waiting messages to write next.  If the target is
 * full or down, it waits a little and returns 0.
 */
int
rq_target_batch_size(Target *target, int waiting)
{
	Param queue = {.text = target->db.route->target};
	int size = MIN(waiting, target->batch_limit);
	PGresult *rows;
	int64_t capacity;

	assert(size > 0);
	if (!target->has_limit)
		return size;

	rows = rq_db_run(&target->db, "SELECT retry_queue.relay_capacity($1)",
					 &queue, 1);
	capacity = rows != NULL ? rq_db_bigint(rows, 0, 0) : 0;
	target->has_limit = rows != NULL && capacity >= 0;
	PQclear(rows);
	if (target->has_limit && capacity == 0)
		wait_while_full(target);
	else
		target->full_delay_ms = 0;
	return capacity < 0 ? size : (int) MIN(size, capacity);
}

/* Runs a statement that adds so many messages, as rq_db_run does. */
PGresult *
rq_target_write(Target *target, int messages, const char *sql,
				const Param *params, int count)
{
	Db *db = &target->db;
	PGresult *rows = rq_db_run(db, sql, params, count);

	if (rows == NULL)
		target->has_limit = rq_db_failed_with(db, AT_MAX_BACKLOG);

	if (rq_db_failed_with(db, OUT_OF_MEMORY) ||
		rq_db_failed_with(db, STATEMENT_TIMEOUT) ||
		rq_db_failed_with(db, TRANSACTION_TIMEOUT))
		target->batch_limit = MAX(messages / 2, 1);
	else if (rows != NULL && messages == target->batch_limit)
		target->batch_limit = MIN(messages + messages / 8 + 1, BATCH_MESSAGES);
	return rows;
}
