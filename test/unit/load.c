/*
 * load.c
 *		Properties of policy/load.c.
 */
#include "c.h"

#include "policy/load.h"
#include "property.h"

static RqLoad
draw_load(int processes)
{
	double runnable = processes * draw_fraction();

	return (RqLoad){.runnable = runnable,
					.running = runnable * draw_fraction(),
					.wal = processes * draw_fraction()};
}

/* How many of 64 like workers go on, each deciding in turn. */
static int
workers_going_on(RqLoad worker, RqLoad clients, int ncpus)
{
	int n = 0;

	while (n < 64 &&
		   !rq_load_competes(&worker,
							 &(RqLoad){n * worker.runnable, n * worker.running,
									   n * worker.wal},
							 &clients, ncpus))
		n++;
	return n;
}

static void
an_idle_server_is_the_workers(void)
{
	RqLoad monitor = {.runnable = 0.01, .wal = 0.01};

	EXPECT(workers_going_on(draw_load(1), monitor, draw_int(1, 64)) == 64);
}

static void
handlers_that_wait_all_run(void)
{
	RqLoad waiting = {.runnable = 0.1, .running = 0.1, .wal = 0.1};

	EXPECT(workers_going_on(waiting, draw_load(100), draw_int(1, 64)) == 64);
}

static void
workers_keep_a_tenth(void)
{
	RqLoad worker = draw_load(1);
	int ncpus = draw_int(1, 64);
	int n = workers_going_on(worker, draw_load(1000), ncpus);

	EXPECT(n >= 1);
	EXPECT(n == 64 || n * worker.running >= ncpus * 0.1);
}

static void
workers_get_the_cpus_that_clients_leave(void)
{
	RqLoad computing = {.runnable = 1, .running = 1};
	int ncpus = draw_int(2, 64);
	int clients = draw_int(1, ncpus - 1 - ncpus / 10);

	EXPECT(workers_going_on(computing, (RqLoad){.runnable = clients}, ncpus) ==
		   ncpus - clients);
}

static void
one_writes_in_bulk_while_clients_wait_for_wal(void)
{
	RqLoad writing = {.runnable = 0.9, .running = 0.9, .wal = 1};

	EXPECT(workers_going_on(writing, (RqLoad){.wal = 0.5}, draw_int(1, 8)) ==
		   1);
}

static void
a_rest_leaves_the_bulk_rate_and_two_fifths(void)
{
	double bulk = 20 * draw_fraction();
	RqLoad clients = draw_load(4);
	double share = 1 / (1 + rq_load_rest(bulk, &clients));

	EXPECT(share > 0.399 && share <= 1);
	EXPECT(share == 1 || bulk * share > 0.999);
	EXPECT(rq_load_rest(bulk, &(RqLoad){.runnable = 100}) == 0);
	EXPECT(rq_load_rest(bulk + 2, &(RqLoad){.wal = 1}) >= 1);
}

void
test_load(void)
{
	RUN(an_idle_server_is_the_workers, 2000);
	RUN(handlers_that_wait_all_run, 2000);
	RUN(workers_keep_a_tenth, 20000);
	RUN(workers_get_the_cpus_that_clients_leave, 2000);
	RUN(a_rest_leaves_the_bulk_rate_and_two_fifths, 2000);
	RUN(one_writes_in_bulk_while_clients_wait_for_wal, 100);
}
