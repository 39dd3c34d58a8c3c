-- Random histories of calls on a few keys, against a model of what the manual
-- says.  Jobs are leased and settled in separate steps, so that other calls fall
-- in between.  Each payload is the number of the step that enqueued it.

SELECT create_queue('q', max_attempts => 2, backoff => fixed_backoff('0'), keep_history => '0'),
       create_topic('t'), subscribe('q', 't');

-- The unfinished and dead jobs.  A key's jobs run in the order of their steps.
CREATE TABLE model (
    step     int PRIMARY KEY,
    topic    text NOT NULL,
    u        text,
    k        text NOT NULL,
    follower boolean NOT NULL,
    state    text NOT NULL DEFAULT 'waiting',
    attempts int NOT NULL DEFAULT 0,
    receipt  text
);
CREATE TABLE seen (what text);

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text
    RETURN choices[1 + floor(random() * cardinality(choices))::int];

CREATE FUNCTION any_job(in_state text) RETURNS model LANGUAGE sql AS
    $$ SELECT * FROM (SELECT * FROM model WHERE state LIKE in_state ORDER BY step) m ORDER BY random() LIMIT 1 $$;

CREATE FUNCTION id_of(m model) RETURNS bigint LANGUAGE sql AS
    $$ SELECT id FROM jobs WHERE payload = to_jsonb(m.step) $$;

-- A unique key always goes with the same ordering key, which it shares.
CREATE FUNCTION add(n int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    new model := (n, pick('', '', 't'), pick('a', 'b', 'c', NULL), pick('x', 'y'), false, 'waiting', 0, NULL);
    mode text := CASE WHEN new.u IS NOT NULL THEN pick('keep', 'keep', 'keep', 'replace', 'coalesce') END;
BEGIN
    new.k := CASE WHEN new.u = 'c' THEN 'y' WHEN new.u IS NOT NULL THEN 'x' ELSE new.k END;
    new.follower := coalesce(mode <> 'keep', false);
    IF new.topic = '' THEN
        PERFORM enqueue('q', to_jsonb(n), unique_key => new.u, ordering_key => new.k, if_exists => mode);
    ELSE
        PERFORM publish('t', to_jsonb(n), unique_key => new.u, ordering_key => new.k, if_exists => mode);
    END IF;

    IF new.follower THEN
        DELETE FROM model WHERE (topic, u, state) = (new.topic, new.u, 'waiting');
        INSERT INTO seen SELECT 'replaced' WHERE FOUND;
    ELSIF EXISTS (SELECT FROM model WHERE (topic, u) = (new.topic, new.u) AND state <> 'dead') THEN
        INSERT INTO seen VALUES ('kept');
        RETURN;
    END IF;
    INSERT INTO model SELECT new.*;
END
$$;

-- Just the waiting heads are delivered.
CREATE FUNCTION lease() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    heads int[] := ARRAY(SELECT step FROM model m
                          WHERE state = 'waiting' AND step = (SELECT min(step) FROM model WHERE k = m.k)
                          ORDER BY step);
    got int[];
BEGIN
    WITH lent AS (
        UPDATE model SET state = 'leased', attempts = attempts + 1, receipt = r.receipt
          FROM receive('q', 10, '1 hour') r WHERE r.payload = to_jsonb(step) RETURNING step)
    SELECT ARRAY(SELECT step FROM lent ORDER BY step) INTO got;
    ASSERT got = heads, format('received %s instead of %s', got, heads);
END
$$;

CREATE FUNCTION settle(m model, how text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF how = 'ack' THEN
        PERFORM ack(m.receipt);
        DELETE FROM model WHERE step = m.step;
    ELSE
        PERFORM nack(m.receipt, give_up => how = 'give up');
        UPDATE model SET state = CASE WHEN how = 'give up' OR attempts = 2 THEN 'dead' ELSE 'waiting' END
         WHERE step = m.step;
    END IF;
END
$$;

CREATE FUNCTION revive(m model) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    held boolean := EXISTS (SELECT FROM model WHERE (topic, u) = (m.topic, m.u) AND state <> 'dead');
BEGIN
    PERFORM redrive_job(id_of(m));
    ASSERT NOT held, 'redriven though its key is held';
    UPDATE model SET state = 'waiting', attempts = 0, follower = false WHERE step = m.step;
    INSERT INTO seen VALUES ('redriven');
EXCEPTION WHEN unique_violation THEN
    ASSERT held, 'refused though its key is free';
    INSERT INTO seen VALUES ('refused');
END
$$;

CREATE FUNCTION take_step(n int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    action text := pick('add', 'add', 'add', 'lease', 'lease', 'lease', 'ack', 'ack', 'fail', 'give up', 'give up',
                        'waiting', 'waiting', 'dead', 'redrive', 'redrive');
    m model := any_job(CASE WHEN action IN ('waiting', 'dead') THEN action
                            WHEN action = 'redrive' THEN 'dead' ELSE 'leased' END);
    expected text;
    got text;
BEGIN
    CASE
        WHEN action = 'add' THEN PERFORM add(n);
        WHEN action = 'lease' THEN PERFORM lease();
        WHEN m.step IS NULL THEN NULL;
        WHEN action = 'redrive' THEN PERFORM revive(m);
        WHEN action IN ('waiting', 'dead') THEN
            PERFORM cancel(id_of(m));
            DELETE FROM model WHERE step = m.step;
        ELSE PERFORM settle(m, action);
    END CASE;

    WITH gone AS (
        DELETE FROM model old USING model new
         WHERE (new.topic, new.u) = (old.topic, old.u) AND new.follower AND new.step > old.step
           AND old.state <> 'leased' RETURNING old.state)
    INSERT INTO seen SELECT 'superseded ' || state FROM gone;

    SELECT string_agg(step || ' ' || state, ', ' ORDER BY k, step) INTO expected FROM model;
    SELECT string_agg(payload || ' ' || CASE state WHEN 'running' THEN 'leased' WHEN 'dead' THEN 'dead'
                                                   ELSE 'waiting' END, ', ' ORDER BY ordering_key, id)
      INTO got FROM (SELECT payload::text, state, ordering_key, id FROM jobs) j;
    ASSERT got IS NOT DISTINCT FROM expected,
           format('after step %s (%s) there are %s instead of %s', n, action, got, expected);
END
$$;

-- A transaction for each step, since the one that leases a job does not hold its key.
CREATE PROCEDURE play(seed float8, steps int) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setseed(seed);
    FOR n IN 1..steps LOOP
        PERFORM take_step(n);
        COMMIT;
    END LOOP;
END
$$;

\set seed `echo ${SEED:-1}`
CALL play(1.0 / (1 + :seed), 3000);
SELECT gives('SELECT what FROM seen GROUP BY what ORDER BY what',
             'kept | redriven | refused | replaced | superseded dead | superseded waiting',
             'the queue follows the model through every kind of meeting of two jobs');
