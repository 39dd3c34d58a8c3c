-- Settings, locks, notifications and utility statements, whose reach is the
-- transaction or the session.

--- row security on a custom setting
-- sharing: all
-- queue: owner => 'alice'
-- holds: (SELECT bool_and(value IS NOT DISTINCT FROM nullif(n % 4, 0)::text) FROM seen)
CREATE TABLE document AS SELECT generate_series(1, 3)::text AS tenant;
ALTER TABLE document ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON document USING (tenant = current_setting('app.tenant', true));
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF n % 4 > 0 THEN
        PERFORM set_config('app.tenant', (n % 4)::text, true);
    END IF;
    INSERT INTO seen SELECT n, string_agg(tenant, ' ') FROM document;
END $$;

--- a setting that a trigger keeps so as to act once in a transaction
-- sharing: all
-- holds: (SELECT count(*) = 620 FROM seen)
CREATE TABLE item (n int);
CREATE FUNCTION once() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('app.logged', true) IS DISTINCT FROM 'yes' THEN
        PERFORM set_config('app.logged', 'yes', true);
        INSERT INTO seen VALUES (NEW.n);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER once AFTER INSERT ON item FOR EACH ROW EXECUTE FUNCTION once();
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS $$ INSERT INTO item VALUES (n), (n) $$;

--- a deferred trigger reads the actor that its job set
-- sharing: all
-- holds: (SELECT count(*) FILTER (WHERE value = n::text) = 620 FROM seen)
CREATE TABLE item (n int);
CREATE FUNCTION blame() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO seen VALUES (NEW.n, current_setting('app.actor', true)); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER blame AFTER INSERT ON item INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION blame();
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS
    $$ SELECT set_config('app.actor', n::text, true); INSERT INTO item VALUES (n) $$;

--- a setting that a deferred trigger makes does not reach the next job
-- sharing: all
CREATE TABLE item (n int);
CREATE FUNCTION flag() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN PERFORM set_config('app.checked', NEW.n::text, true); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER flag AFTER INSERT ON item INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION flag();
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS
    $$ INSERT INTO item VALUES (n); INSERT INTO seen VALUES (n, nullif(current_setting('app.checked', true), '')) $$;

--- SET LOCAL and SET do not reach the next job
-- sharing: rare alone
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        SET LOCAL TimeZone = 'Asia/Tokyo';
    ELSIF n % 200 = 100 THEN
        SET DateStyle = German;
    END IF;
    INSERT INTO seen VALUES (n, to_timestamp(n));
END $$;

--- SET LOCAL ROLE does not reach the next job
-- sharing: rare alone
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        SET LOCAL ROLE bob;
    END IF;
    INSERT INTO seen VALUES (n, current_user);
END $$;

--- the settings that a worker might change
-- sharing: rare either
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(current_setting(name), ' ')
      FROM unnest('{lock_timeout,statement_timeout,deadlock_timeout,synchronous_commit,transaction_isolation,
                    transaction_read_only,search_path,application_name,client_min_messages,role}'::text[]) name
$$;

--- a job that makes its transaction read-only
-- sharing: rare either
CREATE FUNCTION handler(n int, rare boolean) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        RETURN set_config('transaction_read_only', 'on', true);
    END IF;
    INSERT INTO seen VALUES (n);
    RETURN current_setting('transaction_read_only');
END $$;

--- setseed
-- sharing: rare either
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT setseed(n / 1000.0); SELECT random() $$;

--- equal notifications by NOTIFY
-- sharing: rare alone
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ NOTIFY news, 'changed'; SELECT n $$;

--- equal notifications by pg_notify() in a trigger
-- sharing: none
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_notify('news', TG_OP); RETURN NULL; END $$;
CREATE TRIGGER announce AFTER INSERT ON seen EXECUTE FUNCTION announce();
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS $$ INSERT INTO seen VALUES (n) $$;

--- equal notifications by a rule
-- sharing: rare alone
CREATE TABLE item (n int);
CREATE RULE announce AS ON INSERT TO item DO ALSO NOTIFY news, 'changed';
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN INSERT INTO item VALUES (n); RETURN n; END $$;

--- equal notifications by a trigger in C
-- sharing: rare alone
-- needs: tcn
CREATE TABLE item (id int PRIMARY KEY, hits int);
INSERT INTO item VALUES (1, 0);
CREATE TRIGGER announce AFTER UPDATE ON item FOR EACH ROW EXECUTE FUNCTION triggered_change_notification(news);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ UPDATE item SET hits = hits + 1 RETURNING n $$;

--- a transaction's advisory lock
-- sharing: rare alone
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT pg_try_advisory_xact_lock(7) $$;

