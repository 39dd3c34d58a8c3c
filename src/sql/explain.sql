--
-- Why something is not running.  These run with the caller's rights.
--

CREATE FUNCTION explain_obstacle(queue text) RETURNS text
    LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
SELECT string_agg(CASE s.obstacle
    WHEN 'standby' THEN
        'This server is a standby. Jobs run on the primary, or here after SELECT pg_promote();'
    WHEN 'inactive' THEN
        'The queue came by a dump or replication and is inactive. '
        'A superuser starts it with SELECT retry_queue.activate();'
    WHEN 'no_owner' THEN
        format('The queue''s owner was dropped. A superuser names another with '
               'SELECT retry_queue.alter_queue(%L, owner => ...);', q.name)
    WHEN 'paused' THEN
        format('The queue is paused%s%s. Resume it with SELECT retry_queue.resume_queue(%L);',
               ' until ' || nullif(q.paused_until, 'infinity')::text,
               ' (' || q.pause_reason || ')', q.name)
    WHEN 'bad_handler' THEN
        format('The queue''s handler cannot be called (%s), so its jobs wait and spend no '
               'attempts. They go on once it is restored, or after '
               'SELECT retry_queue.alter_queue(%L, handler => ...);',
               s.detail, q.name)
    WHEN 'workers_off' THEN
        format('No worker runs in this database, because %s. Jobs run by '
               'SELECT retry_queue.dispatch(%L);', s.detail, q.name)
    WHEN 'cannot_connect' THEN
        format('Workers cannot run as role %1$I; the server log says why. Check '
               'ALTER ROLE %1$I LOGIN; and GRANT CONNECT ON DATABASE %2$I TO %1$I;',
               q.owner, current_database())
    WHEN 'max_concurrency' THEN
        format('The queue is at its max_concurrency of %s. Raise it with '
               'SELECT retry_queue.alter_queue(%L, max_concurrency => ...);',
               q.max_concurrency, q.name)
    WHEN 'rate_limit' THEN
        format('The queue is at its rate_limit of %s per %s. Raise it with '
               'SELECT retry_queue.alter_queue(%L, rate_limit => ...);',
               q.rate_limit, q.rate_period, q.name)
    WHEN 'throttled' THEN
        'Workers have put the queue aside for a few seconds after an error that no job caused; '
        'the server log says which.'
    WHEN 'worker_share' THEN
        'The queue''s jobs have all the workers that one queue may, since one is kept for the '
        'other queues. Allow more with ALTER SYSTEM SET retry_queue.max_workers = ...; and '
        'SELECT pg_reload_conf();'
    ELSE CASE
        WHEN q.handler IS NULL THEN
            format('The queue has no handler, so its jobs wait for a consumer to call '
                   'SELECT * FROM retry_queue.receive(%L);', q.name)
        WHEN NOT p.launcher_running THEN
            'The launcher is not running; the server log says why. It needs a free slot: '
            'ALTER SYSTEM SET max_worker_processes = ...; and a restart.'
        WHEN p.no_slot_since IS NOT NULL THEN
            'The server has no free background worker slot. Make more with '
            'ALTER SYSTEM SET max_worker_processes = ...; and a restart.'
        WHEN p.busy >= current_setting('retry_queue.max_workers')::int THEN
            'All workers are busy (see retry_queue.workers). Allow more with '
            'ALTER SYSTEM SET retry_queue.max_workers = ...; and SELECT pg_reload_conf();'
    END
END, E'\n')
  FROM retry_queue.queue_status(explain_obstacle.queue) s, retry_queue.pool_status() p,
       retry_queue.queues q
 WHERE q.name = explain_obstacle.queue
$$;
COMMENT ON FUNCTION explain_obstacle IS
    'internal: what keeps the due jobs of a queue from starting, or NULL';

