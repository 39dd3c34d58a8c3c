-- A job that reads what belongs to the transaction gets one of its own, by
-- whatever way it gets there.

--- txid_current() in every job
-- sharing: none
CREATE TABLE header (tx bigint PRIMARY KEY, actor int);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO header VALUES (txid_current(), n) ON CONFLICT DO NOTHING;
    INSERT INTO seen SELECT n, actor FROM header WHERE tx = txid_current();
END $$;

--- txid_current() in an audit trigger
-- sharing: rare alone
CREATE TABLE account (n int);
CREATE TABLE audit (tx bigint, after jsonb);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS
    $$ BEGIN INSERT INTO audit VALUES (txid_current(), to_jsonb(NEW)); RETURN NULL; END $$;
CREATE TRIGGER audit AFTER INSERT ON account FOR EACH ROW EXECUTE FUNCTION audit();
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ INSERT INTO account VALUES (n) RETURNING n $$;

--- txid_current() in a deferred trigger
-- sharing: rare alone
CREATE TABLE account (n int);
CREATE TABLE audit (tx bigint, n int);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO audit VALUES (txid_current(), NEW.n); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER audit AFTER INSERT ON account INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION audit();
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ INSERT INTO account VALUES (n) RETURNING n $$;

--- txid_current() in a trigger's WHEN
-- sharing: rare alone
CREATE TABLE account (n int, tx bigint);
CREATE FUNCTION negate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.n := -NEW.n; RETURN NEW; END $$;
CREATE TRIGGER negate BEFORE INSERT ON account FOR EACH ROW WHEN (NEW.tx <> txid_current()) EXECUTE FUNCTION negate();
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ INSERT INTO account VALUES (n, 0) RETURNING n $$;

--- pg_current_xact_id() as a column's default
-- sharing: rare alone
CREATE TABLE outbox (n int, tx xid8 DEFAULT pg_current_xact_id());
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN INSERT INTO outbox VALUES (n); RETURN n; END $$;

--- txid_current() in an inlined SQL function
-- sharing: rare alone
CREATE TABLE audit (tx bigint);
CREATE FUNCTION this_transaction() RETURNS bigint LANGUAGE sql STABLE RETURN txid_current();
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO audit VALUES (this_transaction()); RETURN n; END $$;

--- txid_current() in a view
-- sharing: rare alone
CREATE TABLE audit (tx bigint);
CREATE VIEW context AS SELECT txid_current() AS tx;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit TABLE context; RETURN n; END $$;

--- txid_current() in a cached PL/pgSQL expression
-- sharing: rare alone
CREATE TABLE audit (tx bigint);
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    id bigint;
BEGIN
    IF rare THEN
        id := txid_current();
        INSERT INTO audit VALUES (id);
    END IF;
    INSERT INTO seen VALUES (n);
END $$;

--- txid_current() in a branch of an expression that every job evaluates
-- sharing: none
CREATE TABLE audit (tx bigint);
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    id bigint := CASE WHEN rare THEN txid_current() END;
BEGIN
    INSERT INTO audit VALUES (id);
    INSERT INTO seen SELECT n WHERE rare OR n % 200 = 199;
END $$;

--- txid_current() in FROM
-- sharing: rare alone
CREATE TABLE audit (tx bigint);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO audit SELECT * FROM txid_current(); RETURN n; END $$;

--- txid_current() in a rule
-- sharing: rare alone
CREATE TABLE account (n int);
CREATE TABLE audit (tx bigint, n int);
CREATE RULE audit AS ON INSERT TO account DO ALSO INSERT INTO audit VALUES (txid_current(), NEW.n);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN INSERT INTO account VALUES (n); RETURN n; END $$;

--- txid_current() in a domain's CHECK
-- sharing: rare alone
CREATE DOMAIN past_transaction AS bigint CHECK (VALUE < txid_current());
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS
    $$ DECLARE id past_transaction := 1; BEGIN RETURN id; END $$;

--- txid_current() in the CHECK of a domain that is read from JSON
-- sharing: rare alone
CREATE DOMAIN past_transaction AS bigint CHECK (VALUE < txid_current());
CREATE TYPE reference AS (id past_transaction);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS
    $$ BEGIN RETURN jsonb_populate_record(NULL::reference, jsonb_build_object('id', 1)); END $$;

--- txid_current() in the CHECK of an argument's domain
-- sharing: none
CREATE DOMAIN checked AS int CHECK (VALUE > -txid_current());
CREATE FUNCTION handler(n checked) RETURNS void LANGUAGE sql AS $$ INSERT INTO seen VALUES (n) $$;

--- txid_current() as an argument's default
-- sharing: none
CREATE TABLE audit (tx bigint);
CREATE FUNCTION handler(n int, tx bigint DEFAULT txid_current()) RETURNS void LANGUAGE sql AS
    $$ INSERT INTO audit VALUES (tx); INSERT INTO seen VALUES (n) $$;

--- txid_current() in a row security policy
-- sharing: rare alone
-- queue: owner => 'alice'
CREATE TABLE draft AS SELECT 0::bigint AS tx;
ALTER TABLE draft ENABLE ROW LEVEL SECURITY;
CREATE POLICY earlier ON draft USING (tx < txid_current());
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT count(*) FROM draft $$;

