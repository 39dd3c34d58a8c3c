/*
 * admission.c
 *		May this queue start a job, and if not, why and until when?
 */
#include "postgres.h"

#include "queue/admission.h"

bool
rq_admission_is_open(const RqQueue *queue, TimestampTz now)
{
	return queue->active && queue->paused_until <= now;
}
