--
-- Why something is not running.  These run with the caller's rights.
--
-- The diagnose functions answer in rows, for programs.  The explain functions
-- join those rows into text.
--

CREATE TYPE finding AS (
    cause   text,   -- a keyword
    message text,
    advice  text,   -- what to do, with its SQL
    fix     text,   -- the function that the advice calls, if it is one of ours
    args    jsonb,  -- its arguments, as far as they are known, as strings
    job_id  bigint  -- the job that this is about
);
COMMENT ON TYPE finding IS 'a row of diagnose_job or diagnose_queue';

CREATE FUNCTION make_finding(
    cause text, message text, advice text DEFAULT NULL, fix text DEFAULT NULL,
    args text[] DEFAULT NULL, job_id bigint DEFAULT NULL)
    RETURNS finding LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
SELECT cause, message, advice, fix,
       CASE WHEN fix IS NOT NULL THEN jsonb_strip_nulls(jsonb_object(args)) END, job_id
$$;
COMMENT ON FUNCTION make_finding IS 'internal: args holds names and values in turn';

CREATE FUNCTION explain_obstacle(queue text) RETURNS SETOF finding
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    q CONSTANT retry_queue.queues := (SELECT v FROM retry_queue.queues v WHERE v.name = queue);
    p CONSTANT record := retry_queue.pool_status();
    subject CONSTANT text[] := ARRAY['name', queue];
    more_slots CONSTANT text := 'ALTER SYSTEM SET max_worker_processes = ...; and a restart.';
    more_workers CONSTANT text :=
        'Allow more with ALTER SYSTEM SET retry_queue.max_workers = ...; and SELECT pg_reload_conf();';
    s record;
    found_now retry_queue.finding;
BEGIN
    FOR s IN SELECT * FROM retry_queue.queue_status(queue) WHERE q.name IS NOT NULL LOOP
        found_now := CASE s.obstacle
            WHEN 'standby' THEN retry_queue.make_finding(s.obstacle,
                'This server is a standby.',
                'Jobs run on the primary, or here after SELECT pg_promote();')
            WHEN 'inactive' THEN retry_queue.make_finding(s.obstacle,
                'The queue came by a dump or replication and is inactive.',
                'A superuser starts it with SELECT retry_queue.activate();', 'activate')
            WHEN 'no_owner' THEN retry_queue.make_finding(s.obstacle,
                'The queue''s owner was dropped.',
                format('A superuser names another with '
                       'SELECT retry_queue.alter_queue(%L, owner => ...);', queue),
                'alter_queue', subject)
            WHEN 'paused' THEN retry_queue.make_finding(s.obstacle,
                format('The queue is paused%s%s.',
                       ' until ' || nullif(q.paused_until, 'infinity')::text,
                       ' (' || q.pause_reason || ')'),
                format('Resume it with SELECT retry_queue.resume_queue(%L);', queue),
                'resume_queue', subject)
            WHEN 'bad_handler' THEN retry_queue.make_finding(s.obstacle,
                format('The queue''s handler cannot be called (%s), so its jobs wait and spend no '
                       'attempts.', s.detail),
                format('They go on once it is restored, or after '
                       'SELECT retry_queue.alter_queue(%L, handler => ...);', queue),
                'alter_queue', subject)
            WHEN 'workers_off' THEN retry_queue.make_finding(s.obstacle,
                format('No worker runs in this database, because %s.', s.detail),
                format('Jobs run by SELECT retry_queue.dispatch(%L);', queue),
                'dispatch', ARRAY['queue', queue])
            WHEN 'cannot_connect' THEN retry_queue.make_finding(s.obstacle,
                format('Workers cannot run as role %I; the server log says why.', q.owner),
                format('Check ALTER ROLE %1$I LOGIN; and GRANT CONNECT ON DATABASE %2$I TO %1$I;',
                       q.owner, current_database()))
            WHEN 'max_concurrency' THEN retry_queue.make_finding(s.obstacle,
                format('The queue is at its max_concurrency of %s.', q.max_concurrency),
                format('Raise it with SELECT retry_queue.alter_queue(%L, max_concurrency => ...);',
                       queue),
                'alter_queue', subject)
            WHEN 'rate_limit' THEN retry_queue.make_finding(s.obstacle,
                format('The queue is at its rate_limit of %s per %s.', q.rate_limit, q.rate_period),
                format('Raise it with SELECT retry_queue.alter_queue(%L, rate_limit => ...);', queue),
                'alter_queue', subject)
            WHEN 'throttled' THEN retry_queue.make_finding(s.obstacle,
                'Workers have put the queue aside for a few seconds after an error that no job '
                'caused; the server log says which.')
            WHEN 'worker_share' THEN retry_queue.make_finding(s.obstacle,
                'The queue''s jobs have all the workers that one queue may, since one is kept for '
                'the other queues.', more_workers)
            ELSE CASE
                WHEN q.to_endpoints THEN retry_queue.make_finding('relay',
                    'The queue''s jobs wait for retry_queue_relay to send them.',
                    'If they stay, see that it runs a route from this queue with '
                    'to_endpoints = true, and what its log says.')
                WHEN q.handler IS NULL THEN retry_queue.make_finding('no_handler',
                    'The queue has no handler, so its jobs wait for a consumer.',
                    format('If they stay, see that a worker runs for it, or a program that calls '
                           'retry_queue.receive(%L).', queue))
                WHEN NOT p.launcher_running THEN retry_queue.make_finding('no_launcher',
                    'The launcher is not running; the server log says why.',
                    'It needs a free slot: ' || more_slots)
                WHEN p.no_slot_since IS NOT NULL THEN retry_queue.make_finding('no_slot',
                    'The server has no free background worker slot.',
                    'Make more with ' || more_slots)
                WHEN p.busy >= current_setting('retry_queue.max_workers')::int THEN
                    retry_queue.make_finding('workers_busy',
                        'All workers are busy (see retry_queue.workers).', more_workers)
            END
        END;
        IF found_now.cause IS NOT NULL THEN
            RETURN NEXT found_now;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION explain_obstacle IS 'internal: what keeps the due jobs of a queue from starting';

