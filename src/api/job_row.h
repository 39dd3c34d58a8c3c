/*
 * job_row.h
 *		A job as a row of the view "jobs".
 */
#ifndef RQ_JOB_ROW_H
#define RQ_JOB_ROW_H

#include "api/rows.h"
#include "store/listed.h"
#include "store/queues.h"

/* The columns that may be large.  One that is not asked for is left NULL. */
#define RQ_WITH_PAYLOAD 0x01
#define RQ_WITH_HEADERS 0x02
#define RQ_WITH_OUTPUT 0x04 /* result and checkpoint */

extern void rq_add_job(RqResultRow *row, const RqQueue *queue,
					   const RqListed *listed, int with);

#endif /* RQ_JOB_ROW_H */
