--
-- Taking over the schedules of format 1.  Each of those is an entry of pg_cron's,
-- and a row of ours that has the entry's command.
--

-- A command is only read, never run.  The parts that the pattern finds count if
-- they make the very same command again; otherwise the results are NULL.
CREATE FUNCTION read_schedule_command(command text, OUT queue text, OUT payload jsonb, OUT options jsonb)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT jsonb_object_agg(coalesce(m[1], 'queue'),
                            replace(replace(m[2], '''''', ''''), E'\\\\', E'\\'))
      INTO options
      FROM regexp_matches(command, '(?:[(]|, ([a-z_]+) => )E?''((?:[^'']|'''')*)''', 'g') m;
    payload := (options ->> 'payload')::jsonb;

    IF retry_queue.schedule_command(options ->> 'queue', payload, options) = command THEN
        queue := options ->> 'queue';
        options := options - 'queue' - 'payload';
    ELSE
        payload := NULL;
        options := NULL;
    END IF;
EXCEPTION WHEN data_exception THEN
    options := NULL;
END
$$;
COMMENT ON FUNCTION read_schedule_command IS 'internal: the arguments in a command of format 1';

-- Deletes a schedule's entry, and returns what it said if there was one.  In a
-- restored copy the entry may name another database, so that is not compared.
CREATE FUNCTION take_cron_entry(
    name text, role role_ref, stored_command text, OUT cron text, OUT command text, OUT active boolean)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entries CONSTANT regclass := to_regclass('cron.job');
    replication_role CONSTANT text := current_setting('session_replication_role');
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_cron') THEN
        RETURN;
    END IF;

    -- The table's trigger fails unless the server has loaded pg_cron.
    IF NOT EXISTS (SELECT FROM pg_settings s WHERE s.name = 'cron.database_name') THEN
        PERFORM set_config('session_replication_role', 'replica', true);
    END IF;

    -- Any role can make an entry of this name, and has no say in the schedule by that.
    -- But one with our command goes whoever has it, since roles can be renamed.
    EXECUTE format('WITH gone AS (DELETE FROM %s WHERE jobname = $1 AND (username = $2 OR command = $3)'
                   '              RETURNING *)'
                   ' SELECT schedule, command, active FROM gone'
                   '  WHERE username = $2 OR username NOT IN (SELECT rolname FROM pg_roles)', entries)
       INTO cron, command, active
      USING 'retry_queue:' || CASE WHEN octet_length(name) < 52 THEN name
                                   ELSE ' ' || left(encode(sha256(textsend(name)), 'hex'), 40) END,
            pg_get_userbyid(role::oid)::text, stored_command;
    PERFORM set_config('session_replication_role', replication_role, true);
END
$$;
COMMENT ON FUNCTION take_cron_entry IS 'internal: removes the pg_cron entry of a schedule of format 1';

-- What has been changed in the entry with cron.alter_job stays changed.  If
-- the entry should be there and is not, someone has stopped the schedule that way.
CREATE FUNCTION convert_schedule(schedule_name text, expect_entry boolean) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s retry_queue.schedule;
    entry record;
    paused boolean;
    fields text[];
    first_tick timestamptz;
BEGIN
    SELECT * INTO STRICT s FROM retry_queue.schedule WHERE name = schedule_name;
    SELECT * INTO entry FROM retry_queue.take_cron_entry(s.name, s.run_as, s.command);
    paused := NOT coalesce(entry.active, NOT expect_entry);
    IF entry.active IS NULL AND paused THEN
        RAISE WARNING 'schedule "%" is paused, since pg_cron had no entry for it', s.name
            USING HINT = 'Use retry_queue.resume_schedule or retry_queue.unschedule.';
    END IF;
    s.cron := lower(btrim(coalesce(entry.cron, s.cron)));
    SELECT n.payload, n.options INTO s.payload, s.options
      FROM retry_queue.read_schedule_command(coalesce(entry.command, s.command)) n
      JOIN retry_queue.read_schedule_command(s.command) o USING (queue);
    s.command := coalesce(entry.command, s.command);

    -- Before version 1.5 pg_cron has no such setting, and ignores a line that sets it.
    SELECT coalesce(nullif(max(current_setting('cron.timezone', true)), 'GMT'), 'UTC') INTO s.time_zone
     WHERE EXISTS (SELECT FROM pg_settings WHERE name = 'cron.timezone')
        OR NOT EXISTS (SELECT FROM pg_settings WHERE name = 'cron.database_name');

    fields := regexp_split_to_array(s.cron, '[[:space:]]+');
    IF starts_with(s.cron, '@') THEN
        s.cron := fields[1];
    ELSIF cardinality(fields) > 5 THEN
        RAISE WARNING 'schedule "%" keeps only the five fields of "%" that pg_cron read', s.name, s.cron
            USING HINT = 'Check the view retry_queue.schedules.';
        s.cron := array_to_string(fields[:5], ' ');
    END IF;

    BEGIN
        first_tick := retry_queue.next_ticks(s.cron, s.time_zone, clock_timestamp(), 1);
    EXCEPTION WHEN invalid_parameter_value OR program_limit_exceeded THEN
        RAISE WARNING 'schedule "%" needs attention: %', s.name, SQLERRM
            USING HINT = 'Make it again with retry_queue.schedule.';
    END;
    IF s.options IS NULL THEN
        RAISE WARNING 'schedule "%" cannot fire: its command is not a plain call of enqueue to its queue', s.name
            USING HINT = 'Make it again with retry_queue.schedule.';
    END IF;

    UPDATE retry_queue.schedule
       SET cron = s.cron, time_zone = s.time_zone, catch_up = 'none', payload = s.payload,
           options = s.options, command = CASE WHEN s.options IS NULL THEN s.command END
     WHERE name = s.name;

    -- Due at once, so that src/queue/firing.c can learn when we have committed.
    INSERT INTO retry_queue.schedule_state
           (name, queue_id, due_at, next_at, done_through, paused, at_start)
    VALUES (s.name, s.queue_id, CASE WHEN paused THEN 'infinity' ELSE now() END,
            CASE WHEN paused OR first_tick IS NULL THEN 'infinity' ELSE first_tick END,
            '-infinity', paused, false);
END
$$;
COMMENT ON FUNCTION convert_schedule IS 'internal: takes a schedule of format 1 over from pg_cron';

-- A parallel restore may have loaded an entry after its schedule was converted.
CREATE FUNCTION convert_schedules() RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
SELECT retry_queue.take_cron_entry(
           s.name, s.run_as, coalesce(s.command, retry_queue.schedule_command(q.name, s.payload, s.options)))
  FROM retry_queue.schedule s
  JOIN retry_queue.schedule_state t USING (name)
  JOIN retry_queue.queue q ON q.id = s.queue_id
 WHERE t.done_through = '-infinity';

SELECT retry_queue.convert_schedule(name, false) FROM retry_queue.schedule WHERE catch_up IS NULL
$$;
COMMENT ON FUNCTION convert_schedules IS 'internal: does so for all that a restore has left';

-- A restored entry would fire into the server that was dumped, so it goes at once.
CREATE FUNCTION schedule_restored() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM retry_queue.convert_schedule(NEW.name, false);
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION schedule_restored IS 'internal: converts a schedule that comes from a dump of format 1';

CREATE TRIGGER restored AFTER INSERT ON schedule
    FOR EACH ROW WHEN (NEW.catch_up IS NULL) EXECUTE FUNCTION schedule_restored();

REVOKE ALL ON FUNCTION take_cron_entry, convert_schedule, convert_schedules, schedule_restored
    FROM PUBLIC;
