/*
 * receiver.c
 *		Leasing jobs for all the routes on one database.
 *
 * The routes that share a pool are served by two threads, however many they
 * are.  The first asks for jobs for every route that has room, in one call that
 * waits for up to a second.  A route that was full at that moment cannot join
 * the call, so the second thread stands in for the first until the call ends.
 * It never waits in the server, and so is always at hand for another route.
 *
 * One route must not stop the others.  When the server refuses a call, each of
 * its routes is "suspect" and is served alone, until a call for it succeeds.
 * Only those that fail alone then back off.
 *
 * Each group has a mutex, which is not held during a call.  Invariant: a queue
 * is in one call at a time, for one route.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "receiver.h"
#include "route.h"

/* The wait is short because it holds a snapshot, and delays a stop. */
#define WAIT_MS 1000

/* How soon the stand-in asks again after it has found nothing. */
#define STAND_IN_PAUSE_MS 10

typedef struct Group
{
	Pool *pool;
	Intake **intakes;
	int count;
	struct Group *next;

	pthread_mutex_t lock; /* guards the rest, and the intakes */
	pthread_cond_t changed;
	int turn;		 /* the intake that is considered first */
	bool first_busy; /* is the first thread in a call? */
} Group;

/* A route's place in its group. */
struct Intake
{
	const Route *route;
	const IntakeCalls *calls;
	void *argument;
	Group *group;

	Intake *holder; /* the first intake of this queue, which has "in_call" */
	bool in_call;
	bool declared; /* the queue knows that it feeds endpoints, if it does */
	bool suspect;
	int failures; /* in a row */
	int64_t not_before;
};

/* What one thread is asking for. */
typedef struct Call
{
	Db db;
	Intake **intakes;
	Demand *demands; /* parallel to intakes */
	int count;
} Call;

static Group *groups;

static Group *
group_of(Pool *pool)
{
	Group *group = groups;

	while (group != NULL && group->pool != pool)
		group = group->next;
	if (group != NULL)
		return group;

	group = rq_alloc(sizeof(Group));
	*group = (Group){
		.pool = pool, .next = groups, .lock = PTHREAD_MUTEX_INITIALIZER};
	rq_condition_init(&group->changed);
	groups = group;
	return group;
}

/* Has a route served from rq_receivers_start on. */
Intake *
rq_receiver_add(const Route *route, const IntakeCalls *calls, void *argument)
{
	Group *group = group_of(route->pool);
	Intake *intake = rq_alloc(sizeof(Intake));

	*intake = (Intake){.route = route,
					   .calls = calls,
					   .argument = argument,
					   .group = group,
					   .holder = intake,
					   .declared = route->kind != QUEUE_TO_ENDPOINTS};
	for (int i = 0; i < group->count; i++)
		if (strcmp(group->intakes[i]->route->from_queue, route->from_queue) ==
			0)
			intake->holder = group->intakes[i]->holder;

	group->intakes = rq_realloc(group->intakes, (size_t) (group->count + 1) *
													sizeof(Intake *));
	group->intakes[group->count++] = intake;
	return intake;
}

/* Tells the receivers that a route may have more room. */
void
rq_receiver_wake(Intake *intake)
{
	pthread_mutex_lock(&intake->group->lock);
	pthread_cond_broadcast(&intake->group->changed);
	pthread_mutex_unlock(&intake->group->lock);
}

static bool
goes_alone(const Intake *intake)
{
	return intake->suspect || !intake->declared;
}

/* Puts into the call one route that must go alone, or else all the others. */
static void
gather(Group *group, Call *call, bool alone)
{
	int64_t now = rq_now_ms();
	int first = group->turn;

	for (int i = 0; i < group->count && !(alone && call->count > 0); i++)
	{
		int place = (first + i) % group->count;
		Intake *intake = group->intakes[place];
		int room;

		if (goes_alone(intake) != alone || intake->holder->in_call ||
			now < intake->not_before ||
			(room = intake->calls->room(intake->argument)) <= 0)
			continue;
		if (call->count == 0)
			group->turn = place + 1;
		intake->holder->in_call = true;
		call->intakes[call->count] = intake;
		call->demands[call->count++] =
			(Demand){.route = intake->route, .max_jobs = room};
	}
}

