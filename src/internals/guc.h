/*
 * guc.h
 *		Which of the server's settings this transaction has changed.
 */
#ifndef RQ_GUC_H
#define RQ_GUC_H

extern bool rq_guc_changed_other_than(const char *const *names, int count);

#endif /* RQ_GUC_H */