CREATE FUNCTION tenant_finding(queue text, tenant text, message text) RETURNS SETOF finding
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
SELECT f.*
  FROM retry_queue.tenant_status(queue, tenant) s,
       regexp_match($3, '^(.*[.]) ([^.]*SELECT retry_queue[.].*)$') parts,
       retry_queue.make_finding(
           CASE WHEN s.held_by LIKE '%endpoint%' OR s.held_by = 'breaker' THEN s.held_by
                ELSE concat_ws('_', 'tenant', s.held_by) END,
           coalesce(parts[1], $3), parts[2],
           CASE WHEN s.held_by IN ('paused', 'breaker') THEN 'resume_queue'
                WHEN s.held_by IN ('max_concurrency', 'rate_limit') THEN 'alter_tenant'
                WHEN s.held_by LIKE '%endpoint%' AND tenant IS NOT NULL THEN 'set_endpoint' END,
           ARRAY['queue', queue, 'tenant', tenant]) f
 WHERE $3 IS NOT NULL
$$;
COMMENT ON FUNCTION tenant_finding IS
    'internal: the words for what holds a tenant, if there are any, with the cause and its fix';

CREATE FUNCTION stats_of(name text) RETURNS queue_stats
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF name IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'name must not be NULL', HINT = 'Pass a value for name.';
    END IF;
    RETURN (SELECT ROW(f.*)::retry_queue.queue_stats FROM retry_queue.queue_figures(name) f);
END
$$;
COMMENT ON FUNCTION stats_of IS 'internal: one row of queue_stats, with no other queue counted';

