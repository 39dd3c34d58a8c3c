-- Priorities, unique keys and ordering keys.
CREATE TABLE said (n serial, word text);
CREATE FUNCTION say(word text) RETURNS void LANGUAGE sql AS 'INSERT INTO said (word) VALUES (word)';
SELECT create_queue('speech', 'say');
CREATE FUNCTION listen() RETURNS text LANGUAGE sql AS $$
    SELECT dispatch('speech');
    WITH heard AS (DELETE FROM said RETURNING *) SELECT string_agg(word, ', ' ORDER BY n) FROM heard
$$;

-- Higher priority goes first.
SELECT FROM enqueue('speech', '{"word": "routine"}');
SELECT FROM enqueue('speech', '{"word": "urgent"}', priority => 9);
SELECT listen();

-- But not within an ordering key.
SELECT FROM enqueue('speech', '{"word": "hello"}', ordering_key => 'call-1');
SELECT FROM enqueue('speech', '{"word": "goodbye"}', ordering_key => 'call-1', priority => 9);
SELECT listen();

-- A unique key keeps the first payload, or the last.
SELECT enqueue('speech', '{"word": "first"}', unique_key => 'a')
     = enqueue('speech', '{"word": "second"}', unique_key => 'a') AS same_job;
SELECT enqueue('speech', '{"word": "first"}', unique_key => 'b')
     = enqueue('speech', '{"word": "second"}', unique_key => 'b', if_exists => 'replace') AS same_job;
SELECT listen();

SELECT drop_queue('speech');
