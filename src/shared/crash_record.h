/*
 * crash_record.h
 *		Which job a worker was running when it died.
 */
#ifndef RQ_CRASH_RECORD_H
#define RQ_CRASH_RECORD_H

#include "datatype/timestamp.h"

typedef enum RqDeathCause
{
	RQ_DEATH_UNKNOWN,

	/* The worker ended itself, since its handler would not stop: */
	RQ_DEATH_TIMEOUT, /* at its timeout */
	RQ_DEATH_ABORT,	  /* at abort_job */
	RQ_DEATH_INNOCENT /* when it was preempted, which is not the job's fault */
} RqDeathCause;

/* An attempt at a job. */
typedef struct RqRunningJob
{
	int64 job_id; /* 0 for none */
	TimestampTz started_at;
	int pid;
	Oid database;
	int32 attempts;
	bool suspect;
	bool in_batch; /* it was merely the first of several */
	uint8 cause;
} RqRunningJob;

extern void rq_crash_record_open(void);
extern int64 rq_crash_job_in_slot(int slot);

/* For a process of the pool.  All but the first are safe in signal handlers. */
extern void rq_crash_adopt_slot(int slot);
extern void rq_crash_begin_job(const RqRunningJob *job, bool save_to_file);
extern void rq_crash_set_cause(RqDeathCause cause);
extern void rq_crash_end_job(void);
extern void rq_crash_acquit_job(void);
extern void rq_crash_note_death(void);

extern bool rq_crash_find_death(RqRunningJob *running);
extern void rq_crash_forget_death(TimestampTz started_at);

#endif /* RQ_CRASH_RECORD_H */