CREATE FUNCTION diagnose_stats(name text, s queue_stats) RETURNS SETOF finding
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY
        SELECT d.*
          FROM retry_queue.queue_failing(name) f,
               retry_queue.make_finding('failing',
                   format('The queue is mostly failing: %s.',
                          retry_queue.explain_failing(f.failed_share, f.sqlstate, f.message)),
                   'Its errors are in retry_queue.error_summary.' || CASE WHEN s.retrying > 0 THEN
                       format(' Once the cause is mended, end the backoff with '
                              'SELECT retry_queue.retry_now(%L);', name) ELSE '' END,
                   CASE WHEN s.retrying > 0 THEN 'retry_now' END, ARRAY['queue', name]) d
        UNION ALL
        SELECT * FROM retry_queue.explain_obstacle(name)
        UNION ALL
        SELECT * FROM retry_queue.tenant_finding(name, NULL, retry_queue.explain_tenants(name));
    IF NOT FOUND THEN
        RETURN NEXT retry_queue.make_finding('none', 'Nothing keeps its due jobs from running.');
    END IF;

    IF s.suspended > 0 THEN
        RETURN NEXT retry_queue.make_finding('suspended',
            format('It also has %s suspended, which wait for jobs, a signal or a time.', s.suspended));
    END IF;
    IF s.blocked > 0 THEN
        RETURN NEXT retry_queue.make_finding('blocked',
            'Blocked jobs wait for their predecessors, or for a job with the same key.',
            format('See SELECT retry_queue.explain_job(id) FROM retry_queue.jobs '
                   'WHERE queue = %L AND state = ''blocked'' LIMIT 10;', name));
    END IF;
    IF s.dead > 0 THEN
        RETURN NEXT retry_queue.make_finding('dead', format('Of its jobs, %s dead.',
                CASE s.dead WHEN 1 THEN '1 is' ELSE s.dead || ' are' END),
            format('See retry_queue.dead_letters. Run them again with SELECT retry_queue.redrive(%L);', name),
            'redrive', ARRAY['queue', name]);
    END IF;
END
$$;
COMMENT ON FUNCTION diagnose_stats IS 'internal: the findings about a queue that has these figures';

CREATE FUNCTION diagnose_queue(name text) RETURNS SETOF finding
    LANGUAGE sql ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
SELECT * FROM retry_queue.diagnose_stats(name, retry_queue.stats_of(name))
$$;
COMMENT ON FUNCTION diagnose_queue IS 'what explain_queue says, with a row for each cause';

CREATE FUNCTION explain_queue(name text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s CONSTANT retry_queue.queue_stats := retry_queue.stats_of(name);
    why CONSTANT text := (SELECT string_agg(concat_ws(' ', message, advice), E'\n')
                            FROM retry_queue.diagnose_stats(name, s));
BEGIN
    IF s.ready IS NULL THEN
        RETURN format(E'Queue "%s" is being counted, after a restart.\n%s', name, why);
    END IF;
    RETURN format(E'Queue "%s" has %s ready, %s running, %s scheduled, %s retrying, %s blocked, '
                  '%s paused and %s dead.\n%s', name,
                  s.ready, s.running, s.scheduled, s.retrying, s.blocked, s.paused, s.dead, why);
END
$$;
COMMENT ON FUNCTION explain_queue IS
    'why the jobs of a queue are not running, and the call that would change that';

CREATE FUNCTION diagnose_cause(root_cause bigint) RETURNS SETOF finding
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM retry_queue.jobs j WHERE j.id = root_cause) THEN
        RETURN NEXT retry_queue.make_finding('root_cause',
            format('The root cause is job %s, of a queue that you may not read.', root_cause));
        RETURN;
    END IF;

    -- Nothing that holds the root cause is explained in turn, so this ends.
    RETURN QUERY
        SELECT d.cause,
               CASE d.ordinality WHEN 1 THEN format('The root cause is job %s. ', root_cause) ELSE '' END
                   || d.message,
               d.advice, d.fix, d.args, d.job_id
          FROM retry_queue.diagnose_job(root_cause) WITH ORDINALITY d;
END
$$;
COMMENT ON FUNCTION diagnose_cause IS 'internal: the findings about a root cause, if there is one';

