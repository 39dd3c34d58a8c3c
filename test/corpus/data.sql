-- Everyday reads and writes: snapshots, constraints, triggers, sequences and failures.

--- a counter
-- sharing: all
-- holds: (SELECT sum(hits) = 620 FROM counter)
CREATE TABLE counter (id int PRIMARY KEY, hits int);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO counter VALUES (n % 20, 1) ON CONFLICT (id) DO UPDATE SET hits = counter.hits + 1; END $$;

--- gapless invoice numbers, with failures in between
-- sharing: all
-- ends: dead 2, done 1
-- holds: (SELECT max(number) = count(*) FROM invoice)
CREATE TABLE last_number AS SELECT 0 AS number;
CREATE TABLE invoice (number int PRIMARY KEY);
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH next AS (UPDATE last_number SET number = number + 1 RETURNING number) INSERT INTO invoice TABLE next;
    ASSERT NOT rare, 'no address';
END $$;

--- transfers that a CHECK sometimes refuses
-- sharing: all
-- job: ordering_key => (n / 20)::text
-- queue: give_up_on => '{check_violation}', dead_blocks_key => false
-- ends: dead 1, done 1
CREATE TABLE account (id int PRIMARY KEY, balance int CHECK (balance >= 0));
INSERT INTO account SELECT generate_series(0, 31), 19;
CREATE FUNCTION handler(n int) RETURNS int LANGUAGE sql AS
    $$ UPDATE account SET balance = balance - 1 WHERE id = n / 20 RETURNING balance $$;

--- MERGE
-- sharing: all
CREATE TABLE stock (id int PRIMARY KEY, units int);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    MERGE INTO stock USING (SELECT n / 5) s (item) ON id = item
     WHEN MATCHED THEN UPDATE SET units = units + n
     WHEN NOT MATCHED THEN INSERT VALUES (item, n);
END $$;

