-- Cron expressions and time zones, through next_ticks.

SET timezone = 'UTC';
SET datestyle = ISO;

-- The first ticks of 2027, which begins on a Friday.
CREATE FUNCTION ticks(cron text, n int, format text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(to_char(t, format), ' ') FROM next_ticks(cron, after => '2027-01-01', n => n) t
$$;

SELECT is(ticks(cron, cardinality(string_to_array(expected, ' ')), format), expected, cron)
  FROM (VALUES ('*/20 * * * *', 'HH24:MI', '00:20 00:40 01:00'),
               ('5,50-59/4 3 * * *', 'DD/HH24:MI', '01/03:05 01/03:50 01/03:54 01/03:58 02/03:05'),
               ('*/45 * * * *', 'HH24:MI', '00:45 01:00'), ('*/90 * * * *', 'HH24:MI', '01:00 02:00'),
               ('45/10 * * * *', 'HH24:MI', '00:45 00:55 01:45'),
               (E' 0\t12  *  JAN,mar  Saturday\n', 'MM-DD', '01-02 01-09 01-16 01-23 01-30 03-06'),
               ('0 0 * * fri-sun', 'Dy', 'Sat Sun Fri'),
               ('0 0 * * 7', 'MM-DD', '01-03 01-10'),
               ('0 0 * * 7-1', 'Dy', 'Sun Mon Sun'), ('0 0 * * 7/3', 'Dy', 'Sat Sun Wed'),
               ('0 0 * * 1/2', 'Dy', 'Mon Wed Fri Mon'),
               ('0 0 $ 1-2 *', 'YY-MM-DD', '27-01-31 27-02-28 28-01-31 28-02-29'),
               ('0 0 15,$ * *', 'MM-DD', '01-15 01-31 02-15 02-28'),
               ('0 0 31 * *', 'MM-DD', '01-31 03-31 05-31'),
               ('0 0 5 * mon', 'MM-DD', '01-04 01-05 01-11'),
               ('0 0 */2 * mon', 'MM-DD', '01-11 01-25 02-01'),
               ('0 0 29 2 */7', 'YYYY', '2032 2060 2088 2128'),
               ('0 0 30 2 mon', 'MM-DD', '02-01'),
               ('@hourly', 'HH24:MI', '01:00 02:00'),
               ('@DAILY', 'DD/HH24', '02/00 03/00'), ('@midnight', 'DD/HH24', '02/00'),
               ('@weekly', 'Dy/DD', 'Sun/03 Sun/10'),
               ('@monthly', 'MM-DD', '02-01 03-01'),
               ('@yearly', 'YY-MM-DD', '28-01-01'), ('@annually', 'YY-MM-DD', '28-01-01'),
               ('10 seconds', 'MI:SS', '00:10 00:20'), ('1s', 'MI:SS', '00:01 00:02'),
               ('1 hour 30 min', 'HH24:MI', '01:30 03:00')) v (cron, format, expected);

SELECT is_empty($$SELECT next_ticks('0 0 30 2 *')$$, 'a date that does not exist has no ticks');
SELECT is_empty($$SELECT next_ticks('@reboot')$$, 'nor can the server''s start be foreseen');
SELECT gives($$SELECT count(*), min(t) > now(), max(t) <= now() + '5s' FROM next_ticks('1 second') t$$,
             '5 true true', 'by default there are five, from now');
SELECT is(next_ticks('* * * * *', 'UTC', '1999-12-31 23:58:59.999999', 1), '1999-12-31 23:59', 'before the epoch');
SELECT is(count(*)::int, 1, 'ticks end where timestamps do') FROM next_ticks('@daily', 'Asia/Tokyo', '294276-12-31');
SELECT is(next_ticks('@yearly', 'UTC', '4713-06-01 BC', 1), '4712-01-01 BC', 'and begin there too');

SELECT refuses(format('next_ticks(%L)', cron), '22023', cron)
  FROM unnest(ARRAY['', 'often', '* * * *', '0 */5 * * * *', '* * * * * echo', '60 * * * *', '* 24 * * *',
                    '* * 0 * *', '* * 32 * *', '* * * 0 *', '* * * 13 *', '* * * * 8', '-1 * * * *',
                    '5-1 * * * *', '*/0 * * * *', '1, * * * *', '1-2-3 * * * *', '*-5 * * * *',
                    '1.5 * * * *', '$ * * * *', '* * $-5 * *', '* * ? * *', '* * L * *', '* * * * mon#2',
                    '* * * janu *', '* * * mon *', '4294967297 * * * *', '@often', '@daily 5', '@', '5', '3:00',
                    '0 seconds', '-5 seconds', '1 month', '500 ms', '99999999999999999999 days']) cron;
SELECT refuses(format($$next_ticks('@daily', %L)$$, zone), '22023', 'time_zone')
  FROM unnest(ARRAY['', 'Europe/Berln', 'Europe', '+02:00', '2', 'UTC+2', 'Berlin2', '../UTC']) zone;
SELECT is(next_ticks('@daily', E' etc/gmt+5\n', '2027-01-01', 1), '2027-01-01 05:00', 'a listed zone may have a number');
SELECT refuses($$next_ticks(NULL)$$, '22004', 'cron');
SELECT refuses($$next_ticks(repeat('1,', 600) || '1 * * * *')$$, '54000', 'cron');
SELECT refuses($$next_ticks('@daily', after => 'infinity')$$, '22023', 'after');
SELECT refuses($$next_ticks('@daily', n => 1000001)$$, '22023', '1000001');

-- Clock changes
CREATE FUNCTION around(cron text, zone text, after timestamptz, n int) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(to_char(t, 'DD/HH24:MI'), ' ') FROM next_ticks(cron, zone, after, n) t
$$;
SELECT is(around(cron, zone, after::timestamptz, 3), expected, description)
  FROM (VALUES ('30 2 * * *', 'Europe/Berlin', '2027-03-27', '27/01:30 28/01:00 29/00:30',
                'a skipped time fires when the gap ends'),
               ('0,30 2,3 * * *', 'Europe/Berlin', '2027-03-28', '28/01:00 28/01:30 29/00:00',
                'once, with any others that fall then'),
               ('30 2 * * *', 'Europe/Berlin', '2027-10-30', '30/00:30 31/00:30 01/01:30',
                'a repeated time fires once'),
               ('30 2 * * *', 'Europe/Berlin', '2027-10-31 01:10', '01/01:30 02/01:30 03/01:30',
                'also for a schedule that starts between the two'),
               ('30 * * * *', 'Europe/Berlin', '2027-10-31', '31/00:30 31/01:30 31/02:30',
                'a wildcard hour goes by elapsed time'),
               ('0 12 * * *', 'Pacific/Apia', '2011-12-29', '29/22:00 30/10:00 30/22:00',
                'a skipped day fires once')) v (cron, zone, after, expected, description);

-- Over whole years, against the rule itself: a day's tick is the first moment at
-- which the zone's clocks show that time or a later one.
CREATE TABLE clocks AS
SELECT zone, at, at AT TIME ZONE zone AS wall,
       max(at AT TIME ZONE zone) OVER (PARTITION BY zone, year ORDER BY at) AS reached, year
  FROM unnest('{Europe/Berlin,America/Santiago,America/Havana,Australia/Lord_Howe}'::text[]) zone,
       unnest('{2027,2450}'::int[]) year,
       generate_series(make_timestamptz(year, 1, 1, 0, 0, 0), make_timestamptz(year + 1, 1, 1, 0, 0, 0), '30 min') at
 WHERE year = 2027 OR zone = 'Europe/Berlin';

SELECT is(ARRAY(SELECT next_ticks(to_char(time, 'FMMI FMHH24 * * *'), zone, make_timestamptz(year, 1, 1, 0, 0, 0), 365)),
          array_agg(at ORDER BY at), format('%s in %s, all through %s', time, zone, year))
  FROM (SELECT zone, year, time, at, (reached - time)::date AS day,
               lag((reached - time)::date) OVER (PARTITION BY zone, year, time ORDER BY at) AS day_before
          FROM clocks, unnest('{0:00,0:30,2:00,2:30,3:00,23:30}'::interval[]) time) t
 WHERE day > day_before
 GROUP BY zone, year, time
 ORDER BY zone, year, time;

SELECT is(ARRAY(SELECT next_ticks('30 * * * *', zone, min(c.at) - interval '1 min', count(c.*)::int)),
          array_agg(at ORDER BY at), format('each hour in %s, all through %s', zone, year))
  FROM clocks c
 WHERE extract(minute FROM wall) = 30
 GROUP BY zone, year
 ORDER BY zone, year;
