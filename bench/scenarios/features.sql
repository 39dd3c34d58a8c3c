-- What features.py builds on: a paused queue with a handler, and one without.

CREATE EXTENSION retry_queue;
SELECT retry_queue.create_queue('q', 'handle'), retry_queue.pause_queue('q'), retry_queue.create_queue('pull');
SET search_path = public, retry_queue;

CREATE FUNCTION payloads(jobs int) RETURNS jsonb[] LANGUAGE sql
    RETURN ARRAY(SELECT payload(n, '') FROM generate_series(1, jobs) n);

-- A name for each job: all different, or drawn from so many, or this one.
CREATE FUNCTION scattered(jobs int, names int DEFAULT NULL, name text DEFAULT NULL) RETURNS text[]
    LANGUAGE sql
    RETURN ARRAY(SELECT coalesce(name, md5(coalesce((hashint4(n) & 16777215) % names, n)::text))
                   FROM generate_series(1, jobs) n);

CREATE FUNCTION nap(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF (retry_queue.current_job()).woken_by IS NULL THEN
        PERFORM retry_queue.suspend(timeout => '1 ms');
    ELSE
        PERFORM public.handle(payload);
    END IF;
END
$$;

CREATE PROCEDURE chain(jobs int) LANGUAGE plpgsql AS $$
DECLARE
    last bigint[];
BEGIN
    FOR n IN 1 .. jobs LOOP
        last := ARRAY[enqueue('q', payload(n, ''), after => last)];
    END LOOP;
END
$$;

-- Each job waits for up to three of those before it.
CREATE PROCEDURE graph(jobs int) LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[];
    earlier bigint[];
BEGIN
    FOR n IN 1 .. jobs LOOP
        earlier := ARRAY(SELECT ids[1 + (hashint4(3 * n + i) & 16777215) % (n - 1)]
                           FROM generate_series(1, least(n - 1, 3)) i);
        ids[n] := enqueue('q', payload(n, ''), after => earlier);
    END LOOP;
END
$$;

CREATE PROCEDURE consume() LANGUAGE plpgsql AS $$
DECLARE
    receipts text[];
BEGIN
    LOOP
        receipts := ARRAY(SELECT receipt FROM receive('pull', 100));
        EXIT WHEN receipts = '{}';
        COMMIT;
        PERFORM ack_batch(receipts);
        COMMIT;
    END LOOP;
END
$$;
