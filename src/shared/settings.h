/*
 * settings.h
 *		The configuration parameters.
 */
#ifndef RQ_SETTINGS_H
#define RQ_SETTINGS_H

#define RQ_TENANT_SETTING "retry_queue.tenant"

extern int rq_max_workers;
extern int rq_max_tenants;
extern bool rq_run_workers;
extern bool rq_yield_to_clients;
extern int rq_max_payload_kb;
extern int rq_sweep_interval_ms;
extern int rq_idle_timeout_ms;
extern char *rq_default_tenant;

extern void rq_settings_define(void);

#endif /* RQ_SETTINGS_H */
