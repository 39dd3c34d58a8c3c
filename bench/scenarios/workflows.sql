-- Workflows of five steps.  Step s of workflow w adds 5 * w + s to the sink.

CREATE SEQUENCE workflow MINVALUE 0;

CREATE FUNCTION start_chain() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    first bigint := 5 * nextval('workflow');
    last bigint[];
BEGIN
    FOR step IN 0..4 LOOP
        last := ARRAY[retry_queue.enqueue('q0', jsonb_build_object('n', first + step), after => last)];
    END LOOP;
END
$$;

CREATE FUNCTION start_one_job() RETURNS bigint LANGUAGE sql AS
    $$ SELECT retry_queue.enqueue('q0', to_jsonb(5 * nextval('workflow'))) $$;

CREATE FUNCTION take_step(first jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    step int := coalesce((retry_queue.current_job()).checkpoint::int, 0);
BEGIN
    INSERT INTO sink (n) VALUES (first::bigint + step);
    IF step < 4 THEN
        PERFORM retry_queue.checkpoint(to_jsonb(step + 1)), retry_queue.snooze('0');
    END IF;
END
$$;
