/*
 * options.h
 *		The options that every function which makes jobs ends in.
 */
#ifndef RQ_OPTIONS_H
#define RQ_OPTIONS_H

#include "api/args.h"
#include "queue/enqueue.h"

#define RQ_OPTION_ID(list, name, type, declaration, id) id,
#define RQ_KEY_OPTION_ID(list, name, type, declaration, id, text) id,

/* In the order of the arguments. */
typedef enum RqOption
{
	RQ_JOB_OPTIONS(RQ_OPTION_ID, RQ_KEY_OPTION_ID) RQ_OPTIONS
} RqOption;

#define RQ_OPTION_ARGUMENT(option) (PG_NARGS() - RQ_OPTIONS + (option))

/* The parallel arrays of a batch.  Any of the texts' may be absent. */
typedef struct RqBatch
{
	RqArray payloads;
	RqArray texts[RQ_JOB_TEXTS];
} RqBatch;

extern RqAfter rq_arg_after(FunctionCallInfo fcinfo, int n,
							RqIfFailed if_failed);
extern void rq_options_read_given(FunctionCallInfo fcinfo, int payload,
								  RqProducer *producer, RqJobSpec *spec);
extern void rq_options_read(FunctionCallInfo fcinfo, int payload,
							RqProducer *producer, RqJobSpec *spec);
extern void rq_options_read_batch(FunctionCallInfo fcinfo, int payloads,
								  RqProducer *producer, RqJobSpec *spec,
								  RqBatch *batch);
extern void rq_batch_read_texts(FunctionCallInfo fcinfo, int n, RqBatch *batch,
								RqJobText which);
extern void rq_batch_select(const RqBatch *batch, int i, RqJobSpec *spec);

#endif /* RQ_OPTIONS_H */
