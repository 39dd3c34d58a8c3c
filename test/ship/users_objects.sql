-- What a user of 0.1.0 may have built on it, all of which an update must keep.

GRANT EXECUTE ON FUNCTION create_queue TO alice;
GRANT EXECUTE ON FUNCTION create_topic TO PUBLIC;
REVOKE SELECT ON workers FROM PUBLIC;
GRANT SELECT ON retry_queue.event TO bob;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO bob;

CREATE VIEW my_queues AS SELECT * FROM queues;
CREATE MATERIALIZED VIEW my_jobs AS SELECT * FROM jobs WITH NO DATA;
CREATE VIEW my_leases AS SELECT * FROM receive('own', max_jobs => 2);

CREATE FUNCTION my_setup() RETURNS void
BEGIN ATOMIC
    SELECT create_queue('own', max_attempts => 3, or_replace => true);
    SELECT alter_queue('own', NULL, 4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                       NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{timeout}');
END;
CREATE FUNCTION my_enqueue() RETURNS bigint RETURN enqueue('own', key => 'mine');
CREATE FUNCTION my_cancel(id bigint) RETURNS text RETURN cancel(id, 'because');
