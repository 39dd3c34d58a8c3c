-- The campaign's workflows: random graphs of jobs, with signals and timeouts.
--
-- A producer writes a row to "flow_node" for each job that it enqueues, and so does a
-- handler for its children.  Each step of a job owes a row in "flow_step", which records
-- what it found.  Whatever happens to the server, flow_violations must stay empty.

CREATE SEQUENCE flow_number;

-- kind     plain; doomed, which dies; parent, which suspends for two children;
--          signalled, which suspends for a signal; racing, for a signal or a short time
CREATE TABLE flow_node (
    n         bigint PRIMARY KEY,
    job_id    bigint UNIQUE,
    queue     text,
    kind      text,
    after     bigint[],
    if_failed text,
    parent    bigint
);
CREATE INDEX ON flow_node (parent);

CREATE TABLE flow_step (n bigint, step int, woken_by text, signal jsonb, early bigint, misinformed bigint);
CREATE INDEX ON flow_step (n, step);

-- The signals that are still to be sent, and those that reached a job.
CREATE TABLE flow_unsignalled (n bigint PRIMARY KEY, queue text);
CREATE TABLE flow_signalled (n bigint);

GRANT ALL ON flow_number, flow_node, flow_step TO PUBLIC;

CREATE FUNCTION flow_last_step(kind text) RETURNS int RETURN (kind <> 'plain')::int;

CREATE FUNCTION flow_has_finished(node flow_node) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM flow_step s WHERE s.n = node.n AND s.step = flow_last_step(node.kind))
$$;

-- One job in ten fails its first attempt at each step.
CREATE FUNCTION flow_add(kind text, after bigint[], if_failed text, parent bigint) RETURNS flow_node
    LANGUAGE sql AS $$
    INSERT INTO flow_node
    SELECT n, enqueue(queue, jsonb_build_object('n', n, 'kind', kind, 'fails', (random() < 0.1)::int),
                      key => n::text, after => after, if_failed => if_failed),
           queue, kind, after, if_failed, parent
      FROM (SELECT nextval('flow_number') AS n,
                   (ARRAY['flow', 'flow', 'flow too', 'flow pulled'])[1 + floor(random() * 4)] AS queue) _
    RETURNING *
$$;

-- One step, for a handler or a consumer.  Returns whether it has suspended the job.
CREATE FUNCTION flow_take_step(
    payload jsonb, attempt int, state jsonb, woken_by text, signal jsonb, receipt text)
    RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    me flow_node := f FROM flow_node f WHERE f.n = (payload -> 'n')::bigint;
    step int := coalesce(state::int, 0);
    awaited bigint[] := coalesce(me.after, '{}') || ARRAY(SELECT job_id FROM flow_node WHERE parent = me.n);
BEGIN
    INSERT INTO flow_step
    SELECT me.n, step, woken_by, signal,
           count(*) FILTER (WHERE NOT flow_has_finished(p) AND (o.state = 'done' OR me.if_failed <> 'run')
                               OR o.state NOT IN ('done', 'dead', 'cancelled')),
           count(*) FILTER (WHERE o.job_id IS NULL OR p.n IS NULL
                               OR flow_has_finished(p) AND o.result IS DISTINCT FROM to_jsonb(p.n))
      FROM (SELECT * FROM flow_node WHERE job_id = ANY (awaited)) p
      FULL JOIN outcomes(receipt) o USING (job_id);

    IF me.kind = 'doomed' OR attempt <= (payload -> 'fails')::int THEN
        RAISE 'planned failure';
    ELSIF step = flow_last_step(me.kind) THEN
        RETURN false;
    END IF;

    PERFORM checkpoint('1', receipt);
    IF me.kind = 'parent' THEN
        PERFORM suspend(array_agg((flow_add('plain', NULL, NULL, me.n)).job_id), receipt => receipt)
           FROM generate_series(1, 2);
    ELSE
        PERFORM suspend(signal => 'go', receipt => receipt,
                        timeout => CASE me.kind WHEN 'racing' THEN random() * interval '50ms' END);
    END IF;
    RETURN true;
END
$$;

