/*
 * kafka_out.c
 *		The sink for a Kafka topic.
 *
 * Producing a record only buffers it, so a job is finished at its delivery
 * report and not before.  librdkafka retries by itself for message.timeout.ms;
 * the job stays leased all that time.
 */
#include <stdio.h>
#include <string.h>

#include "kafka.h"
#include "outbound.h"

#define FLUSH_MS 1000

typedef struct Producer
{
	const Route *route; /* first, for rq_kafka_open */
	Outbound *outbound;
	rd_kafka_t *kafka;
} Producer;

static Outcome
outcome_of(rd_kafka_resp_err_t error)
{
	switch (error)
	{
		case RD_KAFKA_RESP_ERR_NO_ERROR:
			return OUTCOME_DONE;
		case RD_KAFKA_RESP_ERR__PURGE_QUEUE:
		case RD_KAFKA_RESP_ERR__PURGE_INFLIGHT:
		case RD_KAFKA_RESP_ERR__FATAL:
			return OUTCOME_RELEASE;
		default:
			return OUTCOME_RETRY;
	}
}

static void
finish(Producer *producer, Job *job, rd_kafka_resp_err_t error,
	   Outcome outcome)
{
	if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		/* The client's own errors are negative, and vary between versions. */
		(void) snprintf(job->code, sizeof(job->code), "KF%03u",
						error > 0 ? (unsigned) error % 1000 : 999);
		rq_buffer_printf(&job->error, "Kafka: %s", rd_kafka_err2str(error));
	}
	rq_outbound_finish(producer->outbound, job, outcome);
}

/*
 * A broker refuses a whole batch for one bad record, so no error here proves
 * that this job is at fault, and none makes it dead at once.
 */
static void
on_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *record,
			void *producer)
{
	(void) kafka;
	finish(producer, record->_private, record->err, outcome_of(record->err));
}

static rd_kafka_resp_err_t
try_produce(Producer *producer, Job *job)
{
	rd_kafka_headers_t *headers = rd_kafka_headers_new(4);
	const char *key = job->ordering_key;
	size_t key_length = key != NULL ? strlen(key) : 0;
	const char *name;
	const char *value = NULL;
	rd_kafka_resp_err_t error;

	rd_kafka_header_add(headers, ID_HEADER, -1, job->message_id, -1);
	while (rq_job_next_header(job, &name, &value))
		if (strcmp(name, ID_HEADER) != 0)
			rd_kafka_header_add(headers, name, -1, value, -1);

	error = rd_kafka_producev(
		producer->kafka, RD_KAFKA_V_TOPIC(producer->route->kafka_topic),
		RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
		RD_KAFKA_V_VALUE((void *) job->body, job->body_length),
		RD_KAFKA_V_KEY(key, key_length), RD_KAFKA_V_HEADERS(headers),
		RD_KAFKA_V_OPAQUE(job), RD_KAFKA_V_END);
	if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
		rd_kafka_headers_destroy(headers);
	return error;
}

static void
produce(Producer *producer, Job *job)
{
	rd_kafka_resp_err_t error;

	/* With a small queue.buffering.max.messages, wait until some are sent. */
	while ((error = try_produce(producer, job)) ==
			   RD_KAFKA_RESP_ERR__QUEUE_FULL &&
		   rd_kafka_outq_len(producer->kafka) > 0)
	{
		if (!rq_outbound_running(producer->outbound))
			return;
		rd_kafka_poll(producer->kafka, TICK_MS);
		rq_outbound_flush(producer->outbound);
	}
	if (error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
		finish(producer, job, error, OUTCOME_DEAD);
	else if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
		finish(producer, job, error, outcome_of(error));
}

/* Uses one client until the route stops or the client fails for good. */
static void
run_producer(Producer *producer)
{
	Outbound *outbound = producer->outbound;
	rd_kafka_queue_t *reports = rd_kafka_queue_get_main(producer->kafka);
	Job *job;

	rd_kafka_queue_io_event_enable(reports, rq_outbound_wake_pipe(outbound)[1],
								   "", 1);
	while (rq_outbound_running(outbound) &&
		   !rd_kafka_fatal_error(producer->kafka, NULL, 0))
	{
		rq_outbound_wait(outbound, TICK_MS);
		while ((job = rq_outbound_take(outbound)) != NULL)
			produce(producer, job);
		while (rd_kafka_poll(producer->kafka, 0) > 0)
			continue;
		rq_outbound_flush(outbound);
	}
	rd_kafka_queue_io_event_enable(reports, -1, NULL, 0);
	rd_kafka_queue_destroy(reports);

	/* A job without a delivery report would stay leased for ever. */
	do
		rd_kafka_purge(producer->kafka,
					   RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
	while (rd_kafka_flush(producer->kafka, FLUSH_MS) != 0 &&
		   rq_outbound_running(outbound));
	rq_outbound_flush(outbound);
}

void
rq_kafka_produce(const Route *route, Outbound *outbound)
{
	Producer producer = {.route = route, .outbound = outbound};
	int failures = 0;

	for (;;)
	{
		rd_kafka_conf_t *conf = rd_kafka_conf_dup(route->kafka);

		rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
		producer.kafka = rq_kafka_open(&producer.route, conf);
		if (producer.kafka != NULL)
		{
			run_producer(&producer);
			rd_kafka_destroy(producer.kafka);
		}
		if (!rq_outbound_running(outbound))
			return;
		rq_warn(route, "the Kafka producer has failed; starting a new one");
		rq_back_off(&failures);
	}
}
