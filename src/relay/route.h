/*
 * route.h
 *		A route, as the configuration file describes it.
 */
#ifndef ROUTE_H
#define ROUTE_H

#include <curl/curl.h>
#include <librdkafka/rdkafka.h>

#include "address.h"
#include "frontend/buffer.h"
#include "relay.h"

/* Bits, so that an option can name the kinds that it applies to. */
typedef enum RouteKind
{
	QUEUE_TO_KAFKA = 1,
	QUEUE_TO_WEBHOOK = 2,
	QUEUE_TO_QUEUE = 4,
	KAFKA_TO_QUEUE = 8,
	QUEUE_TO_ENDPOINTS = 16
} RouteKind;

#define OVER_HTTP (QUEUE_TO_WEBHOOK | QUEUE_TO_ENDPOINTS)

/* The values of options that are one of a few words, in the words' order. */
enum
{
	BODY_PAYLOAD,
	BODY_ENVELOPE
};

enum
{
	RETRY_AFTER_JOB,
	RETRY_AFTER_TENANT,
	RETRY_AFTER_QUEUE
};

enum
{
	RECORD_KEY_KEY,
	RECORD_KEY_ORDERING_KEY,
	RECORD_KEY_NONE
};

/* What the file says in kafka.auto.offset.reset. */
typedef enum OffsetReset
{
	OFFSET_RESET_EARLIEST,
	OFFSET_RESET_LATEST,
	OFFSET_RESET_ERROR
} OffsetReset;

#define HTTP_STATUSES 600
#define MAX_SECRETS 4

/* Read-only once the routes have started.  docs/relay.md has each option. */
struct Route
{
	const char *name;
	RouteKind kind;
	const char *database;
	Pool *pool;
	int64_t drain_ms;
	int64_t body;

	/* From a queue. */
	const char *from_queue;
	int64_t lease_ms;
	int64_t max_in_flight;
	size_t max_held_bytes; /* what the route aims to stay below */
	size_t max_slow_bytes; /* and how much more for jobs that are slow */
	Outbound *outbound;

	/* To a queue or topic. */
	const char *target_kind; /* "queue" or "topic" */
	const char *target;
	const char *to_database;
	Pool *to_pool;
	int64_t remember_ms;

	/* To or from Kafka. */
	const char *kafka_topic;
	rd_kafka_conf_t *kafka;
	const char *kafka_group;
	OffsetReset offset_reset;
	int64_t record_key;

	/* To a webhook or to endpoints. */
	const char *url;
	const char *proxy;
	const char *ca_file;
	const char *cert_file;
	const char *key_file;
	int64_t timeout_ms;
	int64_t max_response;
	int64_t retry_after;
	int64_t max_retry_after_ms;
	bool done_on[HTTP_STATUSES];
	bool retry_on[HTTP_STATUSES];
	struct curl_slist *headers;			/* whole lines */
	struct curl_slist *forward_headers; /* names */
	Buffer secrets[MAX_SECRETS];		/* decoded; the rest are empty */

	/* To endpoints. */
	Networks allow_networks;
	bool allow_http;
	int64_t max_idle_connections;

	Route *next;
};

extern Route *rq_routes_load(const char *path);
extern void rq_route_describe(const Route *route);

#endif /* ROUTE_H */
