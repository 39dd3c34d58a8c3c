/*
 * main.c
 *		retry_queue_relay: the command line, and starting and stopping routes.
 */
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kafka.h"
#include "outbound.h"
#include "pool.h"
#include "receiver.h"

/* The time that routes get after drain_timeout to settle jobs and disconnect. */
#define GRACE_MS 5000

/* Descriptors for a route's own use, and for a request that is connecting. */
#define ROUTE_DESCRIPTORS 16
#define REQUEST_DESCRIPTORS 3

static const char usage[] = PROGRAM
	" moves messages between retry_queue and Kafka, webhooks\n"
	"or another database.\n"
	"\n"
	"Usage:\n"
	"  " PROGRAM " --config FILE [--check]\n"
	"\n"
	"Options:\n"
	"  -c, --config FILE  the INI file that lists the routes\n"
	"      --check        validate the file and exit; connects to nothing\n"
	"  -V, --version      print the version and exit\n"
	"  -h, --help         print this help and exit\n"
	"\n"
	"A route is a section with one source and one destination:\n"
	"  [orders]\n"
	"  database = dbname=shop\n"
	"  from_queue = orders_out     ; or from_kafka\n"
	"  to_url = https://example.com/hook\n"
	"  ; or to_endpoints = true, to_kafka, to_queue, to_topic\n"
	"\n"
	"SIGTERM or SIGINT drains the routes; a second one exits at once.\n";

static atomic_int running_routes;

static void *
run_route(void *argument)
{
	const Route *route = argument;

	switch (route->kind)
	{
		case QUEUE_TO_KAFKA:
			rq_outbound_run(route->outbound, rq_kafka_produce);
			break;
		case QUEUE_TO_WEBHOOK:
		case QUEUE_TO_ENDPOINTS:
			rq_outbound_run(route->outbound, rq_webhook_post);
			break;
		case QUEUE_TO_QUEUE:
			rq_outbound_run(route->outbound, rq_forward_jobs);
			break;
		case KAFKA_TO_QUEUE:
			rq_kafka_consume(route);
			break;
	}
	running_routes--;
	return NULL;
}

/* Lowers a setting in proportion, if fewer are available than wanted. */
static void
lower_to_fit(const Route *route, const char *name, int64_t *value,
			 int64_t available, int64_t wanted)
{
	if (*value == 0 || wanted <= available)
		return;
	*value = MAX(*value * available / wanted, 1);
	rq_log(route, "%s lowered to %" PRId64 " to fit the limit on open files",
		   name, *value);
}

/*
 * A request that finds no descriptor would cost its job an attempt.  So take
 * all that the system allows.  If they are too few, keep fewer idle
 * connections, and if need be send fewer requests at once.
 */
static void
fit_descriptor_limit(Route *routes)
{
	struct rlimit limit;
	int64_t available;
	int64_t busy = 0;
	int64_t idle = 0;
	int64_t for_idle;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		return;
	if (setrlimit(RLIMIT_NOFILE,
				  &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
		limit.rlim_cur = limit.rlim_max;

	available = (int64_t) MIN(limit.rlim_cur, INT32_MAX);
	for (const Route *route = routes; route != NULL; route = route->next)
	{
		available -= ROUTE_DESCRIPTORS;
		if (route->kind & OVER_HTTP)
			busy += route->max_in_flight * REQUEST_DESCRIPTORS;

		/* Requests that end together can exceed max_idle_connections. */
		if (route->kind == QUEUE_TO_ENDPOINTS)
			busy += route->max_in_flight;
		idle += route->max_idle_connections;
	}

	for_idle = MIN(idle, MAX(available - busy, available / 4));
	for (Route *route = routes; route != NULL; route = route->next)
		if (route->kind & OVER_HTTP)
		{
			lower_to_fit(route, "max_in_flight", &route->max_in_flight,
						 available - MAX(for_idle, 0), busy);
			lower_to_fit(route, "max_idle_connections",
						 &route->max_idle_connections, for_idle, idle);
		}
}

/* Starts the routes.  What they share is set up before any of them runs. */
static void
start_routes(Route *routes)
{
	for (Route *route = routes; route != NULL; route = route->next)
	{
		route->pool = rq_pool_join(route->database, route->name);
		if (route->kind == QUEUE_TO_QUEUE)
			route->to_pool = rq_pool_join(route->to_database, route->name);
		if (route->kind != KAFKA_TO_QUEUE)
			route->outbound = rq_outbound_new(route);
	}
	for (Route *route = routes; route != NULL; route = route->next)
	{
		running_routes++;
		pthread_detach(rq_thread_start(run_route, route));
	}
	rq_receivers_start();
}

static int
run(Route *routes)
{
	const struct timespec pause = {.tv_nsec = 10000000};
	int64_t drain_ms = 0;
	int64_t deadline;
	sigset_t signals;
	int received;

	/* Threads inherit the mask, so these signals come to this one alone. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	(void) signal(SIGPIPE, SIG_IGN);
	(void) signal(SIGHUP, SIG_IGN);

	/* random() serves only for jitter, which should differ between copies. */
	srandom((unsigned) (getpid() ^ rq_now_ms()));
	fit_descriptor_limit(routes);
	rq_log(NULL, "version " RQ_VERSION " started");
	start_routes(routes);
	for (const Route *route = routes; route != NULL; route = route->next)
		drain_ms = MAX(drain_ms, route->drain_ms);

	sigwait(&signals, &received);
	rq_stop();
	rq_log(NULL, "draining");
	deadline = rq_now_ms() + drain_ms + GRACE_MS;
	while (running_routes > 0)
		if (sigtimedwait(&signals, NULL, &pause) > 0 || rq_now_ms() > deadline)
			rq_die("stopped before draining; jobs that are still leased "
				   "return when their leases lapse");
	rq_pools_close();
	rq_log(NULL, "stopped");
	return EXIT_SUCCESS;
}

int
main(int argc, char **argv)
{
	static const struct option options[] = {
		{"config", required_argument, NULL, 'c'},
		{"check", no_argument, NULL, 'k'},
		{"version", no_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},
		{NULL, 0, NULL, 0}};
	static Route
		*volatile routes; /* static, so that a leak checker finds it */
	const char *path = NULL;
	bool check = false;
	int option;

	rq_progname = PROGRAM;
	while ((option = getopt_long(argc, argv, "c:Vh", options, NULL)) != -1)
		switch (option)
		{
			case 'c':
				path = optarg;
				break;
			case 'k':
				check = true;
				break;
			case 'V':
				return puts(PROGRAM " " RQ_VERSION) == EOF;
			case 'h':
				return fputs(usage, stdout) == EOF;
			default:
				return rq_refuse_usage(NULL);
		}
	if (optind < argc)
		return rq_refuse_usage("the file's name must follow --config");
	if (path == NULL)
		return rq_refuse_usage("--config FILE is required");

	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		rq_die("could not set up libcurl");
	routes = rq_routes_load(path);
	if (!check)
		return run(routes);

	for (const Route *route = routes; route != NULL; route = route->next)
		rq_route_describe(route);
	return EXIT_SUCCESS;
}
