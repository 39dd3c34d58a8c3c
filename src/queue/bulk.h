/*
 * bulk.h
 *		What operators do to many jobs at once.
 */
#ifndef RQ_BULK_H
#define RQ_BULK_H

#include "store/listing.h"

typedef struct RqSelection
{
	TimestampTz since; /* included */
	TimestampTz until; /* excluded */
	text *error_like;  /* NULL for any, or none */
	text *tenant;	   /* NULL for any, or none */
	int64 max_jobs;
} RqSelection;

extern int64 rq_bulk_redrive(const RqQueue *queue,
							 const RqSelection *selection, int64 spread,
							 const char *reason);
extern int64 rq_bulk_replay(const RqQueue *queue, const RqSelection *selection,
							const RqQueue *target);
extern int64 rq_bulk_purge(const RqQueue *queue, const RqSelection *selection,
						   RqStatus status);

#endif /* RQ_BULK_H */
