-- The campaign's tenants.  Half of all batches have some (see send), and shared
-- memory has too little room for them.  Two queues limit each tenant, and their
-- jobs record when they ran, which no fault may let exceed those limits.

CREATE TABLE tenant_run (queue text, tenant text, admitted timestamptz, began timestamptz, ended timestamptz);
GRANT ALL ON tenant_run TO PUBLIC;

-- A restart forgets the starts before it.
CREATE TABLE outage (during tstzrange);

CREATE FUNCTION enter_limited(batch int, n int, fails int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
BEGIN
    PERFORM enter(batch, n, fails);
    IF current_setting('soak.batch') <> batch::text THEN
        PERFORM give_up('the carried setting is another job''s');
    END IF;
    INSERT INTO tenant_run VALUES ('limited', (current_job()).tenant, now(), began, clock_timestamp());
END
$$;

SELECT create_queue(name, handler, max_attempts => 10, keep_history => '5s', owner => 'alice',
                    backoff => fixed_backoff('5ms', jitter => 1),
                    carry_settings => CASE WHEN handler IS NOT NULL THEN '{soak.batch}'::text[] END,
                    tenant_concurrency => concurrency, tenant_rate_limit => 20, rate_period => '50ms',
                    breaker_failures => 2, breaker_wait => fixed_backoff('10ms'))
  FROM (VALUES ('limited', 'enter_limited', 1), ('limited, pulled', NULL, 5)) v (name, handler, concurrency);

CREATE PROCEDURE consume_limited(seed float8) LANGUAGE plpgsql AS $$
DECLARE
    admitted timestamptz := clock_timestamp();
    leased jsonb := jsonb_agg(r) FROM receive('limited, pulled', 20, lease => '1s', wait => '100ms') r;
    began timestamptz := clock_timestamp();
    ended timestamptz;
BEGIN
    COMMIT;
    PERFORM setseed(seed);
    IF random() < 0.002 THEN RETURN; END IF;

    BEGIN
        ended := clock_timestamp();
        PERFORM ack(receipt) FROM jsonb_to_recordset(leased) r (receipt text);
        INSERT INTO entry
        SELECT (payload -> 'batch')::int, 0, (payload -> 'n')::int, attempt, false
          FROM jsonb_to_recordset(leased) r (payload jsonb, attempt int);
        INSERT INTO tenant_run
        SELECT 'limited, pulled', tenant, admitted, began, ended FROM jsonb_to_recordset(leased) r (tenant text);
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        NULL;   -- a lease has lapsed, which undoes the round
    END;
END
$$;

-- A start was allowed between "admitted" and "began", so these bounds hold however
-- the processes were scheduled.
CREATE VIEW tenant_violations (kind, cases) AS
SELECT 'over a tenant''s concurrency', count(*)
  FROM (SELECT queue, sum(step) OVER (PARTITION BY queue, tenant ORDER BY at, step) AS running
          FROM tenant_run, LATERAL (VALUES (began, 1), (ended, -1)) v (at, step)) t
  JOIN queues ON name = queue
 WHERE running > tenant_concurrency
UNION ALL
SELECT 'over a tenant''s rate', count(*)
  FROM (SELECT min(admitted) OVER starts AS first, began AS last, count(*) OVER starts AS starts
          FROM tenant_run
        WINDOW starts AS (PARTITION BY queue, tenant ORDER BY began ROWS 20 PRECEDING)) t
 WHERE starts > 20 AND last < first + '50ms'
   AND NOT EXISTS (SELECT FROM outage WHERE during && tstzrange(first, last));
