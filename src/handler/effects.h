/*
 * effects.h
 *		Noticing, in a worker, each thing that a handler is about to do.
 */
#ifndef RQ_EFFECTS_H
#define RQ_EFFECTS_H

extern void rq_effects_install_hooks(void);

#endif /* RQ_EFFECTS_H */
