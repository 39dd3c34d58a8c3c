/*
 * mock_kafka.c
 *		librdkafka's mock cluster on loopback, steered through standard input.
 *
 * Prints its bootstrap servers, then answers each command with "ok", and ends
 * with its input:
 *
 *	topic NAME PARTITIONS
 *	down | up					all brokers
 *	delay MILLISECONDS			of every answer
 *	fail COUNT ERROR			the next produce requests, with Kafka's code
 *	fail_fetch COUNT ERROR		the next fetch requests
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#define BROKERS 3
#define ALL_BROKERS (-1)
#define PRODUCE_REQUEST 0
#define FETCH_REQUEST 1

static int
number(const char *text)
{
	return (int) strtol(text, NULL, 10);
}

static rd_kafka_resp_err_t
obey(rd_kafka_mock_cluster_t *cluster, const char *line)
{
	char command[16] = "";
	char first[256] = "";
	char second[16] = "";
	int16_t request = PRODUCE_REQUEST;

	(void) sscanf(line, "%15s %255s %15s", command, first, second);
	if (strcmp(command, "topic") == 0)
		return rd_kafka_mock_topic_create(cluster, first, number(second), 1);
	if (strcmp(command, "down") == 0)
		return rd_kafka_mock_broker_set_down(cluster, ALL_BROKERS);
	if (strcmp(command, "up") == 0)
		return rd_kafka_mock_broker_set_up(cluster, ALL_BROKERS);
	if (strcmp(command, "delay") == 0)
		return rd_kafka_mock_broker_set_rtt(cluster, ALL_BROKERS,
											number(first));
	if (strcmp(command, "fail_fetch") == 0)
		request = FETCH_REQUEST;
	else if (strcmp(command, "fail") != 0)
		return RD_KAFKA_RESP_ERR__INVALID_ARG;
	for (int i = 0; i < number(first); i++)
		rd_kafka_mock_push_request_errors(cluster, request, 1, number(second));
	return RD_KAFKA_RESP_ERR_NO_ERROR;
}

int
main(void)
{
	char line[512] = "";
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_mock_cluster_t *cluster = NULL;
	rd_kafka_t *kafka;

	rd_kafka_conf_set(conf, "log_level", "3", NULL, 0);
	kafka = rd_kafka_new(RD_KAFKA_PRODUCER, conf, line, sizeof(line));
	if (kafka != NULL)
		cluster = rd_kafka_mock_cluster_new(kafka, BROKERS);
	if (cluster == NULL)
	{
		(void) fprintf(stderr, "could not start the cluster: %s\n", line);
		return EXIT_FAILURE;
	}

	(void) setvbuf(stdout, NULL, _IOLBF, 0);
	puts(rd_kafka_mock_cluster_bootstraps(cluster));
	while (fgets(line, sizeof(line), stdin) != NULL)
	{
		rd_kafka_resp_err_t error = obey(cluster, line);

		puts(error == 0 ? "ok" : rd_kafka_err2str(error));
	}
	rd_kafka_mock_cluster_destroy(cluster);
	rd_kafka_destroy(kafka);
	return EXIT_SUCCESS;
}
