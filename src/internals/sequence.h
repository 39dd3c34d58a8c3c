/*
 * sequence.h
 *		Taking values from a sequence without changing lastval() or currval().
 */
#ifndef RQ_SEQUENCE_H
#define RQ_SEQUENCE_H

extern bool rq_sequence_try_next(Oid sequence, int64 *value);
extern void rq_sequence_reserve(Oid sequence, int64 greatest_used);
extern int64 rq_sequence_last(Oid sequence);
extern bool rq_sequence_is_reserved(Oid sequence);

#endif /* RQ_SEQUENCE_H */