--- a STABLE handler sees the previous job's writes
-- sharing: all
-- job: ordering_key => (n / 10)::text
-- holds: (SELECT bool_and(result = to_jsonb((payload -> 'n')::int % 10)) FROM jobs WHERE payload -> 'n' > '9')
CREATE TABLE counter (id int PRIMARY KEY, hits int);
INSERT INTO counter SELECT generate_series(0, 62), 0;
CREATE FUNCTION hit(int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN UPDATE counter SET hits = hits + 1 WHERE id = $1; END $$;
CREATE FUNCTION handler(n int) RETURNS int LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM hit(n / 10);
    RETURN hits FROM counter WHERE id = n / 10;
END $$;

--- a STABLE handler in SQL sees the previous job's writes
-- sharing: all
-- job: ordering_key => (n / 10)::text
CREATE TABLE counter (id int PRIMARY KEY, hits int);
INSERT INTO counter SELECT generate_series(0, 62), 0;
CREATE FUNCTION hit(int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN UPDATE counter SET hits = hits + 1 WHERE id = $1; END $$;
CREATE FUNCTION handler(n int) RETURNS int LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT hit(n / 10);
    SELECT hits FROM counter WHERE id = n / 10;
END;

--- an argument's default sees the previous job's writes
-- sharing: all
-- job: ordering_key => 'all'
CREATE TABLE counter AS SELECT 0 AS hits;
CREATE FUNCTION hits() RETURNS int LANGUAGE sql STABLE AS $$ TABLE counter $$;
CREATE FUNCTION handler(n int, before int DEFAULT hits()) RETURNS int LANGUAGE sql AS
    $$ UPDATE counter SET hits = before + 1 RETURNING hits $$;

--- a handler that only computes a result
-- sharing: all
CREATE FUNCTION handler(payload jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
    RETURN payload || jsonb_build_object('digest', md5(payload::text));

--- everyday built-in functions
-- sharing: all
CREATE TABLE token (id uuid DEFAULT gen_random_uuid(), at timestamptz DEFAULT clock_timestamp());
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO token DEFAULT VALUES;
    RETURN concat_ws(' ', format('%I', current_user), to_char(n, '0000'), random() < 1, to_jsonb(n), current_database(),
                     date_trunc('year', now()) <= now(), extract(epoch FROM now()) > 0, pg_trigger_depth(),
                     current_setting('TimeZone'), pg_backend_pid() > 0, pg_typeof(n), 'seen'::text::regclass);
END $$;

--- immutable functions of other extensions
-- sharing: all
-- needs: citext, hstore
CREATE TABLE person (email citext PRIMARY KEY, traits hstore);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO person VALUES ('User' || n / 2 || '@example.com', hstore(n::text, 'yes'))
        ON CONFLICT (email) DO UPDATE SET traits = person.traits || excluded.traits;
END $$;

--- a statement trigger with a transition table
-- sharing: all
CREATE TABLE line (n int);
CREATE FUNCTION total() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO seen SELECT min(n), count(*) FROM added; RETURN NULL; END $$;
CREATE TRIGGER total AFTER INSERT ON line REFERENCING NEW TABLE AS added EXECUTE FUNCTION total();
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS $$ INSERT INTO line VALUES (n), (n) $$;

--- a deferred foreign key that only the next job would satisfy
-- sharing: rare either
-- queue: give_up_on => '{23}'
-- ends: dead 1, done 1
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int REFERENCES parent INITIALLY DEFERRED);
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO child VALUES (n + rare::int * 2);
    INSERT INTO parent VALUES (n);
END $$;

--- a deferred unique constraint, for swapping places
-- sharing: all
-- job: ordering_key => 'all'
CREATE TABLE rank (id int PRIMARY KEY, place int UNIQUE INITIALLY DEFERRED);
INSERT INTO rank SELECT n, n FROM generate_series(1, 621) n;
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE rank SET place = n WHERE id = n + 1;
    UPDATE rank SET place = n + 1 WHERE id = 1;
END $$;

--- a deferred trigger that checks that a journal balances
-- sharing: all
-- ends: dead 2, done 1
CREATE TABLE posting (journal int, amount int);
CREATE INDEX ON posting (journal);
CREATE FUNCTION balances() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF sum(amount) <> 0 FROM posting WHERE journal = NEW.journal THEN
        RAISE 'journal % does not balance', NEW.journal;
    END IF;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER balances AFTER INSERT ON posting INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION balances();
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO posting VALUES (n, 5), (n, rare::int - 5); END $$;

--- SET CONSTRAINTS does not reach the next job
-- sharing: rare either
-- ends: dead 2, done 1
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int REFERENCES parent DEFERRABLE);
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        SET CONSTRAINTS ALL DEFERRED;
    END IF;
    IF n % 200 < 3 THEN
        INSERT INTO child VALUES (n);
    END IF;
    INSERT INTO parent VALUES (n);
END $$;

--- nextval, currval and lastval within a job
-- sharing: all
-- holds: (SELECT bool_and(value = '(t,t)') FROM seen)
CREATE TABLE item (serial serial, n int);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    id int;
BEGIN
    INSERT INTO item (n) VALUES (n) RETURNING serial INTO id;
    INSERT INTO seen VALUES (n, (id = currval('item_serial_seq'), id = lastval()));
END $$;

--- currval and lastval in a job that has not called nextval
-- sharing: rare either
CREATE SEQUENCE number;
CREATE FUNCTION handler(n int, rare boolean) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF NOT rare THEN
        RETURN nextval('number') > 0;
    END IF;
    RETURN CASE WHEN n < 401 THEN currval('number') ELSE lastval() END > 0;
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RETURN SQLERRM;
END $$;

--- a tenth of the jobs fail once
-- sharing: rare either
-- ends: done 1, done 2
CREATE FUNCTION handler(n int) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO seen VALUES (n, (current_job()).last_error);
    RETURN 1 / (n % 10 + (current_job()).attempt - 1);
END $$;

--- insert, or update on unique_violation
-- sharing: all
CREATE TABLE counter (id int PRIMARY KEY, hits int);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO counter VALUES (n / 2, 1);
EXCEPTION WHEN unique_violation THEN
    UPDATE counter SET hits = hits + 1 WHERE id = n / 2;
END $$;

--- a cursor with a fixed name that is never closed
-- sharing: rare either
-- queue: give_up_on => '{42}'
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    c refcursor := 'items';
    item int;
BEGIN
    OPEN c FOR SELECT n;
    FETCH c INTO item;
    RETURN item;
END $$;

--- a job that turns out slow
-- sharing: rare either
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT n FROM pg_sleep(0.01) $$;

--- a job that overruns its timeout
-- sharing: rare either
-- queue: timeout => '1s', give_up_on => '{57014}'
-- job: timeout => CASE WHEN n <> 400 THEN interval '1 hour' END
-- ends: dead 1, done 1
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT n FROM pg_sleep(CASE n WHEN 400 THEN 600 END) $$;
