/*
 * errclass.h
 *		Matching errors against retry_on and give_up_on.
 *
 * A pattern is a SQLSTATE or a class of two characters, in upper case, or a
 * condition name in lower case.
 */
#ifndef RQ_ERRCLASS_H
#define RQ_ERRCLASS_H

/* Failures that are not errors raised by a handler. */
#define RQ_SQLSTATE_GIVE_UP "RQ001"
#define RQ_SQLSTATE_RETRY_IN "RQ002"
#define RQ_SQLSTATE_ABORTED "RQ003"
#define RQ_SQLSTATE_WORKER_DIED "RQ004"
#define RQ_SQLSTATE_LEASE_LAPSED "RQ005"
#define RQ_SQLSTATE_NACK "RQ006"

extern const char *rq_errclass_sqlstate(const char *name);
extern bool rq_errclass_is_code(const char *pattern);
extern bool rq_errclass_matches(const char *pattern, const char *sqlstate);
extern bool rq_errclass_may_come_of_sharing(const char *sqlstate);

#endif /* RQ_ERRCLASS_H */
