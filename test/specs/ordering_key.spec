# The two races of ordering keys.

setup
{
    CREATE EXTENSION retry_queue;
    CREATE TABLE gate ();
    CREATE FUNCTION echo(payload jsonb) RETURNS jsonb LANGUAGE plpgsql AS
        $$ BEGIN PERFORM FROM gate; RETURN payload; END $$;
    SELECT FROM create_queue('pull') a, create_queue('push', 'echo') b;
    CREATE TABLE lease (receipt text);
    CREATE FUNCTION take(wait interval DEFAULT '0') RETURNS text LANGUAGE sql AS $$
        WITH got AS (SELECT * FROM receive('pull', 10, '1 hour', wait)),
             kept AS (INSERT INTO lease SELECT receipt FROM got)
        SELECT coalesce(string_agg(payload::text, ' '), 'nothing') FROM got $$;
    CREATE FUNCTION finish() RETURNS int LANGUAGE sql AS $$
        WITH held AS (DELETE FROM lease RETURNING receipt)
        SELECT ack_batch(array_agg(receipt)) FROM held $$;
}
teardown { DROP EXTENSION retry_queue; DROP FUNCTION echo, take, finish; DROP TABLE lease, gate; }

session a
step a_begin    { BEGIN; }
step a_enqueue  { SELECT enqueue('pull', '"a"', ordering_key => 'k'); }
step a_push     { SELECT enqueue('push', '"a"', ordering_key => 'k'); }
step a_take     { SELECT take(); }
step a_finish   { SELECT finish(); }
step a_cancel   { SELECT cancel(1); }
step a_dispatch { SELECT dispatch('push'); }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }
step a_soon     { SELECT take('30s'); }
step a_later    { SELECT dispatch('push', as_of => now() + '1 hour'); }

session b
step b_begin    { BEGIN; }
step b_enqueue  { SELECT enqueue('pull', '"b"', ordering_key => 'k'); }
step b_push     { SELECT enqueue('push', '"b"', ordering_key => 'k'); }
step b_take     { SELECT take(); }
step b_finish   { SELECT finish(); }
step b_dispatch { SELECT dispatch('push'); }
step b_commit   { COMMIT; }

session gate
step shut       { BEGIN; LOCK gate; }
step open       { COMMIT; }

# A job is parked just as its head settles, and neither sees the other's commit.
# It must not be left parked, nor start while the head might still be running.
permutation a_enqueue a_take b_enqueue b_begin b_take a_finish b_commit a_soon
permutation a_enqueue a_take b_enqueue b_begin b_take a_begin a_finish b_commit a_commit a_soon
permutation a_enqueue a_take b_enqueue a_begin a_finish b_take a_commit a_soon
permutation a_enqueue a_take b_enqueue b_begin b_take a_cancel a_finish b_commit a_soon
permutation a_enqueue a_take b_enqueue a_begin a_finish b_take a_rollback b_take a_finish a_soon

# A lower id commits while a higher one runs.  The running job stays head,
# whether its claim has committed or not.  Producers wait for nobody.
permutation a_begin a_enqueue b_enqueue b_take a_commit a_take b_finish a_soon
permutation a_begin a_enqueue b_enqueue b_begin b_take a_commit a_take b_commit a_take b_finish a_soon
permutation a_begin a_push b_push shut b_dispatch a_commit a_dispatch open a_later
permutation a_begin a_push b_push b_begin b_dispatch a_commit a_dispatch b_commit a_later
