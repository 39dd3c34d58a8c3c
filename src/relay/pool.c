/*
 * pool.c
 *		The connections that all routes on one database share.
 *
 * Routes whose connection strings have the same options get the same pool.  A
 * thread borrows a connection for one transaction, and never holds two, so
 * borrowers cannot deadlock.  They are served in the order in which they came.
 * A connection is opened only when none is idle.
 *
 * Pools are made before any thread starts.  Each has a mutex, which is not held
 * while connecting.  Invariant: the idle and the lent connections together are
 * at most POOL_SIZE, and a thread waits only while that many are lent.
 */
#include <assert.h>
#include <poll.h>
#include <string.h>
#include <sys/queue.h>

#include "frontend/buffer.h"
#include "relay.h"
#include "conninfo.h"
#include "pool.h"

/* Two for the receivers, and the rest for threads that settle or enqueue. */
#define POOL_SIZE 6

typedef struct Waiter
{
	pthread_cond_t turn_came;
	bool has_turn;
	STAILQ_ENTRY(Waiter) link;
} Waiter;

struct Pool
{
	const char *conninfo;
	Buffer options;			/* the same for any spelling of conninfo */
	const char *route_name; /* NULL if several routes use the pool */
	Pool *next;

	pthread_mutex_t lock; /* guards the rest */
	PGconn *idle[POOL_SIZE];
	int idle_count;
	int lent_count;
	STAILQ_HEAD(, Waiter) waiters;
};

static Pool *pools;

/* Returns the pool for a connection string, which may be NULL. */
Pool *
rq_pool_join(const char *conninfo, const char *route_name)
{
	Buffer options = rq_conninfo_options(conninfo);
	Pool *pool;

	for (pool = pools; pool != NULL; pool = pool->next)
		if (pool->options.length == options.length &&
			memcmp(pool->options.data, options.data, options.length) == 0)
		{
			rq_buffer_free(&options);
			if (pool->route_name != route_name)
				pool->route_name = NULL;
			return pool;
		}

	pool = rq_alloc(sizeof(Pool));
	*pool = (Pool){.conninfo = conninfo,
				   .options = options,
				   .route_name = route_name,
				   .next = pools,
				   .lock = PTHREAD_MUTEX_INITIALIZER};
	STAILQ_INIT(&pool->waiters);
	pools = pool;
	return pool;
}

bool
rq_pool_is_shared(const Pool *pool)
{
	return pool->route_name == NULL;
}

/* A server says nothing to an idle session, except that it is ending it. */
static bool
has_ended(const PGconn *connection)
{
	struct pollfd socket = {.fd = PQsocket(connection), .events = POLLIN};

	return poll(&socket, 1, 0) > 0;
}

/*
 * Returns a connection, waiting for one if need be.  The caller checks its
 * status, and in any case passes it to rq_pool_return or rq_pool_discard.
 */
PGconn *
rq_pool_borrow(Pool *pool)
{
	PGconn *connection = NULL;

	pthread_mutex_lock(&pool->lock);
	if (pool->lent_count < POOL_SIZE)
		pool->lent_count++;
	else
	{
		Waiter waiter = {.turn_came = PTHREAD_COND_INITIALIZER};

		STAILQ_INSERT_TAIL(&pool->waiters, &waiter, link);
		while (!waiter.has_turn)
			pthread_cond_wait(&waiter.turn_came, &pool->lock);
		pthread_cond_destroy(&waiter.turn_came);
	}
	if (pool->idle_count > 0)
		connection = pool->idle[--pool->idle_count];
	pthread_mutex_unlock(&pool->lock);

	if (connection != NULL && !has_ended(connection))
		return connection;
	PQfinish(connection);
	return rq_conninfo_connect(pool->conninfo, pool->route_name);
}

/* Gives a borrower's turn to the next in line.  The caller holds the lock. */
static void
pass_turn(Pool *pool)
{
	Waiter *waiter = STAILQ_FIRST(&pool->waiters);

	assert(pool->lent_count > 0);
	if (waiter == NULL)
	{
		pool->lent_count--;
		return;
	}
	STAILQ_REMOVE_HEAD(&pool->waiters, link);
	waiter->has_turn = true;
	pthread_cond_signal(&waiter->turn_came);
}

void
rq_pool_return(Pool *pool, PGconn *connection)
{
	pthread_mutex_lock(&pool->lock);
	assert(pool->idle_count < POOL_SIZE);
	pool->idle[pool->idle_count++] = connection;
	pass_turn(pool);
	pthread_mutex_unlock(&pool->lock);
}

static void
close_idle(Pool *pool)
{
	while (pool->idle_count > 0)
		PQfinish(pool->idle[--pool->idle_count]);
}

/*
 * Closes a connection on which something has failed.  If it was lost, the idle
 * ones go too: with a server gone silent, each would take a minute to fail.
 */
void
rq_pool_discard(Pool *pool, PGconn *connection)
{
	bool lost = PQstatus(connection) != CONNECTION_OK;

	PQfinish(connection);
	pthread_mutex_lock(&pool->lock);
	if (lost)
		close_idle(pool);
	pass_turn(pool);
	pthread_mutex_unlock(&pool->lock);
}

/* Says goodbye to the servers, once all routes have stopped. */
void
rq_pools_close(void)
{
	for (Pool *pool = pools; pool != NULL; pool = pool->next)
		close_idle(pool);
}
