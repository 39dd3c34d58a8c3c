/*
 * admission.h
 *		May this queue start a job, and if not, why and until when?
 */
#ifndef RQ_ADMISSION_H
#define RQ_ADMISSION_H

#include "store/queues.h"

extern bool rq_admission_is_open(const RqQueue *queue, TimestampTz now);

#endif /* RQ_ADMISSION_H */