--- a session's advisory lock that is never released
-- sharing: rare alone
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT pg_advisory_lock(n); SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid IN (200, 400, 401, 600) $$;

--- LOCK TABLE
-- sharing: rare alone
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ LOCK seen IN EXCLUSIVE MODE; SELECT n $$;

--- a temporary table that is dropped on commit
-- sharing: rare alone
-- queue: give_up_on => '{42}'
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CREATE TEMP TABLE staging ON COMMIT DROP AS SELECT n;
    RETURN count(*) FROM staging;
END $$;

--- a temporary table that is emptied on commit
-- sharing: rare alone
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CREATE TEMP TABLE IF NOT EXISTS staging (item int) ON COMMIT DELETE ROWS;
    INSERT INTO staging VALUES (n);
    RETURN count(*) FROM staging;
END $$;

--- PREPARE
-- sharing: rare alone
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    answer int;
BEGIN
    EXECUTE 'PREPARE twice (int) AS SELECT $1 * 2';
    EXECUTE format('EXECUTE twice (%s)', n) INTO answer;
    RETURN answer;
END $$;

--- an enum value that the next job uses
-- sharing: rare alone
-- job: ordering_key => 'all'
CREATE TYPE label AS ENUM ('0');
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        EXECUTE format('ALTER TYPE label ADD VALUE IF NOT EXISTS %L', n / 200);
    END IF;
    INSERT INTO seen VALUES (n, ((n - 1) / 200)::text::label);
END $$;

--- a partition made on demand
-- sharing: rare alone
-- job: ordering_key => 'all'
CREATE TABLE event (n int) PARTITION BY RANGE (n);
CREATE TABLE event_0 PARTITION OF event FOR VALUES FROM (0) TO (200);
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        EXECUTE format('CREATE TABLE IF NOT EXISTS event_%s PARTITION OF event FOR VALUES FROM (%s) TO (%s)',
                       n / 200, n, n + 200);
    END IF;
    INSERT INTO event VALUES (n);
    INSERT INTO seen VALUES (n);
END $$;

--- TRUNCATE of a table on which earlier jobs had deferred checks
-- sharing: rare alone
-- job: ordering_key => 'all'
CREATE TABLE parent (id int PRIMARY KEY);
INSERT INTO parent VALUES (1);
CREATE TABLE child (id int REFERENCES parent INITIALLY DEFERRED);
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        TRUNCATE child;
    END IF;
    INSERT INTO child VALUES (1);
    INSERT INTO seen VALUES (n);
END $$;

--- REFRESH MATERIALIZED VIEW
-- sharing: rare alone
-- job: ordering_key => 'all'
CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM seen;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ REFRESH MATERIALIZED VIEW total; TABLE total $$;

--- a handler that replaces a function which the next job calls
-- sharing: rare alone
-- job: ordering_key => 'all'
CREATE FUNCTION rate() RETURNS int IMMUTABLE RETURN 0;
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        EXECUTE 'CREATE OR REPLACE FUNCTION rate() RETURNS int IMMUTABLE RETURN ' || n;
    END IF;
    INSERT INTO seen VALUES (n, rate());
END $$;

--- CALL and DO
-- sharing: rare either
CREATE TABLE item (n int);
CREATE PROCEDURE add(n int) LANGUAGE sql AS $$ INSERT INTO item VALUES (n) $$;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL add(n);
    DO 'BEGIN CALL add(0); END';
    RETURN n;
END $$;

--- a procedure that commits
-- sharing: rare either
-- ends: dead 2, done 1
CREATE PROCEDURE commits() LANGUAGE plpgsql AS $$ BEGIN COMMIT; END $$;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN CALL commits(); RETURN n; END $$;

--- a large object's descriptor, left open
-- sharing: rare alone
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    object oid := lo_create(0);
    descriptor int := lo_open(object, x'60000'::int);
BEGIN
    PERFORM lowrite(descriptor, n::text::bytea);
    RETURN (descriptor, lo_get(object));
END $$;

--- what a handler can learn about its caller
-- sharing: rare either
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    stack text;
BEGIN
    GET DIAGNOSTICS stack = PG_CONTEXT;
    RETURN (stack, current_query(), inet_client_addr(), current_schemas(true),
            (SELECT string_agg(name || source, ' ' ORDER BY name) FROM pg_settings WHERE source = 'session'));
END $$;

--- an isolation level that a job asks for
-- sharing: rare either
-- ends: dead 2, done 1
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS
    $$ BEGIN SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; RETURN n; END $$;

