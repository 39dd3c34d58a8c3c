-- Effects that cannot be undone happen once for each attempt, and other
-- connections see what earlier jobs wrote.

--- dblink writes
-- sharing: rare alone
-- needs: dblink
-- ends: done 1, done 2
CREATE TABLE outside (n int);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT dblink_exec(loopback(), format('INSERT INTO outside VALUES (%s)', n)); SELECT trouble(n) $$;

--- dblink reads what earlier jobs wrote
-- sharing: rare alone
-- needs: dblink
-- job: ordering_key => 'all'
-- holds: (SELECT bool_and(value::int = n - 1) FROM seen)
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT * FROM dblink(loopback(), 'SELECT count(*) FROM seen') t (count text) $$;

--- dblink logs an error from an EXCEPTION block
-- sharing: rare alone
-- needs: dblink
-- ends: done 1, done 2
CREATE TABLE outside (n int);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN txid_current() / 0;
EXCEPTION WHEN OTHERS OR query_canceled THEN
    PERFORM dblink_exec(loopback(), format('INSERT INTO outside VALUES (%s)', n));
    RETURN trouble(n);
END $$;

--- dblink in a deferred trigger
-- sharing: rare alone
-- needs: dblink
-- ends: done 1, done 2
CREATE TABLE outside (n int);
CREATE TABLE mail (n int);
CREATE FUNCTION send() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM dblink_exec(loopback(), format('INSERT INTO outside VALUES (%s)', NEW.n)), trouble(NEW.n);
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER send AFTER INSERT ON mail INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION send();
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ INSERT INTO mail VALUES (n) RETURNING n $$;

--- postgres_fdw reads what earlier jobs wrote
-- sharing: rare alone
-- needs: postgres_fdw
-- job: ordering_key => 'all'
-- holds: (SELECT bool_and(value::int = n - 1) FROM seen)
CALL create_loopback_server();
CREATE FOREIGN TABLE remote (n int) SERVER loopback OPTIONS (table_name 'seen');
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN count(*) FROM remote; END $$;

--- postgres_fdw inserts
-- sharing: rare alone
-- needs: postgres_fdw
-- ends: done 1, done 2
CALL create_loopback_server();
CREATE TABLE item (n int, at timestamptz DEFAULT now());
CREATE FOREIGN TABLE remote (n int) SERVER loopback OPTIONS (table_name 'item');
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN INSERT INTO remote VALUES (n); RETURN trouble(n); END $$;

--- postgres_fdw updates a row that earlier jobs locked
-- sharing: rare alone
-- needs: postgres_fdw
-- queue: timeout => '10s'
CALL create_loopback_server();
CREATE TABLE counter AS SELECT 0 AS hits;
CREATE FOREIGN TABLE remote (hits int) SERVER loopback OPTIONS (table_name 'counter');
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        UPDATE remote SET hits = hits + 1;
    ELSE
        UPDATE counter SET hits = hits + 1;
    END IF;
    INSERT INTO seen VALUES (n);
END $$;

--- postgres_fdw gets a row by way of a partitioned table
-- sharing: none
-- needs: postgres_fdw
-- ends: done 1, done 2
CALL create_loopback_server();
CREATE TABLE archive (n int, rare boolean);
CREATE FUNCTION export() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS
    $$ BEGIN EXECUTE format('COPY (SELECT) TO %L', new_file(NEW.n)); RETURN NULL; END $$;
CREATE TRIGGER export AFTER INSERT ON archive FOR EACH ROW EXECUTE FUNCTION export();
CREATE VIEW outside AS TABLE files;
CREATE TABLE event (n int, rare boolean) PARTITION BY LIST (rare);
CREATE TABLE near PARTITION OF event FOR VALUES IN (false);
CREATE FOREIGN TABLE far PARTITION OF event FOR VALUES IN (true) SERVER loopback OPTIONS (table_name 'archive');
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO event VALUES (n, rare); INSERT INTO seen VALUES (n, trouble(n)); END $$;

