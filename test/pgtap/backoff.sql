-- The four kinds of backoff, their text form, and bad arguments.

CREATE FUNCTION waits(b backoff) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(extract(epoch FROM backoff_delay(b, n))::float8::text, ' ' ORDER BY n)
      FROM generate_series(1, 5) n
$$;

SELECT is(waits(b), expected, b::text) FROM (VALUES
    (fixed_backoff('60s'), '60 60 60 60 60'),
    (fixed_backoff('0'), '0 0 0 0 0'),
    (fixed_backoff('1 day', jitter => 0), '86400 86400 86400 86400 86400'),
    (linear_backoff('60s'), '60 120 180 240 300'),
    (linear_backoff('60s', max_delay => '150s'), '60 120 150 150 150'),
    (exponential_backoff('100ms', max_delay => '1s'), '0.1 0.2 0.4 0.8 1'),
    (exponential_backoff('1s', multiplier => 3), '1 3 9 27 81'),
    (exponential_backoff('16s', multiplier => 1.5), '16 24 36 54 81'),
    (exponential_backoff('1s', multiplier => 1), '1 1 1 1 1'),
    (exponential_backoff('10 min'), '600 1200 2400 3600 3600'),
    (stepped_backoff('{5s,10s,15s}'), '5 10 15 15 15'),
    (stepped_backoff('{9s,0,1s}'), '9 0 1 1 1'),
    (stepped_backoff('[4:5]={1s,2s}'), '1 2 2 2 2')) v (b, expected);

SELECT is(backoff_delay(exponential_backoff('1s'), 2147483647), '1 hour',
          'an exponential backoff does not overflow');
SELECT ok(now() + backoff_delay(linear_backoff('1 year'), 2147483647) > now() + '1 year',
          'nor does a linear one, and the result can be added to now()');

SELECT ok(min(d) >= '75s' AND min(d) < '80s' AND max(d) > '120s' AND max(d) <= '125s',
          'jitter spreads the wait by that share either way')
  FROM (SELECT backoff_delay(fixed_backoff('100s', jitter => 0.25), 1) d
          FROM generate_series(1, 2000)) s;
SELECT ok(max(d) <= '10s' AND min(d) < '9s', 'jitter stays within max_delay')
  FROM (SELECT backoff_delay(exponential_backoff('1s', max_delay => '10s', jitter => 0.5), 30) d
          FROM generate_series(1, 2000)) s;

CREATE TABLE samples AS SELECT * FROM (VALUES
    (fixed_backoff('1.000001s')), (linear_backoff('36 hours', '100 days', 0.125)),
    (exponential_backoff('1s', 1.1, '1 year', 1.0 / 3)), (stepped_backoff('{5s,0,1 day}'))) v (b);
SELECT is(b::text::backoff::text, b::text, b::text || ' can be read back') FROM samples;
CREATE TABLE written AS SELECT b::text AS t FROM samples;
SET intervalstyle = sql_standard;
SET extra_float_digits = -10;
SELECT bag_eq('SELECT b::text FROM samples', 'TABLE written', 'the text does not depend on settings');
RESET intervalstyle;
RESET extra_float_digits;

SELECT refuses($$fixed_backoff(NULL)$$, '22004', 'delay');
SELECT refuses($$linear_backoff(NULL)$$, '22004', 'delay');
SELECT refuses($$exponential_backoff(NULL)$$, '22004', 'delay');
SELECT refuses($$stepped_backoff(NULL)$$, '22004', 'delays');
SELECT refuses($$stepped_backoff('{1s,NULL}')$$, '22004', 'delays');
SELECT refuses($$backoff_delay(NULL, 1)$$, '22004', 'backoff');
SELECT refuses($$backoff_delay(fixed_backoff('1s'), NULL)$$, '22004', 'failures');
SELECT refuses($$backoff_delay(fixed_backoff('1s'), 0)$$, '22023', 'failures');
SELECT refuses($$fixed_backoff('-1s')$$, '22023', 'delay');
SELECT refuses($$fixed_backoff('178000000 years')$$, '22023', 'delay');
SELECT refuses($$linear_backoff('1s', max_delay => '-1s')$$, '22023', 'max_delay');
SELECT refuses($$stepped_backoff('{}')$$, '22023', 'delays');
SELECT refuses($$stepped_backoff('{1s,-1s}')$$, '22023', 'delay');
SELECT refuses(format($$fixed_backoff('1s', jitter => %L)$$, j), '22023', 'jitter')
  FROM unnest('{-0.1,1.1,NaN,Infinity}'::text[]) j;
SELECT refuses(format($$exponential_backoff('1s', multiplier => %L)$$, m), '22023', 'multiplier')
  FROM unnest('{0.5,-2,NaN,Infinity}'::text[]) m;
SELECT refuses(format('%L::backoff', t), '22023')
  FROM unnest(ARRAY['', 'nonsense', '(', 'fixed(1s', 'fixed(1s) x', 'fixed(-1s)', 'fixed(1s, 2s)',
                    'fixed(1s, jitter=2)', 'fixed(1s, multiplier=2)', 'linear(1s, colour=red)']) t;
SELECT refuses($$'fixed(soon)'::backoff$$, '22007', 'soon');
SELECT is(waits('exponential(1s, multiplier=3, max_delay=30s)'), '1 3 9 27 30', 'a backoff written as text');
SELECT refuses($$stepped_backoff(array_fill('1s'::interval, '{101}'))$$, '54000', '100');
