-- Schedules of version 0.1.0, in pg_cron.  They tick only on the 29th of February.

CREATE EXTENSION retry_queue VERSION '0.1.0';
CREATE EXTENSION pg_cron;
CREATE SEQUENCE harm;
GRANT USAGE ON SCHEMA cron TO alice, bob;
SELECT create_queue('q', owner => 'alice');

SET ROLE alice;
SELECT schedule('it''s', '0 0 29 2 *', 'q', jsonb_build_array($$'), key => E'\$$), '1 hour', NULL, 4, NULL,
                $$', delay => '$$, 'replace', 'o', '{"h": 1}', NULL, 2, fixed_backoff('1s')),
       schedule(repeat('long', 30), '0 0 29 2 *', 'q', to_jsonb(repeat('''a\(', 250000)), key => 'long'),
       schedule('six', '0 */5 29 2 * *', 'q'),
       schedule('boot', '@reboot # once', 'q'),
       schedule('altered', '0 0 29 2 *', 'q'),
       schedule('harmful', '0 0 29 2 *', 'q'),
       cron.schedule('her own', '0 0 29 2 *', $$SELECT retry_queue.enqueue('q')$$);
SET ROLE bob;
SELECT cron.schedule('retry_queue:six', '0 1 29 2 *', $$SELECT retry_queue.enqueue('q', key => 'bob')$$);
RESET ROLE;

CREATE TABLE old_schedules AS TABLE schedules;

UPDATE cron.job SET username = 'since renamed' WHERE jobname ~ 'altered';
SELECT cron.alter_job(jobid, schedule => '0 5 29 2 *', active => false) FROM cron.job WHERE jobname ~ 'altered';
SELECT cron.alter_job(jobid, command => $$SELECT retry_queue.enqueue('q', key => nextval('public.harm')::text)$$)
  FROM cron.job WHERE jobname ~ 'harmful';
