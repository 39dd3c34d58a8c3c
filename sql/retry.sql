SET intervalstyle = postgres;

-- The four kinds of backoff.
SELECT failures,
       backoff_delay(fixed_backoff('60s'), failures) AS fixed,
       backoff_delay(linear_backoff('60s'), failures) AS linear,
       backoff_delay(exponential_backoff('100ms', max_delay => '1s'), failures) AS exponential,
       backoff_delay(stepped_backoff('{5s,10s,15s}'), failures) AS stepped
  FROM generate_series(1, 5) failures;

-- A handler that needs a row that may not be there yet.
CREATE TABLE rate (currency text PRIMARY KEY, euros numeric);
CREATE FUNCTION to_euros(amount numeric, currency text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    found_rate numeric := (SELECT euros FROM rate r WHERE r.currency = to_euros.currency);
BEGIN
    IF amount < 0 THEN
        PERFORM give_up('a negative amount');
    ELSIF found_rate IS NULL THEN
        RAISE no_data_found USING MESSAGE = 'no rate for ' || currency;
    END IF;
    RETURN amount * found_rate;
END
$$;
SELECT create_queue('exchange', 'to_euros', max_attempts => 2, backoff => fixed_backoff('1 min'));
CREATE VIEW exchange AS
    SELECT key, state, attempts, result, last_error FROM jobs WHERE queue = 'exchange' ORDER BY id;

SELECT FROM enqueue('exchange', '{"amount": 10, "currency": "USD"}', key => 'a');
SELECT FROM enqueue('exchange', '{"amount": 10, "currency": "CHF"}', key => 'b');
SELECT FROM enqueue('exchange', '{"amount": -1, "currency": "USD"}', key => 'c');
SELECT dispatch('exchange');
TABLE exchange;

-- One retry succeeds.  The other is the job's last attempt.
INSERT INTO rate VALUES ('USD', 0.9);
SELECT dispatch('exchange', as_of => now() + '1 min');
TABLE exchange;
SELECT sqlstate, message, failures, deaths FROM error_summary WHERE queue = 'exchange' ORDER BY 2;

-- Dead jobs wait until their cause is mended.
INSERT INTO rate VALUES ('CHF', 1.1);
SELECT redrive('exchange', error_like => 'no rate%', reason => 'rate added');
SELECT redrive_job(id, payload => '{"amount": 1, "currency": "USD"}') FROM dead_letters WHERE key = 'c';
SELECT dispatch('exchange');
TABLE exchange;

-- try_now runs the handler at once, and leaves to the queue what keeps failing.
SELECT done, result, error FROM try_now('exchange', '{"amount": 5, "currency": "USD"}');
SELECT done, result, error FROM try_now('exchange', '{"amount": 5, "currency": "GBP"}');

-- That job keeps its queue from being dropped.
\set VERBOSITY terse
SELECT drop_queue('exchange');
SELECT drop_queue('exchange', force => true);
