-- Schedules that tick each second all through the campaign.  Each tick must have
-- run once, whatever befell the keeper and the server.

CREATE TABLE tick (schedule int, at timestamptz);

-- Some jobs change a schedule, which must neither lose nor double a tick.
CREATE FUNCTION make_schedule(n int) RETURNS void LANGUAGE sql AS $$
    SELECT schedule('tick ' || n, '1 second', 'ticks', jsonb_build_object('n', n, 'salt', random()),
                    catch_up => 'all')
$$;

CREATE FUNCTION note_tick(n int, salt float8) RETURNS void LANGUAGE sql AS $$
    INSERT INTO tick VALUES (n, (current_job()).enqueued_at);
    SELECT make_schedule(n) WHERE n % 2 = 0
$$;

SELECT create_queue('ticks', 'note_tick', max_attempts => 1000, backoff => fixed_backoff('10ms'));
SELECT make_schedule(n) FROM generate_series(1, 10) n;

CREATE TABLE tick_span AS SELECT name, next_at AS first, next_at AS last FROM schedules;

-- A pause outlasts the changes that the last jobs make.
CREATE FUNCTION stop_ticks() RETURNS void LANGUAGE sql AS $$
    SELECT pause_schedule(name) FROM schedules ORDER BY name;
    UPDATE tick_span t SET last = s.last_at FROM schedules s WHERE s.name = t.name
$$;

CREATE VIEW tick_violations (kind, cases) AS
WITH wanted AS (
    SELECT name, generate_series(first, last, '1 second') FROM tick_span
), seen AS (
    SELECT 'tick ' || schedule, at FROM tick
)
SELECT 'tick lost', count(*) FROM (TABLE wanted EXCEPT ALL TABLE seen) t
UNION ALL
SELECT 'tick doubled', count(*) FROM (TABLE seen EXCEPT ALL TABLE wanted) t;