-- Only its last error, which queue/wake.c writes, tells a waiter from a job that was cancelled by hand.
CREATE FUNCTION cause_of_cancel(job_id bigint) RETURNS bigint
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
SELECT id FROM chain c
 WHERE id <> job_id AND NOT EXISTS (SELECT FROM chain n WHERE n.id = c.failed_id)
$$;
COMMENT ON FUNCTION cause_of_cancel IS
    'internal: the first of the failures that cancelled a waiter, as far as the caller can see them';

CREATE FUNCTION diagnose_wait(job_id bigint, queue text, key text, timeout_at timestamptz)
    RETURNS SETOF finding LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    w CONSTANT record := retry_queue.wait_status(job_id);
    awaited CONSTANT text := concat_ws(', or for ',
        CASE WHEN w.total IS NOT NULL THEN
            format('other jobs (%s of %s done, %s failed)', w.done, w.total, w.failed)
        END,
        'the signal "' || w.for_signal || '"',
        'its timeout at ' || nullif(timeout_at, 'infinity')::text);
    sending CONSTANT text :=
        'Send it with SELECT retry_queue.signal(' || quote_literal(queue) || ', '
        || quote_literal(key) || ', ' || quote_literal(w.for_signal) || ');';
BEGIN
    IF awaited <> '' THEN
        RETURN NEXT retry_queue.make_finding('waiting', format('It waits for %s.', awaited), sending,
            CASE WHEN sending IS NOT NULL THEN 'signal' END,
            ARRAY['queue', queue, 'key', key, 'name', w.for_signal]);
        RETURN QUERY SELECT * FROM retry_queue.diagnose_cause(w.root_cause);
    END IF;
END
$$;
COMMENT ON FUNCTION diagnose_wait IS
    'internal: the jobs, signal or time that a job waits for, and why that has not happened';

CREATE FUNCTION diagnose_job(job_id bigint) RETURNS SETOF finding
    LANGUAGE plpgsql ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    subject CONSTANT text[] := ARRAY['job_id', job_id::text];
    j record;
    s record;
    why retry_queue.finding[] := '{}'::retry_queue.finding[];
