/*
 * settle.h
 *		The statements that record outcomes and renew leases.
 */
#ifndef SETTLE_H
#define SETTLE_H

#include "job.h"

/* Both take jobs of db->route, and return false if they must be tried again. */
extern bool rq_settle_outcomes(Db *db, Job **jobs, int count);
extern bool rq_settle_renewals(Db *db, Job **jobs, int count);

#endif /* SETTLE_H */
