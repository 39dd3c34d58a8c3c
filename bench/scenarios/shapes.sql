-- The handlers that the shapes use in place of handle().

CREATE FUNCTION by_name(n bigint, note text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sink (n) VALUES (by_name.n);
END
$$;

CREATE FUNCTION in_sql(payload jsonb) RETURNS void LANGUAGE sql AS $$
    INSERT INTO sink (n) VALUES ((payload->>'n')::bigint)
$$;

CREATE FUNCTION fail_tenth(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sink (n) VALUES ((payload->>'n')::bigint);
    IF (payload->>'n')::bigint % 10 = 5 THEN
        RAISE 'failing on purpose';
    END IF;
END
$$;

CREATE FUNCTION fail_all(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sink (n) VALUES ((payload->>'n')::bigint);
    RAISE 'failing on purpose';
END
$$;

CREATE TABLE counter (id int PRIMARY KEY, total bigint NOT NULL);
INSERT INTO counter SELECT generate_series(0, 3), 0;

CREATE FUNCTION hot_rows(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sink (n) VALUES ((payload->>'n')::bigint);
    UPDATE counter SET total = total + 1 WHERE id = (payload->>'n')::int % 4;
END
$$;

CREATE FUNCTION some_take_1ms(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sink (n) VALUES ((payload->>'n')::bigint);
    IF (payload->>'n')::bigint % 100 = 50 THEN
        PERFORM pg_sleep(0.001);
    END IF;
END
$$;

CREATE FUNCTION two_take_1s(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sink (n) VALUES ((payload->>'n')::bigint);
    IF (payload->>'n')::bigint IN (5000, 10000) THEN
        PERFORM pg_sleep(1);
    END IF;
END
$$;
