/*
 * stored_options.h
 *		Keeping a job's options for later, as a schedule does.
 */
#ifndef RQ_STORED_OPTIONS_H
#define RQ_STORED_OPTIONS_H

#include "api/options.h"
#include "fmgr.h"

#include "queue/firing.h"

extern Jsonb *rq_stored_options_make(FunctionCallInfo fcinfo, int payload);
extern char *rq_stored_option(const RqSchedule *schedule, RqOption option);
extern RqIfExists rq_stored_options_read(const RqSchedule *schedule,
										 RqJobSpec *spec);

#endif /* RQ_STORED_OPTIONS_H */
