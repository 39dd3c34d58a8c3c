CREATE FUNCTION health() RETURNS TABLE (check_name text, ok boolean, detail text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
WITH pool AS (
    SELECT * FROM retry_queue.pool_status()
), holder AS (
    SELECT format('session %s (%s)', pid, coalesce(nullif(application_name, ''), backend_type))
               AS who,
           greatest(age(backend_xmin), age(backend_xid)) AS xids,
           xact_start AS since
      FROM pg_stat_activity
     WHERE (datname = current_database() OR backend_type = 'walsender')
       AND backend_type IS DISTINCT FROM 'autovacuum worker' AND pid <> pg_backend_pid()
    UNION ALL
    SELECT format('prepared transaction %L', gid), age(transaction), prepared
      FROM pg_prepared_xacts
     WHERE database = current_database()
    UNION ALL
    SELECT format('replication slot %L', slot_name), age(xmin), NULL
      FROM pg_replication_slots
), oldest AS (
    SELECT *, xids > 1000000 OR since < now() - interval '5 min' AS too_old
      FROM holder
     WHERE xids IS NOT NULL
     ORDER BY too_old DESC NULLS LAST, xids DESC, since
     LIMIT 1
), trouble (check_name, detail) AS (
    SELECT 'launcher', 'the launcher is not running; see the server log'
      FROM pool
     WHERE NOT launcher_running AND NOT pg_is_in_recovery()
    UNION ALL
    SELECT 'worker_slots',
           format('no free background worker slot since %s; raise max_worker_processes',
                  no_slot_since)
      FROM pool
     WHERE no_slot_since IS NOT NULL
    UNION ALL
    SELECT CASE cause
               WHEN 'bad_handler' THEN 'handlers'
               WHEN 'inactive' THEN 'restored_queues'
               WHEN 'stalled' THEN 'stalled_queues'
               WHEN 'breaker' THEN 'breakers'
               WHEN 'failing' THEN 'failing_queues'
               ELSE 'owners'
           END,
           format('queue "%s": %s%s', queue, detail,
                  CASE WHEN cause = 'bad_handler' THEN '; its jobs wait until that is mended'
                       WHEN cause IN ('stalled', 'breaker', 'failing')
                       THEN format('; see retry_queue.explain_queue(%L)', queue) END)
      FROM retry_queue.find_troubles()
     WHERE cause IN ('bad_handler', 'inactive', 'no_owner', 'cannot_connect', 'stalled', 'breaker',
                     'failing')
    UNION ALL
    SELECT 'relay_rejects',
           format('%s Kafka records could not become jobs; see retry_queue.relay_rejects', count(*))
      FROM retry_queue.relay_rejects
    HAVING count(*) > 0
    UNION ALL
    SELECT 'relay_partitions',
           format('"%s": partition %s of Kafka topic "%s" is halted, as %s; '
                  'see retry_queue.relay_halted_partitions', target, partition, kafka_topic, reason)
      FROM retry_queue.relay_halted_partitions
    UNION ALL
    SELECT 'held_jobs',
           format('queue "%s": other jobs wait for %s of its dead jobs; see '
                  'retry_queue.explain_job(%s)', queue, jobs, example_job_id)
      FROM retry_queue.dead_holders()
    UNION ALL
    SELECT 'schedules', format('schedule "%s": %s', name, problem)
      FROM retry_queue.schedule_problems()
    UNION ALL
    SELECT 'endpoints', format('queue "%s": %s; see retry_queue.held_tenants', queue, problem)
      FROM retry_queue.endpoint_problems()
), checks (place, check_name, all_well) AS (
    VALUES (1, 'launcher',
               CASE WHEN pg_is_in_recovery() THEN 'starts on promotion' ELSE 'running' END),
           (2, 'worker_slots', (SELECT format('%s workers, %s busy', workers, busy) FROM pool)),
           (3, 'handlers', 'every handler can be called'),
           (4, 'owners', 'every queue has an owner that workers can run as'),
           (5, 'restored_queues', 'every queue is active'),
           (6, 'stalled_queues', 'no queue has left a due job for a minute without starting one'),
           (7, 'relay_rejects', 'the relay has set no record aside'),
           (8, 'relay_partitions', 'the relay has halted no Kafka partition'),
           (9, 'held_jobs', 'no job waits for a dead one'),
           (10, 'breakers', 'every breaker is closed'),
           (11, 'schedules', 'every schedule can fire'),
           (12, 'endpoints', 'no job waits for an endpoint'),
           (13, 'failing_queues', 'no queue is mostly failing')
)
(SELECT check_name, count(t.detail) = 0,
        coalesce(string_agg(t.detail, E'\n' ORDER BY t.detail), c.all_well)
   FROM checks c
   LEFT JOIN trouble t USING (check_name)
  GROUP BY c.place, check_name, c.all_well
  ORDER BY c.place)
UNION ALL
SELECT 'vacuum', too_old IS NOT TRUE,
       CASE WHEN who IS NULL THEN 'nothing holds back vacuum'
            ELSE format('%s holds back vacuum by %s transactions%s', who, xids,
                        ', since ' || since::text)
       END
  FROM pool
  LEFT JOIN oldest ON true
$$;
COMMENT ON FUNCTION health IS 'a row for each thing that can keep jobs from running';

