-- An order passes through three consumer groups.  Billing charges it and
-- publishes a follow-up event, in the same commit; shipping waits for that
-- event; the mailer hears of both.
--
--   psql -f examples/order_flow.sql

CREATE EXTENSION IF NOT EXISTS retry_queue;

CREATE TABLE purchase (id bigint PRIMARY KEY, total numeric NOT NULL, state text NOT NULL);
CREATE TABLE mail (id serial PRIMARY KEY, subject text NOT NULL);

-- The keys of a payload become the handler's arguments.
CREATE FUNCTION charge(purchase_id bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE purchase SET state = 'paid' WHERE id = purchase_id;
    PERFORM retry_queue.publish('order.paid', jsonb_build_object('purchase_id', purchase_id),
                                ordering_key => purchase_id::text);
END
$$;

CREATE FUNCTION ship(purchase_id bigint) RETURNS void LANGUAGE sql AS $$
    UPDATE purchase SET state = 'shipped' WHERE id = purchase_id AND state = 'paid'
$$;

CREATE FUNCTION write_mail(purchase_id bigint) RETURNS void LANGUAGE sql AS $$
    INSERT INTO mail (subject) VALUES (format('%s #%s', (retry_queue.current_job()).topic, purchase_id))
$$;

SELECT retry_queue.create_topic('order.placed'), retry_queue.create_topic('order.paid');

SELECT retry_queue.create_queue('billing', handler => 'charge'),
       retry_queue.subscribe('billing', 'order.placed');
SELECT retry_queue.create_queue('shipping', handler => 'ship'),
       retry_queue.subscribe('shipping', 'order.paid');
SELECT retry_queue.create_queue('mailer', handler => 'write_mail'),
       retry_queue.subscribe('mailer', 'order.*');

BEGIN;

-- The event exists only if the order does.  Its ordering key makes each group
-- see the events of one order in the order they were published.
INSERT INTO purchase VALUES (1, 25.00, 'placed');
SELECT jobs FROM retry_queue.publish('order.placed', '{"purchase_id": 1}', ordering_key => '1');

-- After the commit the workers would take it from here.  dispatch runs the same
-- handlers now: once for the first event, once for the follow-up.
SELECT retry_queue.dispatch();
SELECT retry_queue.dispatch();

COMMIT;

SELECT * FROM purchase;
SELECT subject FROM mail ORDER BY id;
