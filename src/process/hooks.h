/*
 * hooks.h
 *		Noticing the statements of others that concern us.
 */
#ifndef RQ_HOOKS_H
#define RQ_HOOKS_H

extern void rq_hooks_install(void);

#endif /* RQ_HOOKS_H */