CREATE FUNCTION explain_queue(name text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s retry_queue.queue_stats;
BEGIN
    IF name IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'name must not be NULL', HINT = 'Pass a value for name.';
    END IF;

    SELECT * INTO s FROM retry_queue.queue_figures(name);

    RETURN concat_ws(E'\n',
        format('Queue "%s" has %s ready, %s running, %s scheduled, %s retrying, %s blocked, '
               '%s paused and %s dead.', name,
               s.ready, s.running, s.scheduled, s.retrying, s.blocked, s.paused, s.dead),
        coalesce(nullif(concat_ws(E'\n', retry_queue.explain_obstacle(name),
                                  retry_queue.explain_tenants(name)), ''),
                 'Nothing keeps its due jobs from running.'),
        CASE WHEN s.suspended > 0 THEN
            format('It also has %s suspended, which wait for jobs, a signal or a time.', s.suspended)
        END,
        CASE WHEN s.blocked > 0 THEN
            format('Blocked jobs wait for their predecessors, or for a job with the same key: '
                   'SELECT retry_queue.explain_job(id) FROM retry_queue.jobs '
                   'WHERE queue = %L AND state = ''blocked'' LIMIT 10;', name)
        END,
        CASE WHEN s.dead > 0 THEN
            format('Dead jobs are in retry_queue.dead_letters. Run them again with '
                   'SELECT retry_queue.redrive(%L);', name)
        END);
END
$$;
COMMENT ON FUNCTION explain_queue IS
    'why the jobs of a queue are not running, and the call that would change that';

CREATE FUNCTION explain_cause(root_cause bigint) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF root_cause IS NULL THEN
        RETURN '';
    END IF;

    -- Nothing that holds the root cause is explained in turn, so this ends.
    IF EXISTS (SELECT FROM retry_queue.jobs j WHERE j.id = root_cause) THEN
        RETURN format(E'\nThe root cause is job %s. %s', root_cause,
                      retry_queue.explain_job(root_cause));
    END IF;
    RETURN format(E'\nThe root cause is job %s, of a queue that you do not manage.', root_cause);
END
$$;
COMMENT ON FUNCTION explain_cause IS 'internal: the lines that explain a root cause; empty if there is none';

-- Only its last error, which queue/wake.c writes, tells a waiter from a job that was cancelled by hand.
CREATE FUNCTION explain_cancel(job_id bigint) RETURNS text
    LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
WITH RECURSIVE chain (id, failed_id) AS (
    SELECT NULL::bigint, job_id
    UNION
    SELECT c.failed_id,
           (SELECT substring(j.last_error FROM '^it waited for job ([0-9]{1,18}), which is ')::bigint
              FROM retry_queue.jobs j WHERE j.id = c.failed_id AND j.state = 'cancelled')
      FROM chain c
     WHERE EXISTS (SELECT FROM retry_queue.jobs j WHERE j.id = c.failed_id OFFSET 0)
)
SELECT retry_queue.explain_cause((
    SELECT id FROM chain c
     WHERE id <> job_id AND NOT EXISTS (SELECT FROM chain n WHERE n.id = c.failed_id)))
$$;
COMMENT ON FUNCTION explain_cancel IS
    'internal: the first of the failures that cancelled a waiter, as far as the caller can see them';

CREATE FUNCTION explain_wait(job_id bigint, state text, run_at timestamptz) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    w CONSTANT record := retry_queue.wait_status(job_id);
    awaited text[];
BEGIN
    IF w.total IS NOT NULL THEN
        awaited := ARRAY[format('other jobs (%s of %s done, %s failed)', w.done, w.total, w.failed)];
    END IF;
    IF w.for_signal IS NOT NULL THEN
        awaited := awaited || (
            SELECT format('the signal "%s"', w.for_signal)
                   || coalesce(' (SELECT retry_queue.signal(' || quote_literal(j.queue) || ', '
                               || quote_literal(j.key) || ', ' || quote_literal(w.for_signal) || ');)', '')
              FROM retry_queue.jobs j WHERE j.id = job_id);
    END IF;
    IF state = 'suspended' AND isfinite(run_at) THEN
        awaited := awaited || format('its timeout at %s', run_at);
    END IF;
    RETURN 'It waits for ' || array_to_string(awaited, ', or for ') || '.'
           || retry_queue.explain_cause(w.root_cause);
END
$$;
COMMENT ON FUNCTION explain_wait IS 'internal: what a job waits for, and why that has not happened; or NULL';

CREATE FUNCTION explain_job(job_id bigint) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    j record;
    s record;
    why text;
BEGIN
    IF job_id IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'job_id must not be NULL', HINT = 'Pass a value for job_id.';
    END IF;

    SELECT * INTO s FROM retry_queue.job_status(job_id);
    SELECT queue, state, attempts, max_attempts, run_at, finished_at, last_error, tenant
      INTO j FROM retry_queue.jobs WHERE id = job_id;
    IF NOT FOUND THEN
        RETURN format('Job %s was not found: it was never committed, was purged, or finished '
                      'longer ago than its queue''s keep_history.', job_id);
    END IF;

    IF j.state IN ('blocked', 'suspended') AND s.held_by IS NULL THEN
        why := retry_queue.explain_wait(job_id, j.state, j.run_at);
    END IF;
    why := CASE
        WHEN why IS NOT NULL THEN why
        WHEN j.state IN ('done', 'cancelled', 'expired') THEN
            format('It finished at %s%s.', j.finished_at,
                   CASE WHEN j.state <> 'done' THEN '; its last error: ' || j.last_error END)
            || CASE j.state WHEN 'cancelled' THEN retry_queue.explain_cancel(job_id) ELSE '' END
        WHEN j.state = 'dead' THEN
            format('It died at %s on attempt %s (%s). Run it again with '
                   'SELECT retry_queue.redrive_job(%s); which also takes a corrected payload.',
                   j.finished_at, j.attempts, j.last_error, job_id)
        WHEN j.state = 'paused' THEN
            format('Resume it with SELECT retry_queue.resume_job(%s);', job_id)
        WHEN j.state = 'running' THEN
            format('%s. Stop the attempt with SELECT retry_queue.abort_job(%s);',
                   coalesce('A consumer has leased it until ' || s.lease_until::text,
                            'A worker is running it'), job_id)
        WHEN s.held_by IS NOT NULL THEN
            format('Transaction %1$s holds it and has not ended: SELECT * FROM pg_stat_activity '
                   'WHERE backend_xid = ''%1$s'';', s.held_by)
        WHEN j.run_at > clock_timestamp() THEN
            format('%sIt is due at %s. Run it sooner with '
                   'SELECT retry_queue.reschedule(%s, now());',
                   CASE j.state WHEN 'retrying' THEN
                       format('Attempt %s of %s failed (%s). ',
                              j.attempts, j.max_attempts, j.last_error)
                   END, j.run_at, job_id)
        WHEN s.blocked_by IS NOT NULL THEN
            format('It waits for job %1$s, which has the same key and is %2$s. See '
                   'SELECT retry_queue.explain_job(%1$s); or SELECT retry_queue.cancel(%1$s);',
                   s.blocked_by, (SELECT b.state FROM retry_queue.jobs b WHERE b.id = s.blocked_by))
            || retry_queue.explain_cause((retry_queue.wait_status(job_id)).root_cause)
        ELSE
            coalesce(retry_queue.explain_tenant(j.queue, j.tenant),
                     retry_queue.explain_obstacle(j.queue),
                     format('It is due, and waits for the jobs ahead of it. Move it up with '
                            'SELECT retry_queue.reschedule(%s, priority => 9);', job_id))
    END;

    RETURN concat_ws(E'\n',
        format('Job %s of queue "%s" is %s. %s', job_id, j.queue, j.state, why),
        CASE WHEN j.state IN ('scheduled', 'retrying') AND j.run_at > clock_timestamp() THEN
            retry_queue.explain_endpoint(j.queue, j.tenant)
        END,
        'A request to ' || s.request || ' it takes effect when its holder lets go.',
        'It expires at ' || s.expires_at::text || '.');
END
$$;
COMMENT ON FUNCTION explain_job IS 'why a job is not running, and the call that would change that';