--- postgres_fdw gets a row that an update moves to its partition
-- sharing: rare either
-- needs: postgres_fdw
-- ends: done 1, done 2
CALL create_loopback_server();
CREATE TABLE archive (n int, old boolean);
CREATE FUNCTION export() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS
    $$ BEGIN EXECUTE format('COPY (SELECT) TO %L', new_file(NEW.n)); RETURN NULL; END $$;
CREATE TRIGGER export AFTER INSERT ON archive FOR EACH ROW EXECUTE FUNCTION export();
CREATE VIEW outside AS TABLE files;
CREATE TABLE event (n int, old boolean) PARTITION BY LIST (old);
CREATE TABLE near PARTITION OF event FOR VALUES IN (false);
CREATE FOREIGN TABLE far PARTITION OF event FOR VALUES IN (true) SERVER loopback OPTIONS (table_name 'archive');
INSERT INTO event SELECT n, false FROM workload WHERE rare;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ UPDATE event SET old = true WHERE n = $1 AND NOT old; SELECT trouble(n) $$;

--- postgres_fdw fails at the remote commit
-- sharing: rare either
-- needs: postgres_fdw
-- ends: dead 2, done 1
CALL create_loopback_server();
CREATE TABLE item (id int UNIQUE INITIALLY DEFERRED);
INSERT INTO item VALUES (1);
CREATE FOREIGN TABLE remote (id int) SERVER loopback OPTIONS (table_name 'item');
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ INSERT INTO remote VALUES (n / 200) RETURNING n $$;

--- postgres_fdw asks for estimates while planning
-- sharing: rare alone
-- needs: postgres_fdw
-- queue: timeout => '10s'
CALL create_loopback_server();
CREATE FOREIGN TABLE remote (n int) SERVER loopback OPTIONS (table_name 'seen', use_remote_estimate 'true');
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT count(*) FROM remote WHERE n < 0 $$;

--- file_fdw runs a program
-- sharing: rare alone
-- needs: file_fdw
-- ends: done 1, done 2
-- holds: (SELECT count(*) = 5 FROM files)
CREATE SERVER IF NOT EXISTS programs FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE program (output text) SERVER programs OPTIONS (program 'mktemp outside/0.XXXXXX');
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN PERFORM FROM program; RETURN trouble(n); END $$;

--- COPY to a file
-- sharing: rare alone
-- ends: done 1, done 2
CREATE VIEW outside AS TABLE files;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE format('COPY seen TO %L', new_file(n)); RETURN trouble(n); END $$;

--- COPY to a program
-- sharing: rare alone
-- ends: done 1, done 2
CREATE VIEW outside AS TABLE files;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE format('COPY seen TO PROGRAM %L', 'cat >' || new_file(n)); RETURN trouble(n); END $$;

--- COPY from a program
-- sharing: rare alone
-- ends: done 1, done 2
CREATE VIEW outside AS TABLE files;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE format('COPY seen FROM PROGRAM %L', 'touch ' || new_file(n)); RETURN trouble(n); END $$;

--- lo_export
-- sharing: rare alone
-- ends: done 1, done 2
CREATE VIEW outside AS TABLE files;
CREATE TABLE picture AS SELECT lo_from_bytea(0, 'pixels') AS object;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT lo_export(object, new_file(n)) FROM picture; SELECT trouble(n) $$;

--- setval reserves a block of numbers
-- sharing: rare alone
-- ends: done 1, done 2
-- holds: (SELECT last_value = 501 FROM number)
CREATE SEQUENCE number;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT setval('number', last_value + 100) FROM number; SELECT trouble(n) $$;

--- PL/Python writes a file
-- sharing: rare alone
-- needs: plpython3u
-- ends: done 1, done 2
CREATE VIEW outside AS TABLE files;
CREATE FUNCTION touch(path text) RETURNS void LANGUAGE plpython3u AS $$ open(path, 'w').close() $$;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN PERFORM touch(new_file(n)); RETURN trouble(n); END $$;