BEGIN
    IF job_id IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'job_id must not be NULL', HINT = 'Pass a value for job_id.';
    END IF;

    SELECT * INTO s FROM retry_queue.job_status(job_id);
    SELECT queue, state, attempts, max_attempts, run_at, finished_at, last_error, tenant, key
      INTO j FROM retry_queue.jobs WHERE id = job_id;
    IF NOT FOUND THEN
        RETURN NEXT retry_queue.make_finding('not_found',
            format('Job %s was not found: it was never committed, was purged, or finished '
                   'longer ago than its queue''s keep_history.', job_id));
        RETURN;
    END IF;

    IF j.state IN ('blocked', 'suspended') AND s.held_by IS NULL THEN
        why := ARRAY(SELECT retry_queue.diagnose_wait(
            job_id, j.queue, j.key, CASE j.state WHEN 'suspended' THEN j.run_at END));
    END IF;

    IF cardinality(why) > 0 THEN
        NULL;
    ELSIF j.state IN ('done', 'cancelled', 'expired') THEN
        why := retry_queue.make_finding(j.state,
            format('It finished at %s%s.', j.finished_at,
                   CASE WHEN j.state <> 'done' THEN '; its last error: ' || j.last_error END),
            format('Run a copy of it with SELECT retry_queue.replay_job(%s);', job_id),
            'replay_job', subject)
            || ARRAY(SELECT retry_queue.diagnose_cause(retry_queue.cause_of_cancel(job_id))
                      WHERE j.state = 'cancelled');
    ELSIF j.state = 'dead' THEN
        why[1] := retry_queue.make_finding(j.state,
            format('It died at %s on attempt %s (%s).', j.finished_at, j.attempts, j.last_error),
            format('Run it again with SELECT retry_queue.redrive_job(%s); '
                   'which also takes a corrected payload.', job_id),
            'redrive_job', subject);
    ELSIF j.state = 'paused' THEN
        why[1] := retry_queue.make_finding('job_paused', NULL,
            format('Resume it with SELECT retry_queue.resume_job(%s);', job_id), 'resume_job', subject);
    ELSIF j.state = 'running' THEN
        why[1] := retry_queue.make_finding(j.state,
            coalesce('A consumer has leased it until ' || s.lease_until::text,
                     'A worker is running it') || '.',
            format('Stop the attempt with SELECT retry_queue.abort_job(%s);', job_id),
            'abort_job', subject);
    ELSIF s.held_by IS NOT NULL THEN
        why[1] := retry_queue.make_finding('held',
            format('Transaction %s holds it and has not ended.', s.held_by),
            format('See SELECT * FROM pg_stat_activity WHERE backend_xid = ''%s'';', s.held_by));
    ELSIF j.run_at > clock_timestamp() THEN
        why := retry_queue.make_finding(j.state,
            format('%sIt is due at %s.',
                   CASE j.state WHEN 'retrying' THEN
                       format('Attempt %s of %s failed (%s). ', j.attempts, j.max_attempts, j.last_error)
                   END, j.run_at),
            format('Run it sooner with SELECT retry_queue.reschedule(%s, now());', job_id),
            'reschedule', subject)
            || ARRAY(SELECT retry_queue.tenant_finding(
                   j.queue, j.tenant, retry_queue.explain_endpoint(j.queue, j.tenant)));
    ELSIF s.blocked_by IS NOT NULL THEN
        why := retry_queue.make_finding('same_key',
            format('It waits for job %s, which has the same key and is %s.', s.blocked_by,
                   (SELECT b.state FROM retry_queue.jobs b WHERE b.id = s.blocked_by)),
            format('See SELECT retry_queue.explain_job(%1$s); or SELECT retry_queue.cancel(%1$s);',
                   s.blocked_by),
            'cancel', ARRAY['job_id', s.blocked_by::text], s.blocked_by)
            || ARRAY(SELECT retry_queue.diagnose_cause((retry_queue.wait_status(job_id)).root_cause));
    ELSE
        why := ARRAY(SELECT retry_queue.tenant_finding(
            j.queue, j.tenant, retry_queue.explain_tenant(j.queue, j.tenant)));
        IF cardinality(why) = 0 THEN
            why := ARRAY(SELECT retry_queue.explain_obstacle(j.queue));
        END IF;
        IF cardinality(why) = 0 THEN
            why[1] := retry_queue.make_finding('in_line',
                'It is due, and waits for the jobs ahead of it.',
                format('Move it up with SELECT retry_queue.reschedule(%s, priority => 9);', job_id),
                'reschedule', subject || ARRAY['priority', '9']);
        END IF;
    END IF;

    why[1].message := concat_ws(' ', format('Job %s of queue "%s" is %s.', job_id, j.queue, j.state),
                                why[1].message);
    RETURN QUERY
        SELECT w.cause, w.message, w.advice, w.fix, w.args, coalesce(w.job_id, $1)
          FROM unnest(why
               || retry_queue.make_finding('request',
                      'A request to ' || s.request || ' it takes effect when its holder lets go.')
               || retry_queue.make_finding('missing_settings', CASE WHEN j.last_error IS NOT NULL THEN
                      'It was enqueued without ' || s.missing_settings || ', which its queue carries.' END,
                      'No retry or redrive adds a value. If its handler needs one, enqueue it anew.')
               || retry_queue.make_finding('expires', 'It expires at ' || s.expires_at::text || '.')) w
         WHERE w.message IS NOT NULL;
END
$$;
COMMENT ON FUNCTION diagnose_job IS 'what explain_job says, with a row for each cause';

CREATE FUNCTION explain_job(job_id bigint) RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
SELECT string_agg(concat_ws(' ', message, advice), E'\n') FROM retry_queue.diagnose_job($1)
$$;
COMMENT ON FUNCTION explain_job IS 'why a job is not running, and the call that would change that';
