-- The campaign's checker: a row for each kind of violation found, once the
-- queues are empty.

CREATE VIEW violations AS
WITH entered AS (
    SELECT batch, reader, count(*) AS entries, count(DISTINCT n) AS jobs, max(n) AS last,
           min(attempt) AS least_attempt, max(attempt) AS most_attempt, count(*) FILTER (WHERE early) AS early
      FROM entry
     GROUP BY batch, reader
), cancelled AS (
    SELECT batch, count(*) AS cancelled FROM steered WHERE state = 'cancelled' GROUP BY batch
), account AS (
    SELECT *, size - coalesce(jobs, 0) - coalesce(cancelled, 0) AS lost, kind = 'doomed' AS doomed
      FROM sent FULL JOIN entered USING (batch, reader) LEFT JOIN cancelled USING (batch)
), found (kind, cases) AS (
    SELECT 'lost', sum(lost) FROM account WHERE lost > 0
    UNION ALL
    SELECT 'doubled', sum(entries - jobs) FROM account
    UNION ALL
    SELECT 'never committed', count(*) FROM account WHERE size IS NULL OR last > size
    UNION ALL
    SELECT 'started early', sum(early) FROM account
    UNION ALL
    SELECT 'wrong attempts', count(*) FROM account WHERE most_attempt > 10 OR doomed AND least_attempt < 10
    UNION ALL
    SELECT 'wrongly dead or alive',
           abs((SELECT count(*) FROM dead_letters) - coalesce(sum(size), 0)) FROM account WHERE doomed
    UNION ALL
    SELECT 'overlapped', count(*) - count(DISTINCT (queue, key, turn)) FROM turn
    UNION ALL
    SELECT 'overtook', count(*)
      FROM (SELECT ARRAY[batch, n] < lag(ARRAY[batch, n])
                       OVER (PARTITION BY queue, key, producer ORDER BY turn) AS late
              FROM turn JOIN sent USING (batch)) t
     WHERE late
    UNION ALL
    TABLE steering_violations
    UNION ALL
    TABLE tenant_violations
    UNION ALL
    TABLE flow_violations
    UNION ALL
    TABLE tick_violations
)
SELECT * FROM found WHERE cases > 0;

-- The kinds of job of which some shared a transaction, and so a subtransaction.
CREATE VIEW kinds_shared AS
SELECT DISTINCT kind
  FROM (SELECT batch, reader FROM entry GROUP BY batch, reader, xmin HAVING count(*) > 1) e
  JOIN sent USING (batch, reader);