--- PL/Python that claims to be immutable
-- sharing: rare alone
-- needs: plpython3u
-- ends: done 1, done 2
CREATE VIEW outside AS TABLE files;
CREATE FUNCTION touch(path text) RETURNS text LANGUAGE plpython3u IMMUTABLE AS $$ open(path, 'w').close() $$;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE format('SELECT touch(%L)', new_file(n)); RETURN trouble(n); END $$;

--- PL/Python as the handler
-- sharing: none
-- needs: plpython3u
-- ends: done 1, done 2
CREATE VIEW outside AS TABLE files;
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpython3u AS $$
if rare:
    open(plpy.execute(f'SELECT new_file({n})')[0]['new_file'], 'w').close()
plpy.execute(f'INSERT INTO seen VALUES ({n}, trouble({n}))')
$$;

--- PL/Python in a trigger
-- sharing: rare alone
-- needs: plpython3u
-- ends: done 1, done 2
CREATE VIEW outside AS TABLE files;
CREATE TABLE mail (n int);
CREATE FUNCTION send() RETURNS trigger LANGUAGE plpython3u AS $$
import tempfile
tempfile.NamedTemporaryFile(dir='outside', prefix=f"{TD['new']['n']}.", delete=False).close()
$$;
CREATE TRIGGER send AFTER INSERT ON mail FOR EACH ROW EXECUTE FUNCTION send();
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ INSERT INTO mail VALUES (n); SELECT trouble(n) $$;

--- PL/Python in a DO block
-- sharing: rare alone
-- needs: plpython3u
-- ends: done 1, done 2
CREATE VIEW outside AS TABLE files;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE format('DO LANGUAGE plpython3u %L', format('open("%s", "w").close()', new_file(n))); RETURN trouble(n); END $$;

--- PL/Python as a procedure
-- sharing: rare alone
-- needs: plpython3u
-- ends: done 1, done 2
CREATE VIEW outside AS TABLE files;
CREATE PROCEDURE touch(path text) LANGUAGE plpython3u AS $$ open(path, 'w').close() $$;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN CALL touch(new_file(n)); RETURN trouble(n); END $$;

--- PL/Python behind an aggregate
-- sharing: rare alone
-- needs: plpython3u
-- ends: done 1, done 2
CREATE VIEW outside AS TABLE files;
CREATE FUNCTION touch(state text, path text) RETURNS text LANGUAGE plpython3u AS $$ open(path, 'w').close() $$;
CREATE AGGREGATE touch_all(text) (sfunc = touch, stype = text);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT touch_all(new_file(n)); SELECT trouble(n) $$;

--- untrusted PL/Perl writes a file
-- sharing: rare alone
-- needs: plperlu
-- ends: done 1, done 2
CREATE VIEW outside AS TABLE files;
CREATE FUNCTION touch(text) RETURNS void LANGUAGE plperlu SECURITY DEFINER AS $$ open my $file, '>', $_[0] or die $!; $$;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN PERFORM touch(new_file(n)); RETURN trouble(n); END $$;

--- trusted PL/Perl catches every error
-- sharing: rare alone
-- needs: plperl
CREATE TABLE audit (tx bigint);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plperl AS
    $$ eval { spi_exec_query('INSERT INTO audit VALUES (txid_current())') }; return $@ || 'audited'; $$;

--- pg_cron schedules and unschedules
-- sharing: rare alone
-- needs: pg_cron
DELETE FROM cron.job;
CREATE VIEW scheduled AS SELECT jobname, schedule, command FROM cron.job;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$
    SELECT cron.schedule('job ' || n, '0 0 30 2 *', 'SELECT ' || n);
    SELECT cron.unschedule('job 200') WHERE n = 600;
$$;

--- volatile functions of other extensions
-- sharing: rare either
-- needs: pgcrypto, uuid-ossp
CREATE TABLE token (id uuid DEFAULT uuid_generate_v4(), size int DEFAULT length(gen_random_bytes(8)));
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ INSERT INTO token DEFAULT VALUES RETURNING n $$;
