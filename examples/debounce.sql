-- A trigger asks for an article to be indexed again, five seconds after the
-- last of a burst of edits.  With if_exists => 'coalesce' it would be five
-- seconds after the first, so that constant editing could not put it off.
--
--   psql -f examples/debounce.sql

CREATE EXTENSION IF NOT EXISTS retry_queue;

CREATE TABLE article (id bigint PRIMARY KEY, body text NOT NULL);
CREATE TABLE article_index (id bigint PRIMARY KEY, words tsvector NOT NULL, builds int NOT NULL);

CREATE FUNCTION index_article(article_id bigint) RETURNS void LANGUAGE sql AS $$
    INSERT INTO article_index
    SELECT id, to_tsvector('english', body), 1 FROM article WHERE id = article_id
    ON CONFLICT (id) DO UPDATE SET words = excluded.words, builds = article_index.builds + 1
$$;

SELECT retry_queue.create_queue('reindex', handler => 'index_article');

CREATE FUNCTION ask_for_reindex() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM retry_queue.enqueue('reindex', jsonb_build_object('article_id', NEW.id), delay => '5s',
                                unique_key => NEW.id::text, if_exists => 'replace');
    RETURN NULL;
END
$$;

CREATE TRIGGER reindex AFTER INSERT OR UPDATE OF body ON article
    FOR EACH ROW EXECUTE FUNCTION ask_for_reindex();

BEGIN;

INSERT INTO article VALUES (1, 'a draft'), (2, 'another story');
UPDATE article SET body = 'a better draft' WHERE id = 1;
UPDATE article SET body = 'the final text' WHERE id = 1;

-- Four writes made two jobs.
SELECT key, payload FROM retry_queue.jobs WHERE queue = 'reindex' ORDER BY key;

-- The workers would run them when they are due.  This does not wait.
SELECT retry_queue.dispatch('reindex', as_of => now() + '1 hour');

COMMIT;

SELECT * FROM article_index ORDER BY id;
