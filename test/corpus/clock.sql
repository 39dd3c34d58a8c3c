-- Each job has a clock of its own.

--- an upsert in which the last writer wins
-- sharing: all
-- job: ordering_key => (n / 3)::text
-- holds: (SELECT bool_and(version = least(item * 3 + 2, 620)) FROM price)
CREATE TABLE price (item int PRIMARY KEY, version int, updated_at timestamptz);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS $$
    INSERT INTO price VALUES (n / 3, n, now())
        ON CONFLICT (item) DO UPDATE SET version = excluded.version, updated_at = excluded.updated_at
        WHERE price.updated_at < excluded.updated_at
$$;

--- a history table with a CHECK on its period
-- sharing: all
-- job: ordering_key => (n / 3)::text
-- queue: give_up_on => '{23}', dead_blocks_key => false
CREATE TABLE version (item int, n int, valid_from timestamptz, valid_to timestamptz, CHECK (valid_from < valid_to));
CREATE INDEX ON version (item);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE version SET valid_to = now() WHERE item = $1 / 3 AND valid_to = 'infinity';
    INSERT INTO version VALUES (n / 3, n, now(), 'infinity');
END $$;

--- a temporal trigger that skips versions of the same transaction
-- sharing: all
-- job: ordering_key => (n / 4)::text
-- holds: (SELECT count(*) = 620 FROM past)
CREATE TABLE item (id int PRIMARY KEY, n int, since timestamptz DEFAULT '2000-01-01');
CREATE TABLE past (id int, n int, period tstzrange);
INSERT INTO item SELECT generate_series(0, 155), 0;
CREATE FUNCTION keep_version() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.since <> CURRENT_TIMESTAMP THEN
        INSERT INTO past VALUES (OLD.id, OLD.n, tstzrange(OLD.since, CURRENT_TIMESTAMP));
    END IF;
    NEW.since := CURRENT_TIMESTAMP;
    RETURN NEW;
END $$;
CREATE TRIGGER keep_version BEFORE UPDATE ON item FOR EACH ROW EXECUTE FUNCTION keep_version();
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN UPDATE item SET n = $1 WHERE id = $1 / 4; END $$;

--- a time series keyed on now()
-- sharing: all
CREATE TABLE reading (at timestamptz PRIMARY KEY DEFAULT now(), n int);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS $$ INSERT INTO reading (n) VALUES (n) $$;

--- every spelling of the transaction's time agrees
-- sharing: all
-- holds: (SELECT bool_and(value::boolean) FROM seen)
CREATE TABLE reading (at timestamptz);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO reading VALUES (CURRENT_TIMESTAMP);
    INSERT INTO seen VALUES (n,
        now() = ALL (ARRAY[CURRENT_TIMESTAMP, transaction_timestamp(), LOCALTIMESTAMP, 'now'::text::timestamptz,
                           'now'::text::timestamp, CURRENT_DATE + CURRENT_TIME, CURRENT_DATE + LOCALTIME]));
END $$;

--- the literal 'now' in dynamic SQL
-- sharing: all
CREATE TABLE reading (at timestamptz, local timestamp, of_day time);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE 'INSERT INTO reading VALUES (''now''::timestamptz, ''now'', ''now'')'; END $$;

--- statement_timestamp() lies between now() and the wall clock
-- sharing: all
-- holds: (SELECT bool_and(value::boolean) FROM seen)
CREATE TABLE reading (at timestamptz);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO reading VALUES (statement_timestamp());
    INSERT INTO seen VALUES (n, statement_timestamp() BETWEEN now() AND clock_timestamp());
END $$;

--- now() is after the previous job's end, and stands still during the job
-- sharing: all
-- job: ordering_key => (n / 10)::text
-- holds: (SELECT bool_and(value = '(t,t,t)') FROM seen)
CREATE TABLE last_end (key int PRIMARY KEY, at timestamptz);
INSERT INTO last_end SELECT generate_series(0, 62), '-infinity';
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := now();
    previous timestamptz := at FROM last_end WHERE key = n / 10;
BEGIN
    UPDATE last_end SET at = clock_timestamp() WHERE key = n / 10;
    INSERT INTO seen VALUES (n, (began > previous, began = now(), began >= (current_job()).run_at));
END $$;

--- age() of the previous job's row
-- sharing: all
-- job: ordering_key => (n / 10)::text
-- holds: (SELECT bool_and(value = '(t,t)') FROM seen)
CREATE TABLE visit (key int PRIMARY KEY, at timestamptz);
INSERT INTO visit SELECT generate_series(0, 62), '2000-01-01';
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO seen SELECT n, (age(now(), at) > '0', age(at) = age(CURRENT_DATE, at)) FROM visit WHERE key = n / 10;
    UPDATE visit SET at = now() WHERE key = n / 10;
END $$;

--- rows picked by the now() that wrote them
-- sharing: all
-- holds: (SELECT bool_and(value = '2') FROM seen)
CREATE TABLE staged (n int, at timestamptz DEFAULT now());
CREATE INDEX ON staged (at);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    INSERT INTO staged VALUES (n), (n);
    INSERT INTO seen SELECT $1, count(*) FROM staged WHERE at = now();
END $$;

--- now() in a deferred trigger is that of its job
-- sharing: all
-- holds: (SELECT count(*) FILTER (WHERE value::boolean) = 620 FROM seen)
CREATE TABLE change (n int, at timestamptz DEFAULT now());
CREATE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO seen VALUES (NEW.n, NEW.at = now()); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON change INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION at_commit();
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS $$ INSERT INTO change VALUES (n) $$;

--- a retry has a later now() than the attempt that failed
-- sharing: all
-- ends: done 1, done 2
-- holds: (SELECT bool_and(value::boolean) FROM seen)
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    job running_job := current_job();
BEGIN
    IF n % 50 = 7 AND job.attempt = 1 THEN
        RAISE 'planned failure';
    END IF;
    INSERT INTO seen VALUES (n, now() >= job.run_at AND now() > job.enqueued_at);
END $$;

--- the moddatetime trigger
-- sharing: rare either
-- needs: moddatetime
CREATE TABLE item AS SELECT n AS id, now() AS updated_at FROM workload WHERE rare;
CREATE TRIGGER touch BEFORE UPDATE ON item FOR EACH ROW EXECUTE FUNCTION moddatetime(updated_at);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ UPDATE item SET id = id WHERE id = n RETURNING updated_at = now() $$;

--- now() in a parallel query
-- sharing: rare either
-- holds: (SELECT bool_and(value::boolean) FROM seen)
CREATE FUNCTION now_there() RETURNS SETOF timestamptz LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY SELECT max(now()) FROM pg_am; END $$;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config(CASE WHEN current_setting('server_version_num')::int < 160000
                            THEN 'force_parallel_mode' ELSE 'debug_parallel_query' END, 'on', true);
    RETURN there = now() FROM now_there() there;
END $$;

--- xact_start in pg_stat_activity
-- sharing: rare alone
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT (xact_start = now(), state)::text FROM pg_stat_activity WHERE pid = pg_backend_pid() $$;
