--
-- The tables of schedules.  Their columns are in src/store/schedule_tables.h.
--

CREATE TABLE schedule (
    @{schedule: %declaration}
) USING heap;
-- Updates run this too.
ALTER TABLE schedule ALTER command SET STATISTICS 0, ALTER payload SET STATISTICS 0,
    ALTER options SET STATISTICS 0, ALTER settings SET STATISTICS 0;

-- What changes at each tick, apart from the payload so that it is cheap to write.
CREATE TABLE schedule_state (
    @{schedule_state: %declaration}
) USING heap;
CREATE INDEX schedule_state_due ON schedule_state (queue_id, due_at);
CREATE INDEX schedule_state_start ON schedule_state (queue_id) WHERE at_start;
ALTER TABLE schedule_state ALTER problem SET STATISTICS 0;

SELECT pg_extension_config_dump('schedule', '');
SELECT pg_extension_config_dump('schedule_state', '');
