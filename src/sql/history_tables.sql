--
-- The tables of past figures and of errors.  Their columns are in
-- src/store/history_tables.h.
--

-- What a queue did in a period, and its backlog at the end.
CREATE TABLE sample (
    @{sample: %declaration}
) USING heap;
CREATE INDEX sample_age ON sample (queue_id, at);
ALTER TABLE sample REPLICA IDENTITY FULL;

-- The failures that are yet to be added to error_tally.
CREATE TABLE failure (
    @{failure: %declaration}
) USING heap;
CREATE INDEX failure_age ON failure (queue_id, at);

-- The failures of one queue, error and hour.
CREATE TABLE error_tally (
    @{error_tally: %declaration}
) USING heap;
CREATE INDEX error_tally_age ON error_tally (queue_id, last_at);

-- Anyone can see the planner's estimates, which would tell of others' text.
ALTER TABLE failure REPLICA IDENTITY FULL, ALTER pattern SET STATISTICS 0;
ALTER TABLE error_tally REPLICA IDENTITY FULL, ALTER pattern SET STATISTICS 0;

SELECT pg_extension_config_dump('sample', '');
SELECT pg_extension_config_dump('failure', '');
SELECT pg_extension_config_dump('error_tally', '');