static void
note_failure(const Call *call)
{
	bool refused = call->db.sqlstate[0] != '\0';
	int failures = call->intakes[0]->failures;
	int64_t not_before = 0;

	if (!refused || call->count == 1)
		not_before = rq_now_ms() + rq_next_back_off(&failures);
	for (int i = 0; i < call->count; i++)
	{
		call->intakes[i]->suspect = refused;
		call->intakes[i]->failures = failures;
		call->intakes[i]->not_before = not_before;
	}
}

/* Gives each route the jobs that were leased for it. */
static void
hand_out(const Call *call)
{
	for (int i = 0; i < call->count; i++)
	{
		Intake *intake = call->intakes[i];
		const Demand *demand = &call->demands[i];

		if (intake->failures > 0)
			rq_warn(intake->route, "the database had failed, and works again");
		intake->suspect = false;
		intake->failures = 0;
		intake->declared = !demand->lacks_endpoint;
		if (demand->count > 0)
			intake->calls->accept(intake->argument, demand->jobs,
								  demand->count, !call->db.unreplicated);
	}
}

/* Makes the call, and returns the number of jobs.  Lets go of the lock. */
static int
make_call(Group *group, Call *call, int wait_ms)
{
	Job *jobs[BATCH_MESSAGES];
	bool declared = call->intakes[0]->declared;
	int count = -1;

	call->db.route = call->count == 1 ? call->intakes[0]->route : NULL;
	pthread_mutex_unlock(&group->lock);
	if (declared || rq_job_use_endpoints(&call->db))
		count = rq_job_receive(&call->db, call->demands, call->count, wait_ms,
							   jobs);
	pthread_mutex_lock(&group->lock);

	if (count < 0)
		note_failure(call);
	else
		hand_out(call);
	for (int i = 0; i < call->count; i++)
		call->intakes[i]->holder->in_call = false;
	call->count = 0;
	return count;
}

/* Serves the routes that have room; false if there is nothing more to do. */
static bool
serve(Group *group, Call *call, bool first)
{
	bool more = false;

	/* The stand-in does this, so that the first thread keeps the others. */
	if (!first || group->count == 1)
		gather(group, call, true);
	if (call->count > 0)
	{
		make_call(group, call, 0);
		more = true;
		pthread_cond_broadcast(&group->changed);
	}

	if (first || group->first_busy)
		gather(group, call, false);
	if (call->count == 0)
		return more;

	if (first)
	{
		group->first_busy = true;
		if (call->count < group->count)
			pthread_cond_broadcast(&group->changed);
		make_call(group, call, WAIT_MS);
		group->first_busy = false;
		return true;
	}

	more |= make_call(group, call, 0) > 0;
	if (!group->first_busy)
		pthread_cond_broadcast(&group->changed);
	if (!more)
		rq_condition_wait(&group->changed, &group->lock, STAND_IN_PAUSE_MS);
	return true;
}

static void
run_receiver(Group *group, bool first)
{
	size_t count = (size_t) group->count;
	Call call = {.db = {.pool = group->pool, .impatient = true},
				 .intakes = rq_alloc(count * sizeof(Intake *)),
				 .demands = rq_alloc(count * sizeof(Demand))};

	pthread_mutex_lock(&group->lock);
	while (!rq_stopping())
		if (!serve(group, &call, first))
			rq_condition_wait(&group->changed, &group->lock, TICK_MS / 2);
	pthread_mutex_unlock(&group->lock);
	free(call.intakes);
	free(call.demands);
}

static void *
run_stand_in(void *group)
{
	run_receiver(group, false);
	return NULL;
}

static void *
run_first(void *argument)
{
	Group *group = argument;

	if (group->count == 1)
		run_receiver(group, true);
	else
	{
		pthread_t stand_in = rq_thread_start(run_stand_in, group);

		run_receiver(group, true);
		pthread_join(stand_in, NULL);
	}

	pthread_mutex_lock(&group->lock);
	for (int i = 0; i < group->count; i++)
		group->intakes[i]->calls->end(group->intakes[i]->argument);
	pthread_mutex_unlock(&group->lock);
	return NULL;
}

void
rq_receivers_start(void)
{
	for (Group *group = groups; group != NULL; group = group->next)
		pthread_detach(rq_thread_start(run_first, group));
}