--- txid_current() under another name
-- sharing: rare alone
CREATE TABLE audit (tx bigint);
CREATE FUNCTION this_transaction() RETURNS bigint LANGUAGE internal STABLE AS 'pg_current_xact_id';
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ INSERT INTO audit VALUES (this_transaction()) RETURNING n $$;

--- txid_current() in a function that claims to be immutable
-- sharing: rare alone
CREATE FUNCTION stamp(int) RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN txid_current(); END $$;
CREATE TABLE audit (n int, tx bigint GENERATED ALWAYS AS (stamp(n)) STORED);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ INSERT INTO audit VALUES (n) RETURNING n $$;

--- txid_current() in a query that a built-in function runs
-- sharing: rare alone
CREATE TABLE audit (tx text);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ INSERT INTO audit SELECT word FROM ts_stat('SELECT txid_current()::text::tsvector') RETURNING n $$;

--- txid_current() under an EXCEPTION block that catches everything
-- sharing: rare alone
CREATE TABLE audit (tx bigint);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO audit VALUES (txid_current());
    RETURN 'audited';
EXCEPTION WHEN OTHERS OR query_canceled OR assert_failure THEN
    RETURN 'swallowed ' || SQLSTATE;
END $$;

--- txid_current_if_assigned()
-- sharing: rare alone
CREATE TABLE audit (tx bigint);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ INSERT INTO audit VALUES (txid_current_if_assigned()) RETURNING n $$;

--- a watermark from pg_current_snapshot()
-- sharing: rare alone
CREATE TABLE watermark (tx xid8);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ INSERT INTO watermark VALUES (pg_snapshot_xmax(pg_current_snapshot())) RETURNING n $$;

--- txid_status() of earlier jobs' rows
-- sharing: rare alone
-- holds: (SELECT bool_and(value = 'committed') FROM seen)
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT string_agg(DISTINCT txid_status(xmin::text::bigint), ' ') FROM seen $$;

--- pg_xact_commit_timestamp() of earlier jobs' rows
-- sharing: rare alone
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT count(*) FROM seen WHERE pg_xact_commit_timestamp(xmin) IS NULL $$;

--- age(xmin) of earlier jobs' rows
-- sharing: rare alone
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT count(*) FROM seen WHERE age(xmin) <= 0 $$;

--- pg_export_snapshot()
-- sharing: rare alone
-- ends: dead 2, done 1
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF n = 300 THEN PERFORM pg_export_snapshot(); END IF;
    IF rare THEN PERFORM txid_current_snapshot(); END IF;
    INSERT INTO seen VALUES (n);
END $$;

--- pg_locks
-- sharing: rare alone
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND relation = 'seen'::regclass $$;

--- pg_stat_xact_user_tables
-- sharing: rare alone
CREATE TABLE loaded (n int);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before bigint := n_tup_ins FROM pg_stat_xact_user_tables WHERE relname = 'loaded';
BEGIN
    INSERT INTO loaded VALUES (n), (n);
    RETURN n_tup_ins - before FROM pg_stat_xact_user_tables WHERE relname = 'loaded';
END $$;

--- pg_cursors
-- sharing: rare either
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    c refcursor;
    open_cursors int;
BEGIN
    IF rare THEN
        open_cursors := count(*) FROM pg_cursors;
    ELSIF n % 200 > 195 THEN
        OPEN c FOR SELECT n;
    END IF;
    INSERT INTO seen VALUES (n, open_cursors);
END $$;

--- an upsert that tells inserts from updates by xmax
-- sharing: all
-- job: ordering_key => (n / 3)::text
CREATE TABLE item (id int PRIMARY KEY, n int);
CREATE FUNCTION handler(n int) RETURNS boolean LANGUAGE sql AS
    $$ INSERT INTO item VALUES (n / 3, n) ON CONFLICT (id) DO UPDATE SET n = excluded.n RETURNING xmax = 0 $$;

--- optimistic locking on xmin and ctid
-- sharing: all
-- job: ordering_key => (n / 3)::text
CREATE TABLE item (id int PRIMARY KEY, total int);
INSERT INTO item SELECT generate_series(0, 210), 0;
CREATE FUNCTION handler(n int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    old record;
BEGIN
    SELECT xmin, ctid, tableoid, total INTO old FROM item WHERE id = n / 3;
    UPDATE item SET total = old.total + n WHERE ctid = old.ctid AND xmin = old.xmin AND tableoid = old.tableoid;
    RETURN FOUND;
END $$;

--- a row that an earlier job locked, taken with SKIP LOCKED and NOWAIT
-- sharing: rare either
CREATE TABLE seat AS SELECT 1 AS id;
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM seat FOR UPDATE NOWAIT;
    INSERT INTO seen SELECT n, count(*) FROM (SELECT FROM seat FOR UPDATE SKIP LOCKED) s;
END $$;

--- pgrowlocks
-- sharing: rare alone
-- needs: pgrowlocks
CREATE TABLE seat AS SELECT 1 AS id;
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        INSERT INTO seen SELECT n, count(*) FROM pgrowlocks('seat');
    ELSE
        INSERT INTO seen SELECT n FROM seat FOR UPDATE;
    END IF;
END $$;
