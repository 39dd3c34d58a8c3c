-- The work that every system is given.  A payload is {"n": 123, "note": "..."},
-- and handling it adds n to the sink, from which rates and checks are taken.

CREATE TABLE sink (
    n  bigint NOT NULL,
    at timestamptz NOT NULL DEFAULT clock_timestamp()
);
GRANT INSERT ON sink TO PUBLIC;

CREATE FUNCTION handle(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sink (n) VALUES ((payload->>'n')::bigint);
END
$$;

CREATE FUNCTION handle_many(payloads jsonb[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sink (n) SELECT (payload->>'n')::bigint FROM unnest(payloads) payload;
END
$$;

-- Each job's filler begins with 64 digits of its own, lest jobs compress well together.
CREATE FUNCTION payload(n bigint, note text) RETURNS jsonb LANGUAGE sql STABLE
    RETURN jsonb_build_object(
        'n', n,
        'note', left(encode(sha256(int8send(n)), 'hex'), octet_length(note)) || substr(note, 65));

-- Runs and commits the statement for each batch: $1 is its payloads, $2 their numbers.
CREATE PROCEDURE load(statement text, first int, jobs int, batch int, note text)
    LANGUAGE plpgsql AS $$
DECLARE
    numbers int[];
BEGIN
    FOR low IN first .. first + jobs - 1 BY batch LOOP
        numbers := ARRAY(SELECT generate_series(low, least(low + batch, first + jobs) - 1));
        EXECUTE statement USING ARRAY(SELECT payload(n, note) FROM unnest(numbers) n), numbers;
        COMMIT;
    END LOOP;
END
$$;

-- Runs and commits the statement, with the same $1, until the time is up.
CREATE PROCEDURE repeat_for(
    statement text, argument anyelement, seconds float8, INOUT calls int DEFAULT 0)
    LANGUAGE plpgsql AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + make_interval(secs => seconds);
BEGIN
    LOOP
        EXECUTE statement USING argument;
        COMMIT;
        calls := calls + 1;
        EXIT WHEN clock_timestamp() >= deadline;
    END LOOP;
END
$$;

-- For jobs whose n is the time, in microseconds, at which they could first start.
CREATE VIEW waits AS
SELECT (extract(epoch FROM at) * 1000 - n / 1000.0)::float8 AS ms FROM sink;
