/*
 * constraints.h
 *		Checking deferred constraints after each job that dispatch runs.
 */
#ifndef RQ_CONSTRAINTS_H
#define RQ_CONSTRAINTS_H

typedef struct RqConstraintModes RqConstraintModes;

extern RqConstraintModes *rq_constraints_initial_modes(void);
extern void rq_constraints_check(const RqConstraintModes *modes);

#endif /* RQ_CONSTRAINTS_H */