--- a role for each job, and row security behind a SQL function
-- sharing: none
-- holds: (SELECT bool_and(value = CASE n % 2 WHEN 0 THEN 'alice' ELSE 'bob' END) FROM seen)
CREATE TABLE document AS SELECT unnest('{alice,bob}'::text[]) AS owner;
ALTER TABLE document ENABLE ROW LEVEL SECURITY;
CREATE POLICY hers ON document TO alice USING (owner = 'alice');
CREATE POLICY his ON document TO bob USING (owner = 'bob');
CREATE FUNCTION mine() RETURNS text LANGUAGE sql AS 'SELECT min(owner) FROM document';
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    found text;
BEGIN
    PERFORM set_config('role', CASE n % 2 WHEN 0 THEN 'alice' ELSE 'bob' END, true);
    found := mine();
    PERFORM set_config('role', 'none', true);
    INSERT INTO seen VALUES (n, found);
END $$;

--- a role that may not call what the last job called
-- sharing: rare either
-- holds: (SELECT count(*) = 4 FROM seen WHERE value = 'denied')
CREATE FUNCTION secret() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN 'secret'; END $$;
REVOKE ALL ON FUNCTION secret FROM PUBLIC;
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    found text;
BEGIN
    IF rare THEN
        SET LOCAL ROLE bob;
    END IF;
    BEGIN
        found := secret();
    EXCEPTION WHEN insufficient_privilege THEN
        found := 'denied';
    END;
    IF rare THEN
        RESET ROLE;
    END IF;
    INSERT INTO seen VALUES (n, found);
END $$;

--- one helper, reached with a definer's rights and without
-- sharing: rare alone
-- queue: owner => 'alice'
-- holds: (SELECT count(*) = 4 FROM seen WHERE value = '2')
CREATE TABLE document AS SELECT unnest('{alice,bob}'::text[]) AS owner;
ALTER TABLE document ENABLE ROW LEVEL SECURITY;
CREATE POLICY hers ON document TO alice USING (owner = 'alice');
CREATE FUNCTION visible() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM document';
CREATE FUNCTION helper() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN RETURN visible(); END $$;
CREATE FUNCTION as_definer() RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN RETURN helper(); END $$;
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO seen VALUES (n, CASE WHEN rare THEN as_definer() ELSE helper() END);
END $$;

--- the literal 'now' in a SQL handler
-- sharing: none
CREATE TABLE stamp (at timestamptz);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS $$
    INSERT INTO stamp VALUES ('now');
    INSERT INTO seen VALUES (n);
$$;

--- a foreign key that is NOT VALID, over an orphan
-- sharing: none
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child AS SELECT 1 AS parent, 0 AS visits;
ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent NOT VALID;
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO seen VALUES (n);
    UPDATE child SET visits = visits + 1;
END $$;

--- roles set by a function's clause
-- sharing: none
-- holds: (SELECT bool_and(value = CASE n % 2 WHEN 0 THEN 'alice' ELSE 'bob' END) FROM seen)
CREATE TABLE document AS SELECT unnest('{alice,bob}'::text[]) AS owner;
ALTER TABLE document ENABLE ROW LEVEL SECURITY;
CREATE POLICY hers ON document TO alice USING (owner = 'alice');
CREATE POLICY his ON document TO bob USING (owner = 'bob');
CREATE FUNCTION mine() RETURNS text LANGUAGE sql AS 'SELECT min(owner) FROM document';
CREATE FUNCTION helper() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN mine(); END $$;
CREATE FUNCTION as_alice() RETURNS text LANGUAGE plpgsql SET role = alice AS $$ BEGIN RETURN helper(); END $$;
CREATE FUNCTION as_bob() RETURNS text LANGUAGE plpgsql SET role = bob AS $$ BEGIN RETURN helper(); END $$;
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO seen VALUES (n, CASE n % 2 WHEN 0 THEN as_alice() ELSE as_bob() END);
END $$;

--- a definer who may not call what the last job called
-- sharing: rare either
-- ends: dead 2, done 1
CREATE FUNCTION secret() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN 'secret'; END $$;
REVOKE ALL ON FUNCTION secret FROM PUBLIC;
CREATE FUNCTION helper() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN secret(); END $$;
CREATE FUNCTION as_bob() RETURNS text LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN RETURN helper(); END $$;
ALTER FUNCTION as_bob OWNER TO bob;
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO seen VALUES (n, CASE WHEN rare THEN as_bob() ELSE helper() END);
END $$;

--- the literal now in dollar quotes
-- sharing: none
CREATE TABLE stamp (at timestamptz);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS $$
    INSERT INTO stamp VALUES ($x$ NOW$x$);
    INSERT INTO seen VALUES (n);
$$;
