-- The campaign's workload.
--
-- A producer writes a row to "sent" in the transaction that enqueues a batch of
-- jobs, and each job owes one row in "entry", written in the transaction that
-- finishes it.  Whatever happens to the server in between, the two must agree,
-- which checker.sql checks.

CREATE SEQUENCE batch;

-- A published batch has a row for each of its two readers.
CREATE TABLE sent (
    batch    int,
    reader   int,
    size     int,
    producer int,
    kind     text,
    PRIMARY KEY (batch, reader)
);

CREATE TABLE entry (batch int, reader smallint, n smallint, attempt smallint, early boolean);

-- Jobs with an ordering key also take that key's next turn, without locking
-- first, so two runs that overlap take the same one.
CREATE TABLE key_state (queue text, key text, turn int, PRIMARY KEY (queue, key)) WITH (fillfactor = 10);
CREATE TABLE turn (queue text, key text, turn int, batch int, n int);

INSERT INTO key_state
SELECT queue, key, 0 FROM unnest('{ordered,pulled,steered,"steered, pulled"}'::text[]) queue,
       generate_series(0, 199) key;

CREATE FUNCTION take_turn(queue text, key text, batch int, n int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    next int := turn + 1 FROM key_state s WHERE (s.queue, s.key) = (take_turn.queue, take_turn.key);
BEGIN
    UPDATE key_state s SET turn = next WHERE (s.queue, s.key) = (take_turn.queue, take_turn.key);
    INSERT INTO turn VALUES (queue, key, next, batch, n);
END
$$;

--
-- Handlers.  Each writes before it fails, so that a failure has something to undo.
--

CREATE FUNCTION enter(batch int, n int, fails int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    job running_job := current_job();
BEGIN
    INSERT INTO entry VALUES (batch, (job.queue = 'second reader')::int, n, job.attempt, now() < job.run_at);
    IF job.ordering_key IS NOT NULL THEN
        PERFORM take_turn(job.queue, job.ordering_key, batch, n);
    END IF;
    IF job.attempt <= fails THEN
        RAISE 'planned failure';
    END IF;
END
$$;

CREATE FUNCTION enter_many(jsonb[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO entry
    SELECT (payload -> 'batch')::int, 0, (payload -> 'n')::int, attempt, now() < run_at FROM current_jobs();
    IF EXISTS (SELECT FROM current_jobs() WHERE attempt <= (payload -> 'fails')::int) THEN
        RAISE 'planned failure';
    END IF;
END
$$;

CREATE FUNCTION forward(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enqueue('plain', payload);
    IF (current_job()).attempt <= (payload -> 'fails')::int THEN
        RAISE 'planned failure';
    END IF;
END
$$;

-- The entry of a job that always fails is made by the job that reports its death.
CREATE FUNCTION bury(payload jsonb, attempts int) RETURNS void LANGUAGE sql AS $$
    INSERT INTO entry VALUES ((payload -> 'batch')::int, 0, (payload -> 'n')::int, attempts, false)
$$;

SELECT create_queue(name, handler, max_attempts => 10, keep_history => '5s', owner => owner,
                    backoff => fixed_backoff('5ms', jitter => 1))
  FROM (VALUES ('plain', 'enter', 'alice'), ('ordered', 'enter', 'alice'),
               ('bulk', 'enter_many', 'alice'), ('forwarded', 'forward', 'alice'),
               ('first reader', 'enter', 'alice'), ('second reader', 'enter', 'bob'),
               ('deaths', 'bury', 'alice'), ('pulled', NULL, 'alice')) v (name, handler, owner);
SELECT alter_queue('plain', on_dead => 'deaths'), create_topic('news'),
       grant_topic('news', 'public', 'subscribe'),
       subscribe('first reader', 'news'), subscribe('second reader', 'news');
GRANT ALL ON entry, key_state, turn TO PUBLIC;

--
-- Clients
--

CREATE FUNCTION send(kind text, size int, producer int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    id int := nextval('batch');
    payloads jsonb[];
    keys text[];
    tenants text[];
    ntenants int := CASE WHEN kind LIKE 'limited%' THEN 3 WHEN random() < 0.5 THEN 1 + random() * 20 END;
    steered boolean := kind LIKE 'steered%';
BEGIN
    SELECT array_agg(jsonb_build_object('batch', id, 'n', n, 'fails',
               CASE WHEN kind = 'doomed' THEN 1000
                    WHEN random() < CASE WHEN steered THEN 0.05 ELSE 0.01 END THEN 1 + n % 2
                    ELSE 0 END)),
           array_agg(CASE WHEN kind IN ('ordered', 'pulled') OR steered AND n % 4 = 0
                          THEN floor(random() * 200)::text END),
           array_agg(floor(random() * ntenants)::text)
      INTO payloads, keys, tenants
      FROM generate_series(1, size) n;
    PERFORM set_config('soak.batch', id::text, true);

    IF kind = 'published' THEN
        PERFORM publish_batch('news', payloads, tenants => tenants);
        INSERT INTO sent VALUES (id, 1, size, producer, kind);
    ELSE
        PERFORM enqueue_batch(CASE kind WHEN 'doomed' THEN 'plain' ELSE kind END, payloads,
                              ordering_keys => keys, tenants => tenants, priority => floor(random() * 3)::int,
                              delay => CASE WHEN random() < 0.2 THEN random() * interval '200ms' END);
    END IF;
    INSERT INTO sent VALUES (id, 0, size, producer, kind);
END
$$;

-- One transaction of a producer, with its choices drawn from the seed.
CREATE PROCEDURE produce(producer int, seed float8) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setseed(seed);
    IF is_backed_up() THEN
        PERFORM pg_sleep(0.02);
        RETURN;
    END IF;

    FOR batch IN 1..4 LOOP
        BEGIN
            PERFORM send(kind, 1 + floor(random() * most)::int, producer)
               FROM (SELECT * FROM (VALUES ('plain', 1200), ('bulk', 1200), ('published', 300),
                                           ('ordered', 200), ('pulled', 200), ('forwarded', 100),
                                           ('limited', 60), ('limited, pulled', 60),
                                           ('doomed', 2), ('steered', 100), ('steered, pulled', 100)) v (kind, most)
                      ORDER BY random() LIMIT 1) chosen;
            IF random() < 0.05 THEN RAISE 'undone'; END IF;
        EXCEPTION WHEN raise_exception THEN
            NULL;
        END;
    END LOOP;

    IF random() < 0.1 THEN PERFORM pg_sleep(random() * 0.1); END IF;
    IF random() < 0.05 THEN ROLLBACK; END IF;
END
$$;

-- One round of a pull consumer, which now and then walks away from its leases.
CREATE PROCEDURE consume(queue text, most int, seed float8) LANGUAGE plpgsql AS $$
DECLARE
    leased jsonb := jsonb_agg(r) FROM receive(queue, most, lease => '1s', wait => '1s') r;
    job record;
BEGIN
    COMMIT;
    PERFORM setseed(seed);
    IF random() < 0.002 THEN RETURN; END IF;

    BEGIN
        FOR job IN SELECT r.*, p.*
                     FROM jsonb_to_recordset(leased) r (receipt text, attempt int, ordering_key text, payload jsonb),
                          jsonb_to_record(payload) p (batch int, n int, fails int)
        LOOP
            IF job.attempt <= job.fails THEN
                PERFORM nack(job.receipt, 'planned failure');
            ELSE
                PERFORM ack(job.receipt);
                PERFORM take_turn(queue, job.ordering_key, job.batch, job.n) WHERE job.ordering_key IS NOT NULL;
                INSERT INTO entry VALUES (job.batch, 0, job.n, job.attempt, false);
            END IF;
        END LOOP;
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        NULL;   -- a lease has lapsed or was aborted, which undoes the round
    END;
END
$$;
