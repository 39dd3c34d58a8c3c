-- What the entries of test/corpus use, and how their runs are compared.

-- Two of the rare jobs are neighbours, and the others are far apart.
CREATE VIEW workload AS
SELECT n, n % 200 = 0 OR n = 401 AS rare FROM generate_series(1, 620) n;

--
-- For entries
--

-- A connection string for this database.
CREATE FUNCTION loopback() RETURNS text LANGUAGE sql STABLE
    RETURN format('host=%s port=%s dbname=%s user=%s', current_setting('unix_socket_directories'),
                  current_setting('port'), current_database(), session_user);

-- Makes the foreign server "loopback", which leads to this database.
CREATE PROCEDURE create_loopback_server() LANGUAGE plpgsql AS $$
BEGIN
    DROP SERVER IF EXISTS loopback CASCADE;
    EXECUTE format('CREATE SERVER loopback FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %L, port %L, dbname %L)',
                   current_setting('unix_socket_directories'), current_setting('port'), current_database());
    CREATE USER MAPPING FOR CURRENT_USER SERVER loopback;
END
$$;

-- A new file name for an effect of job n.  The view "files" has n for each such file.
CREATE FUNCTION new_file(n int) RETURNS text LANGUAGE sql
    RETURN format('%s/outside/%s.%s', current_setting('data_directory'), n, gen_random_uuid());

CREATE VIEW files AS SELECT split_part(name, '.', 1)::int AS n FROM pg_ls_dir('outside') name;

-- Follows an effect that cannot be undone with a reason to undo the job: one
-- rare job is slow, and another fails its first attempt.
CREATE FUNCTION trouble(n int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    until timestamptz := clock_timestamp() + '20ms';
BEGIN
    WHILE n = 600 AND clock_timestamp() < until LOOP END LOOP;
    IF n = 401 AND (current_job()).attempt = 1 THEN
        RAISE 'planned failure';
    END IF;
    RETURN NULL;
END
$$;

-- Did job n write its row in "seen" in the same subtransaction as another job?
CREATE FUNCTION in_company(n int) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM seen mine JOIN seen other ON other.xmin = mine.xmin WHERE mine.n = $1 AND other.n <> $1);
END
$$;

--
-- Running an entry
--

CREATE PROCEDURE clean_slate() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM drop_queue(name, force => true) FROM queues;
    PERFORM drop_topic(name) FROM topics;
    DROP SCHEMA IF EXISTS entry CASCADE;
    CREATE SCHEMA entry;
    CREATE TABLE seen (n int, value text);
    DELETE FROM first_transaction;
END
$$;

-- Gives a handler to an entry that defines only rarely().
CREATE PROCEDURE complete_entry() LANGUAGE plpgsql AS $$
BEGIN
    IF to_regproc('handler') IS NULL THEN
        CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $handler$
        DECLARE
            value text;
        BEGIN
            IF rare THEN
                value := rarely(n);
            END IF;
            INSERT INTO seen VALUES (n, value);
        END
        $handler$;
    END IF;
    GRANT USAGE ON SCHEMA entry TO PUBLIC;
    GRANT ALL ON ALL TABLES IN SCHEMA entry TO PUBLIC;
END
$$;

-- The figures change just after a commit, so they are the last to reach zero.  But they
-- are read queue by queue, and can miss a job that one queue has just given to another.
CREATE FUNCTION unfinished() RETURNS bigint LANGUAGE sql AS $$
    SELECT sum(scheduled + ready + blocked + running + retrying
               + (SELECT count(*) FROM jobs j
                   WHERE j.queue = name AND state IN ('scheduled', 'ready', 'blocked', 'running', 'retrying')))
      FROM queue_stats JOIN queues ON name = queue WHERE handler IS NOT NULL
$$;

--
-- What a run left
--

CREATE VIEW ends AS
SELECT string_agg(DISTINCT state || ' ' || attempts, ', ') FROM jobs WHERE queue = 'q';

-- Every job with its events, every queue's totals, and every row
-- of the entry's tables and views.  Of a column that differs from run to run,
-- only the distinct values are counted.
CREATE FUNCTION remains() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    relation regclass;
    steady text;
    varying text;
BEGIN
    RETURN QUERY
    SELECT 'job ' || (queue, payload, state, attempts, result, last_error, events)::text
      FROM jobs
      LEFT JOIN (SELECT job_id AS id, array_agg((event, attempt, sqlstate, message, detail) ORDER BY at) AS events
                   FROM job_events GROUP BY job_id) e USING (id);

    RETURN QUERY
    SELECT 'totals ' || (queue, enqueued_total, done_total, failed_total, dead_total, cancelled_total)::text
      FROM queue_stats;

    FOR relation, steady, varying IN
        SELECT c.oid, string_agg(quote_ident(attname), ', ' ORDER BY attnum) FILTER (WHERE NOT varies),
               string_agg(format('%L, count(DISTINCT %1$I)', attname), ', ' ORDER BY attnum) FILTER (WHERE varies)
          FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped,
               LATERAL (SELECT attname IN ('tx', 'serial')
                            OR atttypid = ANY ('{timestamptz,timestamp,timetz,time,tstzrange,uuid,oid}'::regtype[])) v (varies)
         WHERE relnamespace = 'entry'::regnamespace AND relkind IN ('r', 'v', 'm') AND relname <> 'uncompared'
         GROUP BY c.oid
    LOOP
        RETURN QUERY EXECUTE format('SELECT %L || ROW(%s)::text FROM %s', relation || ' ', steady, relation);
        IF varying IS NOT NULL THEN
            RETURN QUERY EXECUTE format('SELECT %L || json_build_object(%s) FROM %s',
                                        relation || ' has distinct ', varying, relation);
        END IF;
    END LOOP;
END
$$;

-- An entry's relation "outside" must have one row for each attempt of a rare job.
CREATE FUNCTION miscounted_effects() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    IF to_regclass('outside') IS NOT NULL THEN
        RETURN QUERY
        SELECT format('job %s had %s effects in %s attempts', n, coalesce(effects, 0), coalesce(attempts, 0))
          FROM (SELECT (payload -> 'n')::int AS n, attempts FROM jobs WHERE (payload -> 'rare')::boolean) j
          FULL JOIN (SELECT n, count(*) AS effects FROM outside GROUP BY n) o USING (n)
         WHERE effects IS DISTINCT FROM attempts;
    END IF;
END
$$;

--
-- Who shared.  A handler that asked would stop sharing, so this is found out
-- afterwards: subtransactions have the commit timestamp of their transaction.
--

CREATE TABLE first_transaction (id bigint);

-- For each job that wrote to "seen", whether another did in the same transaction.
CREATE FUNCTION writers() RETURNS TABLE (n int, shared boolean) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT s.n, min(s.n) OVER transaction < max(s.n) OVER transaction
      FROM seen s WINDOW transaction AS (PARTITION BY pg_xact_commit_timestamp(xmin));
END
$$;

-- "shared" counts commits, and so serves for handlers that write nothing.
-- "rare_shared" is NULL if no rare job wrote to "seen".
CREATE VIEW company AS
SELECT (SELECT count(DISTINCT pg_xact_commit_timestamp(x::text::xid))
          FROM first_transaction, generate_series(id, txid_snapshot_xmax(txid_current_snapshot()) - 1) x)
           < (SELECT count(*) * 0.75 FROM workload) AS shared,
       coalesce(bool_or(shared), false) AS any_shared,
       bool_or(shared) FILTER (WHERE rare) AS rare_shared
  FROM writers() JOIN workload USING (n);
