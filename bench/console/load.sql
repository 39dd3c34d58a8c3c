-- Eighteen million jobs for the handler of the drain scenario, held by a pause, and
-- other queues that each have some jobs for tomorrow.

CREATE EXTENSION retry_queue;
SET search_path = public, retry_queue;

SELECT create_queue('drain', handler => 'handle'), pause_queue('drain');
SELECT format('SELECT create_queue(%1$L, handler => ''handle''),'
              '       enqueue_batch(%1$L, array_fill(payload(0, ''''), ''{10}''), delay => ''1 day'')',
              'queue ' || n)
  FROM generate_series(2, :queues) n \gexec

CALL load($$SELECT retry_queue.enqueue_batch('drain', $1)$$, 1, 18000000, 10000, '');
