-- A little of everything, for the scenario "steady".  History is kept for two
-- minutes, so that it too can level off within the run.

CREATE EXTENSION retry_queue;
SET search_path = retry_queue, public;

CREATE FUNCTION public.sometimes_fail(n bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF n % 20 = 0 AND (retry_queue.current_job()).attempt = 1 THEN
        RAISE 'request % was refused', n;
    END IF;
END
$$;

SELECT create_queue(name, handler, keep_history => '2 min', backoff => fixed_backoff('3s'))
  FROM (VALUES ('work', 'sometimes_fail'), ('audit', 'sometimes_fail'), ('pulled', NULL))
       v (name, handler);
SELECT create_topic('events');
SELECT subscribe('work', 'events'), subscribe('audit', 'events');
SELECT schedule('tick', '1 second', 'work', '{"n": 1}');

CREATE FUNCTION public.one_of_everything(kind int, n bigint) RETURNS void
    LANGUAGE plpgsql SET search_path = retry_queue, public AS $$
DECLARE
    payload jsonb := payload(n, repeat('x', 76));
BEGIN
    CASE kind
    WHEN 0 THEN
        PERFORM enqueue('work', payload, delay => '30s', key => 'order-' || n % 10000);
    WHEN 1 THEN
        PERFORM cancel_by_key('work', 'order-' || n % 10000);
    WHEN 2 THEN
        PERFORM enqueue('work', payload, ordering_key => 'account-' || n % 5000);
    WHEN 3 THEN
        PERFORM enqueue('work', payload, delay => '5s', unique_key => 'page-' || n % 1000,
                        if_exists => 'replace');
    WHEN 4 THEN
        PERFORM enqueue('work', payload, tenant => 'shop-' || n % 500, expires_at => now() + '1h');
    WHEN 5 THEN
        PERFORM enqueue('work', payload, after => ARRAY[enqueue('audit', payload)]);
    WHEN 6 THEN
        PERFORM publish('events', payload);
    WHEN 7 THEN
        PERFORM enqueue('pulled', payload, key => md5(n::text));
    WHEN 8 THEN
        PERFORM ack(receipt) FROM receive('pulled', 10);
    ELSE
        PERFORM enqueue('work', payload || jsonb_build_object('more', repeat(md5(n::text), 100)));
    END CASE;
END
$$;
