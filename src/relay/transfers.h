/*
 * transfers.h
 *		Running many libcurl transfers on one thread.
 */
#ifndef TRANSFERS_H
#define TRANSFERS_H

#include <curl/curl.h>

#include "relay.h"

typedef struct Transfers
{
	CURLM *multi;
	int epoll;
	int wake_fd;
} Transfers;

extern void rq_transfers_open(Transfers *transfers, int wake_fd);
extern bool rq_transfers_run(Transfers *transfers);
extern void rq_transfers_close(Transfers *transfers);

#endif /* TRANSFERS_H */
