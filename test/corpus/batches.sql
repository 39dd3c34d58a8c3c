-- Handlers of jsonb[].  The sizes of batches differ from run to run, so these
-- keep what is about a call in "uncompared", and leave "seen" empty.

--- a batch with faulty jobs
-- sharing: rare either
-- ends: dead 2, done 1
CREATE TABLE item (n int, rare boolean CHECK (NOT rare));
CREATE FUNCTION handler(batch jsonb[]) RETURNS void LANGUAGE sql AS
    $$ INSERT INTO item SELECT r.* FROM unnest(batch) p, jsonb_populate_record(NULL::item, p) r $$;

--- a batch with a result for each job
-- sharing: all
CREATE FUNCTION handler(batch jsonb[]) RETURNS int[] LANGUAGE sql
    RETURN ARRAY(SELECT (p -> 'n')::int * 2 FROM unnest(batch) p);

--- each batch has its own now()
-- sharing: all
-- job: ordering_key => (n % 10)::text
-- holds: (SELECT bool_and(version > 610) FROM price)
CREATE TABLE price (item int PRIMARY KEY, version int);
CREATE TABLE uncompared (item int PRIMARY KEY, updated_at timestamptz);
CREATE FUNCTION handler(batch jsonb[]) RETURNS void LANGUAGE sql AS $$
    WITH job AS (
        SELECT ordering_key::int AS item, (payload -> 'n')::int AS n FROM current_jobs()
    ), newer AS (
        INSERT INTO uncompared AS old SELECT item, now() FROM job
            ON CONFLICT (item) DO UPDATE SET updated_at = now() WHERE old.updated_at < now() RETURNING item
    )
    INSERT INTO price SELECT item, n FROM job JOIN newer USING (item)
        ON CONFLICT (item) DO UPDATE SET version = excluded.version
$$;

--- a batch that reads txid_current(), and is split
-- sharing: rare either
-- ends: dead 2, done 1
-- holds: (SELECT count(*) = count(DISTINCT tx) FROM uncompared)
CREATE TABLE uncompared (tx bigint);
CREATE TABLE item (n int, rare boolean CHECK (NOT rare));
CREATE FUNCTION handler(batch jsonb[]) RETURNS void LANGUAGE sql AS $$
    INSERT INTO uncompared VALUES (txid_current());
    INSERT INTO item SELECT r.* FROM unnest(batch) p, jsonb_populate_record(NULL::item, p) r;
$$;

--- a batch that calls dblink for its rare jobs
-- sharing: rare either
-- needs: dblink
CREATE TABLE outside (n int);
CREATE FUNCTION handler(batch jsonb[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    n int;
BEGIN
    FOR n IN SELECT p -> 'n' FROM unnest(batch) p WHERE (p -> 'rare')::boolean LOOP
        PERFORM dblink_exec(loopback(), format('INSERT INTO outside SELECT %s FROM pg_sleep(0.01)', n));
    END LOOP;
END $$;

--- a batch that makes a temporary table, and is split
-- sharing: rare either
-- ends: dead 2, done 1
CREATE TABLE item (n int, rare boolean CHECK (NOT rare));
CREATE FUNCTION handler(batch jsonb[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    CREATE TEMP TABLE staging ON COMMIT DROP AS SELECT r.* FROM unnest(batch) p, jsonb_populate_record(NULL::item, p) r;
    INSERT INTO item TABLE staging;
END $$;

--- a batch in which one job snoozes
-- sharing: rare either
-- holds: (SELECT count(*) = 624 FROM item)
CREATE TABLE item (n int);
CREATE FUNCTION handler(batch jsonb[]) RETURNS void LANGUAGE sql AS $$
    SELECT snooze('0') FROM unnest(batch) p WHERE (p -> 'rare')::boolean AND (p -> 'n')::int NOT IN (TABLE item);
    INSERT INTO item SELECT (p -> 'n')::int FROM unnest(batch) p;
$$;

--- a batch with a deferred violation
-- sharing: rare either
-- ends: dead 2, done 1
CREATE TABLE parent (rare boolean PRIMARY KEY);
INSERT INTO parent VALUES (false);
CREATE TABLE child (n int, rare boolean REFERENCES parent INITIALLY DEFERRED);
CREATE FUNCTION handler(batch jsonb[]) RETURNS void LANGUAGE sql AS
    $$ INSERT INTO child SELECT r.* FROM unnest(batch) p, jsonb_populate_record(NULL::child, p) r $$;

--- a batch that looks at its own queue
-- sharing: rare either
-- holds: (SELECT bool_and(result = '620') FROM jobs)
CREATE FUNCTION handler(batch jsonb[]) RETURNS bigint[] LANGUAGE sql AS $$
    SELECT array_fill(done_total + running + ready, ARRAY[cardinality(batch)])
      FROM queue_stats WHERE queue = 'q' AND running = cardinality(batch)
$$;
