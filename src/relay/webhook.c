/*
 * webhook.c
 *		The sink for a URL in the file, or for the endpoints of tenants.
 *
 * A job is leased only when its request can start, so the time limit counts no
 * waiting on this side.  Nothing here counts an endpoint's requests: the queue
 * leases no more of a tenant's jobs than its tenant_concurrency, which holds
 * across all copies of the relay.  Nor are endpoints cached, as each job comes
 * with its own.
 */
#include <stdlib.h>

#include "endpoint.h"
#include "outbound.h"
#include "transfers.h"

typedef struct Client
{
	const Route *route;
	Outbound *outbound;
	Transfers transfers;
	Connections *connections; /* NULL unless the route is to endpoints */
	Request *requests;		  /* max_in_flight of them, set up at first use */
	Request *idle;
	Scratch scratch;
	bool finished_any; /* since the last flush */
} Client;

static void
start_request(Client *client, Job *job)
{
	Request *request = client->idle;

	client->idle = request->next_idle;
	if (request->curl == NULL)
	{
		request->route = client->route;
		rq_request_set_up(request);
		rq_response_set_up(request);
		if (client->connections != NULL)
			rq_endpoint_set_up(client->connections, request);
	}
	rq_request_prepare(request, job, &client->scratch);
	if (client->connections != NULL)
		rq_endpoint_attach(client->connections, request);
	if (curl_multi_add_handle(client->transfers.multi, request->curl) !=
		CURLM_OK)
		rq_die("could not start an HTTP request");
}

static void
start_requests(Client *client)
{
	Job *job;

	while (client->idle != NULL && (job = rq_outbound_take(client->outbound)))
	{
		bool to_endpoint = client->connections != NULL;

		if (to_endpoint && job->endpoint.url == NULL)
			rq_outbound_postpone(client->outbound, job);
		else if (to_endpoint && !rq_endpoint_check_url(client->route, job))
			rq_outbound_finish(client->outbound, job, OUTCOME_RETRY);
		else
		{
			start_request(client, job);
			continue;
		}
		client->finished_any = true;
	}
}

/* Ends a transfer, makes its request idle, and returns its job's outcome. */
static Outcome
end_request(Client *client, Request *request, CURLcode result)
{
	Outcome outcome = OUTCOME_RETRY;

	curl_multi_remove_handle(client->transfers.multi, request->curl);
	if (client->connections == NULL ||
		rq_endpoint_detach(client->connections, request))
		outcome = rq_response_judge(request, result);
	rq_request_clear(request);
	request->next_idle = client->idle;
	client->idle = request;
	return outcome;
}

static void
finish_requests(Client *client)
{
	CURLM *multi = client->transfers.multi;
	const CURLMsg *message;
	int remaining;

	while ((message = curl_multi_info_read(multi, &remaining)) != NULL)
	{
		Request *request;
		Job *job;

		curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE,
						  (char **) &request);
		job = request->job;
		rq_outbound_finish(client->outbound, job,
						   end_request(client, request, message->data.result));
		client->finished_any = true;
	}
	if (client->finished_any)
		rq_outbound_flush(client->outbound);
	client->finished_any = false;
}

void
rq_webhook_post(const Route *route, Outbound *outbound)
{
	size_t count = (size_t) route->max_in_flight;
	Client client = {.route = route,
					 .outbound = outbound,
					 .requests = rq_alloc(count * sizeof(Request))};

	rq_transfers_open(&client.transfers, rq_outbound_wake_pipe(outbound)[0]);
	curl_multi_setopt(client.transfers.multi, CURLMOPT_MAXCONNECTS,
					  (long) count);
	if (route->kind == QUEUE_TO_ENDPOINTS)
		client.connections = rq_connections_new(route);
	for (size_t i = 0; i < count; i++)
	{
		client.requests[i].next_idle = client.idle;
		client.idle = &client.requests[i];
	}

	while (rq_outbound_running(outbound))
	{
		if (rq_transfers_run(&client.transfers))
			rq_outbound_wait(outbound, 0);
		start_requests(&client);
		finish_requests(&client);
		if (client.connections != NULL)
			rq_connections_close_unused(client.connections);
	}

	/* The jobs of these requests stay unfinished, and so are released. */
	for (size_t i = 0; i < count; i++)
	{
		if (client.requests[i].job != NULL)
			end_request(&client, &client.requests[i],
						CURLE_ABORTED_BY_CALLBACK);
		curl_easy_cleanup(client.requests[i].curl);
	}
	if (client.connections != NULL)
		rq_connections_free(client.connections);
	rq_transfers_close(&client.transfers);
	free(client.requests);
	rq_scratch_free(&client.scratch);
}
