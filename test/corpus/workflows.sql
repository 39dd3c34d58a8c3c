-- Handlers that are steps of workflows.

--- a checkpoint, and a suspension that is over at once
-- sharing: all
CREATE FUNCTION handler(n int, rare boolean) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF rare AND (current_job()).checkpoint IS NULL THEN
        PERFORM checkpoint(to_jsonb(n)), suspend('{}');
    ELSE
        INSERT INTO seen SELECT n, concat_ws(' ', checkpoint, woken_by) FROM current_job();
    END IF;
    RETURN (current_job()).checkpoint;
END
$$;

--- a child, and its outcome
-- sharing: all
-- holds: (SELECT count(*) = 4 FROM seen WHERE value = 'done "child"')
CREATE FUNCTION handler(n int, rare boolean) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF n < 0 THEN
        RETURN 'child';
    ELSIF rare AND (current_job()).woken_by IS NULL THEN
        PERFORM suspend(ARRAY[enqueue('q', jsonb_build_object('n', -n, 'rare', false))]);
    ELSE
        INSERT INTO seen SELECT n, (SELECT state || ' ' || result FROM outcomes());
    END IF;
    RETURN NULL;
END
$$;

--- a job after its neighbours, which may have been claimed with it
-- sharing: rare either
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$
    SELECT progress(enqueue('q', jsonb_build_object('n', -n, 'rare', false), after => ARRAY[id - 1, id, id + 1]))::text
      FROM current_job()
$$;

--- a signal to its neighbours
-- sharing: rare either
-- job: key => n::text
-- holds: (SELECT bool_and(value = '(0,1)') FROM seen WHERE value IS NOT NULL)
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT (signal('q', (n - 1)::text, 's'), signal('q', (n + 1)::text, 's'))::text $$;
