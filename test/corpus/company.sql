-- Handlers that fail only in company.  The system columns of earlier jobs' rows
-- are what sharing cannot hide, so they are the way to make such a failure.

--- an error in company on the last attempt
-- sharing: rare either
-- job: max_attempts => 1
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO seen VALUES (n);
    IF rare AND in_company(n) THEN RAISE 'not alone'; END IF;
END $$;

--- an error in company that the queue does not retry
-- sharing: rare either
-- queue: retry_on => '{40}'
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO seen VALUES (n);
    IF rare AND in_company(n) THEN RAISE 'not alone'; END IF;
END $$;

--- give_up in company
-- sharing: rare either
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO seen VALUES (n);
    IF rare AND in_company(n) THEN PERFORM give_up('not alone'); END IF;
END $$;

--- a deferred trigger that fails in company
-- sharing: rare either
-- job: max_attempts => 1
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN ASSERT NOT in_company(NEW.n); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON seen INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.n % 200 = 0) EXECUTE FUNCTION refuse();
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS $$ INSERT INTO seen VALUES (n) $$;

--- a foreign key that is checked again only for a row of the same transaction
-- sharing: rare either
-- job: max_attempts => 1
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent, touched boolean);
CREATE FUNCTION load(n int) RETURNS void LANGUAGE sql SET session_replication_role = replica AS
    $$ INSERT INTO child VALUES (n, 0) $$;
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF n % 200 = 199 THEN PERFORM load(n); END IF;
    UPDATE child SET touched = true WHERE id = n - 1;
END $$;
