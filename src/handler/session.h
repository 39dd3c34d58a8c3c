/*
 * session.h
 *		Keeping one job's doings from reaching the next.
 */
#ifndef RQ_SESSION_H
#define RQ_SESSION_H

typedef struct RqConstraintModes RqConstraintModes;

/* In a worker. */
extern void rq_session_install_hooks(void);
extern void rq_session_end_job(void);
extern bool rq_session_is_marked(void);
extern void rq_session_clean(void);

/* In a user's session. */
extern RqConstraintModes *rq_constraints_survey(void);
extern void rq_constraints_check(const RqConstraintModes *modes);

#endif /* RQ_SESSION_H */