CREATE FUNCTION flow_handle(payload jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT flow_take_step($1, attempt, checkpoint, woken_by, signal, NULL) FROM current_job();
    SELECT $1 -> 'n';
$$;

-- The second keeps no history, so it is waited for only from within its own graph.
SELECT create_queue(name, handler, max_attempts => 10, keep_history => keep, owner => 'alice',
                    backoff => fixed_backoff('5ms', jitter => 1))
  FROM (VALUES ('flow', 'flow_handle', interval '1 day'), ('flow too', 'flow_handle', '0'),
               ('flow pulled', NULL, '1 day')) v (name, handler, keep);

-- A graph, some of whose jobs wait for those of earlier ones, which may be ending just now.
CREATE FUNCTION flow_send_graph(size int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT job_id FROM flow_node WHERE queue <> 'flow too' ORDER BY n DESC LIMIT 3);
    node flow_node;
BEGIN
    FOR i IN 1..size LOOP
        node := flow_add(
            CASE WHEN random() < 0.02 THEN 'doomed'
                 ELSE (ARRAY['plain', 'plain', 'plain', 'parent', 'signalled', 'racing'])[1 + floor(random() * 6)] END,
            ARRAY(SELECT id FROM unnest(ids) id WHERE random() * cardinality(ids) < 1.5),
            CASE WHEN random() < 0.3 THEN 'run' WHEN random() < 0.5 THEN 'cancel' ELSE 'wait' END, NULL);

        -- Some racers get no signal, so that the timeout wins however the processes are scheduled.
        INSERT INTO flow_unsignalled SELECT node.n, node.queue
         WHERE node.kind = 'signalled' OR node.kind = 'racing' AND node.n % 4 > 0;

        -- One that is cancelled at once may have left no trace.
        ids := ids || ARRAY(SELECT id FROM retry_queue.job WHERE id = node.job_id);
    END LOOP;
END
$$;

CREATE FUNCTION flow_send_signals() RETURNS void LANGUAGE sql AS $$
    WITH due AS (DELETE FROM flow_unsignalled
                  WHERE n IN (SELECT n FROM flow_unsignalled FOR UPDATE SKIP LOCKED) RETURNING *)
    INSERT INTO flow_signalled SELECT n FROM due WHERE signal(queue, n::text, 'go', to_jsonb(n)) > 0
$$;

-- One round of a producer.  Those that wait for a dead job are let go by cancelling that.
CREATE PROCEDURE flow_produce(seed float8) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setseed(seed);
    IF NOT is_backed_up()
       AND (SELECT sum(ready + blocked + suspended) FROM queue_stats WHERE queue LIKE 'flow%') < 500 THEN
        PERFORM flow_send_graph(1 + floor(random() * 12)::int);
    END IF;
    IF random() < 0.1 THEN PERFORM pg_sleep(random() * 0.02); END IF;
    IF random() < 0.05 THEN ROLLBACK; ELSE COMMIT; END IF;

    PERFORM flow_send_signals();
    IF random() < 0.1 THEN PERFORM pg_sleep(random() * 0.02); END IF;
    IF random() < 0.05 THEN ROLLBACK; ELSE COMMIT; END IF;

    PERFORM cancel(id) FROM jobs WHERE queue IN ('flow', 'flow too', 'flow pulled') AND state = 'dead';
END
$$;

CREATE PROCEDURE flow_consume(seed float8) LANGUAGE plpgsql AS $$
DECLARE
    job record;
BEGIN
    FOR job IN SELECT * FROM receive('flow pulled', 5, lease => '2s', wait => '1s') LOOP
        COMMIT;
        PERFORM setseed(seed * job.job_id::float8 - floor(seed * job.job_id::float8));
        BEGIN
            BEGIN
                IF NOT flow_take_step(job.payload, job.attempt, job.checkpoint, job.woken_by, job.signal, job.receipt) THEN
                    PERFORM ack(job.receipt, job.payload -> 'n');
                END IF;
            EXCEPTION WHEN raise_exception THEN
                PERFORM nack(job.receipt, SQLERRM);
            END;
        EXCEPTION WHEN object_not_in_prerequisite_state THEN
            NULL;   -- the lease has lapsed
        END;
    END LOOP;
END
$$;

-- Once the producers have stopped: finishes their work, and returns how many jobs are left.
CREATE FUNCTION flow_release() RETURNS bigint LANGUAGE sql AS $$
    SELECT flow_send_signals();
    SELECT cancel(id) FROM jobs WHERE queue IN ('flow', 'flow too', 'flow pulled') AND state = 'dead';
    SELECT count(*) FROM job j JOIN queue q ON q.id = j.queue_id WHERE q.name LIKE 'flow%';
$$;

CREATE VIEW flow_violations (kind, cases) AS
WITH node AS MATERIALIZED (
    SELECT f.*, flow_has_finished(f) AS finished FROM flow_node f
), fated AS (
    SELECT w.*, w.kind <> 'doomed' AND (w.if_failed = 'run' OR bool_and(p.finished) IS NOT FALSE) AS must_finish
      FROM node w LEFT JOIN LATERAL unnest(w.after) a (job_id) ON true LEFT JOIN node p ON p.job_id = a.job_id
     GROUP BY w.n, w.job_id, w.queue, w.kind, w.after, w.if_failed, w.parent, w.finished
)
SELECT 'step lost', count(*) FROM fated WHERE must_finish AND NOT finished
UNION ALL
SELECT 'step ran though its predecessor failed', count(*) FROM fated WHERE finished AND NOT must_finish
UNION ALL
SELECT 'step doubled', count(*) - count(DISTINCT (n, step)) FROM flow_step
UNION ALL
SELECT 'step ran before its predecessors', count(*) FROM flow_step WHERE early > 0
UNION ALL
SELECT 'step had wrong outcomes', count(*) FROM flow_step WHERE misinformed > 0
UNION ALL
SELECT 'step woken wrongly', count(*)
  FROM flow_step s JOIN flow_node f USING (n) LEFT JOIN flow_signalled g USING (n)
 WHERE step = 1 AND (CASE woken_by WHEN 'jobs' THEN kind = 'parent' WHEN 'timeout' THEN kind = 'racing'
                                   WHEN 'signal' THEN signal = to_jsonb(g.n) END) IS NOT TRUE
UNION ALL
SELECT 'edge or signal left behind', (SELECT count(*) FROM job_edge) + (SELECT count(*) FROM job_signal);
