--
-- The tables of workflows.  Their columns are in src/store/workflow_tables.h.
--

-- Which job waits for which; see src/store/edges.c.
CREATE TABLE job_edge (
    @{job_edge: %declaration}
) USING heap WITH (vacuum_index_cleanup = on, autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX job_edge_waiter ON job_edge (job_id, after_id) WITH (deduplicate_items = off);
CREATE INDEX job_edge_after ON job_edge (after_queue_id, after_id);
ALTER TABLE job_edge REPLICA IDENTITY FULL;

-- How the jobs ended that a job waited for.
CREATE TABLE job_outcome (
    @{job_outcome: %declaration}
) USING heap WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX job_outcome_waiter ON job_outcome (job_id, after_id) WITH (deduplicate_items = off);
CREATE INDEX job_outcome_after ON job_outcome (after_id) WITH (deduplicate_items = off);
ALTER TABLE job_outcome REPLICA IDENTITY FULL,
    ALTER key SET STATISTICS 0, ALTER result SET STATISTICS 0, ALTER error SET STATISTICS 0;

-- Signals that have not woken their job yet.
CREATE TABLE job_signal (
    @{job_signal: %declaration}
) USING heap WITH (vacuum_index_cleanup = on, autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX job_signal_job ON job_signal (queue_id, job_id);
CREATE INDEX job_signal_name ON job_signal (job_id, signal_name, id);
ALTER TABLE job_signal REPLICA IDENTITY FULL,
    ALTER signal_name SET STATISTICS 0, ALTER payload SET STATISTICS 0;

SELECT pg_extension_config_dump('job_edge', '');
SELECT pg_extension_config_dump('job_outcome', '');
SELECT pg_extension_config_dump('job_signal', '');
