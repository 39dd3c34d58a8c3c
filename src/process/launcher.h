/*
 * launcher.h
 *		The process that starts all the others.
 */
#ifndef RQ_LAUNCHER_H
#define RQ_LAUNCHER_H

extern void rq_launcher_register(void);
extern PGDLLEXPORT void rq_launcher_main(Datum arg);

#endif /* RQ_LAUNCHER_H */
